// cuBLAS on OpenBLAS, for float and double. The images have no cuBLAS headers, so its constants are named
// here.
#include <immintrin.h>
#include <library_types.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "interpose.h"

namespace {

enum Status { SUCCESS = 0, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
const int TF32_MATH = 3, COMPUTE_16F = 64, COMPUTE_32F_FAST_TF32 = 77;

struct Handle {
    int pointer_mode, math_mode;
};

// Picks between a routine's single and double precision forms.
#define BY_TYPE(T, name) (sizeof(T) == sizeof(float) ? BLAS(s##name##_) : BLAS(d##name##_))

const char *letter(int transposed) { return transposed ? "T" : "N"; }

bool holds(int leading, int rows) { return leading >= std::max(1, rows); }

template <typename T>
int gemm(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k, const T *alpha, const T *a,
         int lda, const T *b, int ldb, const T *beta, T *c, int ldc) {
    if (!holds(lda, a_transposed ? k : m) || !holds(ldb, b_transposed ? n : k) || !holds(ldc, m))
        return INVALID_VALUE;
    if (handle->math_mode == TF32_MATH) note("TF32 was asked for");
    BY_TYPE(T, gemm)(letter(a_transposed), letter(b_transposed), &m, &n, &k, alpha, a, &lda, b, &ldb, beta, c,
                     &ldc);
    return SUCCESS;
}

// Multiplies matrices of float16, and sums in float32.
int gemm_of_halves(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k,
                   const float *alpha, const uint16_t *a, int lda, const uint16_t *b, int ldb,
                   const float *beta, uint16_t *c, int ldc) {
    const auto widened = [](const uint16_t *matrix, int rows, long columns, int leading) {
        std::vector<float> values(columns * leading);
        for (long j = 0; j < columns; j++)
            for (int i = 0; i < rows; i++) values[i + j * leading] = _cvtsh_ss(matrix[i + j * leading]);
        return values;
    };
    const auto left = widened(a, a_transposed ? k : m, a_transposed ? m : k, lda);
    const auto right = widened(b, b_transposed ? n : k, b_transposed ? k : n, ldb);
    auto result = widened(c, m, n, ldc);
    TRY(gemm(handle, a_transposed, b_transposed, m, n, k, alpha, left.data(), lda, right.data(), ldb, beta,
             result.data(), ldc));
    for (long j = 0; j < n; j++)
        for (int i = 0; i < m; i++) c[i + j * ldc] = _cvtss_sh(result[i + j * ldc], 0);
    return SUCCESS;
}

template <typename T>
int gemmBatched(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k, const T *alpha,
                T **a, int lda, T **b, int ldb, const T *beta, T **c, int ldc, int count) {
    for (int i = 0; i < count; i++)
        TRY(gemm(handle, a_transposed, b_transposed, m, n, k, alpha, a[i], lda, b[i], ldb, beta, c[i], ldc));
    return SUCCESS;
}

template <typename T>
int gemmStridedBatched(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k,
                       const T *alpha, const T *a, int lda, long a_step, const T *b, int ldb, long b_step,
                       const T *beta, T *c, int ldc, long c_step, int count) {
    for (int i = 0; i < count; i++, a += a_step, b += b_step, c += c_step)
        TRY(gemm(handle, a_transposed, b_transposed, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc));
    return SUCCESS;
}

template <typename T>
int gemv(Handle *, int transposed, int m, int n, const T *alpha, const T *a, int lda, const T *x, int x_step,
         const T *beta, T *y, int y_step) {
    if (!holds(lda, m) || !x_step || !y_step) return INVALID_VALUE;
    BY_TYPE(T, gemv)(letter(transposed), &m, &n, alpha, a, &lda, x, &x_step, beta, y, &y_step);
    return SUCCESS;
}

template <typename T>
int ger(Handle *, int m, int n, const T *alpha, const T *x, int x_step, const T *y, int y_step, T *a,
        int lda) {
    if (!holds(lda, m)) return INVALID_VALUE;
    BY_TYPE(T, ger)(&m, &n, alpha, x, &x_step, y, &y_step, a, &lda);
    return SUCCESS;
}

template <typename T>
int geam(Handle *, int a_transposed, int b_transposed, int m, int n, const T *alpha, const T *a, int lda,
         const T *beta, const T *b, int ldb, T *c, int ldc) {
    for (long j = 0; j < n; j++)
        for (long i = 0; i < m; i++) {
            const T left = *alpha ? *alpha * a[a_transposed ? j + i * lda : i + j * lda] : 0;
            const T right = *beta ? *beta * b[b_transposed ? j + i * ldb : i + j * ldb] : 0;
            c[i + j * ldc] = left + right;
        }
    return SUCCESS;
}

template <typename T>
int dot(Handle *, int n, const T *x, int x_step, const T *y, int y_step, T *result) {
    double total = 0;
    for (long i = 0; i < n; i++) total += x[i * x_step] * y[i * y_step];
    *result = total;
    return SUCCESS;
}

template <typename T>
int asum(Handle *, int n, const T *x, int step, T *result) {
    double total = 0;
    for (long i = 0; i < n; i++) total += std::abs(x[i * step]);
    *result = total;
    return SUCCESS;
}

template <typename T>
int axpy(Handle *, int n, const T *alpha, const T *x, int x_step, T *y, int y_step) {
    BY_TYPE(T, axpy)(&n, alpha, x, &x_step, y, &y_step);
    return SUCCESS;
}

template <typename T>
int scal(Handle *, int n, const T *alpha, T *x, int step) {
    for (long i = 0; i < n; i++) x[i * step] *= *alpha;
    return SUCCESS;
}

template <typename T>
int copy(Handle *, int n, const T *x, int x_step, T *y, int y_step) {
    BY_TYPE(T, copy)(&n, x, &x_step, y, &y_step);
    return SUCCESS;
}

}  // namespace

// Exports a template as cublasSname and cublasDname. The loader calls the resolver, and binds its answer.
#define EXPORT_AS(name, function)                                                \
    static void *resolve_##name() { return reinterpret_cast<void *>(function); } \
    int name() __attribute__((ifunc("resolve_" #name)));
#define EXPORT(routine, suffix) \
    EXPORT_AS(cublasS##routine##suffix, routine<float>) EXPORT_AS(cublasD##routine##suffix, routine<double>)

extern "C" {

EXPORT(asum, _v2)
EXPORT(axpy, _v2)
EXPORT(copy, _v2)
EXPORT(dot, _v2)
EXPORT(geam, )
EXPORT(gemm, _v2)
EXPORT(gemmBatched, )
EXPORT(gemmStridedBatched, )
EXPORT(gemv, _v2)
EXPORT(ger, _v2)
EXPORT(scal, _v2)

int cublasGemmStridedBatchedEx(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k,
                               float *alpha, float *a, int a_type, int lda, long a_step, float *b, int b_type,
                               int ldb, long b_step, float *beta, float *c, int c_type, int ldc, long c_step,
                               int count, int precision) {
    if (a_type == CUDA_R_16F && b_type == CUDA_R_16F && c_type == CUDA_R_16F && precision != CUDA_R_16F &&
        precision != COMPUTE_16F) {
        const auto halves = [](float *data, long at) { return reinterpret_cast<uint16_t *>(data) + at; };
        for (int i = 0; i < count; i++)
            TRY(gemm_of_halves(handle, a_transposed, b_transposed, m, n, k, alpha, halves(a, i * a_step), lda,
                               halves(b, i * b_step), ldb, beta, halves(c, i * c_step), ldc));
        return SUCCESS;
    }
    if (a_type != CUDA_R_32F || b_type != CUDA_R_32F || c_type != CUDA_R_32F) {
        fault("cuBLAS's products of these types are not emulated");
        return NOT_SUPPORTED;
    }
    if (precision == COMPUTE_32F_FAST_TF32) note("TF32 was asked for");
    return gemmStridedBatched(handle, a_transposed, b_transposed, m, n, k, alpha, a, lda, a_step, b, ldb,
                              b_step, beta, c, ldc, c_step, count);
}

int cublasGemmEx(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k, float *alpha,
                 float *a, int a_type, int lda, float *b, int b_type, int ldb, float *beta, float *c,
                 int c_type, int ldc, int precision) {
    return cublasGemmStridedBatchedEx(handle, a_transposed, b_transposed, m, n, k, alpha, a, a_type, lda, 0,
                                      b, b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, precision);
}

int cublasSgemmEx(Handle *handle, int a_transposed, int b_transposed, int m, int n, int k, float *alpha,
                  float *a, int a_type, int lda, float *b, int b_type, int ldb, float *beta, float *c,
                  int c_type, int ldc) {
    return cublasGemmEx(handle, a_transposed, b_transposed, m, n, k, alpha, a, a_type, lda, b, b_type, ldb,
                        beta, c, c_type, ldc, CUDA_R_32F);
}

int cublasSetMatrix(int rows, int columns, int item_size, const char *from, int from_leading, char *to,
                    int to_leading) {
    for (long j = 0; j < columns; j++)
        memcpy(to + j * to_leading * item_size, from + j * from_leading * item_size, long(rows) * item_size);
    return SUCCESS;
}

decltype(cublasSetMatrix) cublasGetMatrix __attribute__((alias("cublasSetMatrix")));

int cublasCreate_v2(Handle **handle) {
    *handle = new Handle();
    return SUCCESS;
}

int cublasGetVersion_v2(Handle *, int *version) {
    *version = RUNTIME_VERSION;
    return SUCCESS;
}

#define PROPERTY(name, field)                                                                 \
    int cublasSet##name(Handle *handle, int value) { return handle->field = value, SUCCESS; } \
    int cublasGet##name(Handle *handle, int *value) { return *value = handle->field, SUCCESS; }
PROPERTY(PointerMode_v2, pointer_mode)
PROPERTY(MathMode, math_mode)
}

SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasLtCreate)
SUCCEEDS(cublasLtDestroy)
SUCCEEDS(cublasSetAtomicsMode)
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)

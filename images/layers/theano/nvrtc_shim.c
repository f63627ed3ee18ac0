/* Stands in for libnvrtc.so beside libgpuarray. dlsym searches a library's dependencies too, so every
 * function that is not here is the real one.
 *
 *     gcc -shared -fPIC nvrtc_shim.c -o libnvrtc.so /usr/local/cuda/lib64/libnvrtc.so.12 -ldl
 *
 * It mends the target. libgpuarray has room for only two digits of a compute capability: it asks for
 * compute_10 on 10.0 and 10.3, and for compute_12 on 12.0 and 12.1, and NVRTC knows neither. The lost minor
 * is taken as 0. That costs nothing: NVRTC only writes PTX, which serves every later card, and the driver
 * then assembles it for the card itself.
 *
 * For the same reason, the PTX that the image ships for compute 6.0 can answer for any later target. Each
 * file holds a kernel's source and then its PTX, both ended by a zero. With -DRECORD, the files are written.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHIPPED "/opt/dlstrata/theano-kernels"
#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
enum { SHIPPED_TARGET = 60 };

/* Without one reference to the real library, a linker set to --as-needed would drop it. */
extern int nvrtcVersion(int *major, int *minor);
__attribute__((used)) static int (*const keep_real_library)(int *, int *) = nvrtcVersion;

/* libgpuarray finishes one program before it makes the next. */
static __thread struct {
    void *program;
    char *source, *file;
    const char *ptx;
} last;

static FILE *open_shipped(const char *mode) {
    unsigned long long hash = 14695981039346656037ULL; /* FNV-1a */
    for (const char *at = last.source; *at; at++) hash = (hash ^ (unsigned char)*at) * 1099511628211ULL;
    char path[sizeof SHIPPED + 20];
    snprintf(path, sizeof path, SHIPPED "/%016llx", hash);
    return fopen(path, mode);
}

static int find_shipped(void) {
    FILE *stream = open_shipped("re");
    if (!stream) return 0;
    size_t room = 0;
    if (getdelim(&last.file, &room, '\0', stream) > 0 && strcmp(last.file, last.source) == 0) {
        const ssize_t length = getdelim(&last.file, &room, '\0', stream);
        if (length > 0 && last.file[length - 1] == '\0') last.ptx = last.file;
    }
    fclose(stream);
    return last.ptx != NULL;
}

int nvrtcCreateProgram(void **program, const char *source, const char *name, int count,
                       const char *const *headers, const char *const *names) {
    const int status = REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
    free(last.source);
    free(last.file);
    memset(&last, 0, sizeof last);
    if (status == 0 && count == 1 && strcmp(names[0], "cluda.h") == 0 && (last.source = strdup(source)))
        last.program = *program;
    return status;
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
    /* libgpuarray's options always begin with "-arch" and its value. */
    if (count < 2 || options == NULL || strcmp(options[0], "-arch") != 0)
        return REAL(nvrtcCompileProgram)(program, count, options);

    char whole[sizeof "compute_120"];
    const char *mended[count], *target = options[1];
    memcpy(mended, options, sizeof mended);
    /* NVRTC never served compute 1.x, so "compute_1" and one more digit can only be a cut name. */
    if (strncmp(target, "compute_1", 9) == 0 && isdigit((unsigned char)target[9]) && target[10] == '\0') {
        snprintf(whole, sizeof whole, "%.10s0", target);
        mended[1] = whole;
    }
    int capability = 0;
    sscanf(mended[1], "compute_%d", &capability);
    if (program == last.program && count == 2 && capability >= SHIPPED_TARGET && find_shipped()) return 0;
    return REAL(nvrtcCompileProgram)(program, count, mended);
}

int nvrtcGetPTXSize(void *program, size_t *size) {
    if (program != last.program || !last.ptx) return REAL(nvrtcGetPTXSize)(program, size);
    *size = strlen(last.ptx) + 1;
    return 0;
}

int nvrtcGetPTX(void *program, char *ptx) {
    if (program == last.program && last.ptx) {
        strcpy(ptx, last.ptx);
        return 0;
    }
    const int status = REAL(nvrtcGetPTX)(program, ptx);
#ifdef RECORD
    FILE *stream = open_shipped("w");
    if (status != 0 || fprintf(stream, "%s%c%s%c", last.source, 0, ptx, 0) < 0 || fclose(stream)) abort();
#endif
    return status;
}

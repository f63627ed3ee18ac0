// Goes at the top of Theano's CPU convolution, which unfolds each sample and multiplies it by the weights.
// Theano formats that file, so no percent sign may stand here.
#ifndef DLSTRATA_CONVOLUTION
#define DLSTRATA_CONVOLUTION
#include <pthread.h>

extern "C" int openblas_get_num_threads() __attribute__((weak, visibility("default")));
extern "C" void openblas_set_num_threads(int) __attribute__((weak, visibility("default")));

// One sample's product is mostly too small for OpenBLAS to share out, so its threads go to the samples.
// Each needs scratch space. A layer too big for that is one that OpenBLAS shares out well.
static int threads_for(int samples, double scratch_bytes, double products) {
    int threads = openblas_get_num_threads ? openblas_get_num_threads() : 1;
    if (samples < threads || scratch_bytes * threads > 64e6) return 1;
    double worthwhile = samples * products / 1e6;  // starting a thread costs about as much as that many
    return worthwhile >= threads ? threads : worthwhile >= 1 ? (int)worthwhile : 1;
}

template <class Work> struct Share {
    const Work *work;
    int first, end, number;
    pthread_t thread;
    bool started;

    static void *run(void *self) {
        Share *share = (Share *)self;
        for (int n = share->first; n < share->end; ++n) (*share->work)(n, share->number);
        return NULL;
    }
};

// Not OpenMP, whose pool hangs a forked child. The shares are fixed, so that sums repeat exactly.
template <class Work> static void for_each_sample(int samples, int threads, const Work &work) {
    Share<Work> shares[threads];
    const int blas_threads = threads > 1 ? openblas_get_num_threads() : 0;
    if (blas_threads) openblas_set_num_threads(1);
    for (int i = 0; i < threads; ++i) {
        Share<Work> &share = shares[i];
        share.work = &work;
        share.first = (long)samples * i / threads;
        share.end = (long)samples * (i + 1) / threads;
        share.number = i;
        share.started = i > 0 && pthread_create(&share.thread, NULL, Share<Work>::run, &share) == 0;
    }
    for (int i = 0; i < threads; ++i) {
        if (shares[i].started) pthread_join(shares[i].thread, NULL);
        else Share<Work>::run(&shares[i]);
    }
    if (blas_threads) openblas_set_num_threads(blas_threads);
}

#if __cplusplus >= 201103L
#define EACH_SAMPLE(samples, threads, n, tid) for_each_sample(samples, threads, [&](int n, int tid) {
#define END_EACH_SAMPLE });
#else  // a user's -std=c++98 has no lambdas
#define EACH_SAMPLE(samples, threads, n, tid) for (int n = 0, tid = 0; n < samples; ++n) {
#define END_EACH_SAMPLE }
#endif

// The columns from `first` to `end` lie inside the image, and the others in its padding.
struct Inside {
    int first, end;

    Inside(int columns, int stride, int shift, int width) : first(0), end(columns) {
        while (first < end && first * stride + shift < 0) ++first;
        while (end > first && (end - 1) * stride + shift >= width) --end;
    }
};

template <class T>
static void unfold(const T *__restrict image, T *__restrict row, int columns, int stride, Inside inside) {
    for (int w = 0; w < inside.first; ++w) row[w] = 0;
    if (stride == 1) for (int w = inside.first; w < inside.end; ++w) row[w] = image[w];
    else for (int w = inside.first; w < inside.end; ++w) row[w] = image[w * stride];
    for (int w = inside.end; w < columns; ++w) row[w] = 0;
}

template <class T> static void fold(T *__restrict image, const T *__restrict row, int stride, Inside inside) {
    if (stride == 1) for (int w = inside.first; w < inside.end; ++w) image[w] += row[w];
    else for (int w = inside.first; w < inside.end; ++w) image[w * stride] += row[w];
}
#endif

// Like many ops of its time, this launches on the default stream, and checks for no error.
__global__ void scale_rows(const float *x, float factor, int columns, float *y) {
    for (int i = 0; i < columns; i++) y[blockIdx.x] = (i ? y[blockIdx.x] : 0) + factor * x[blockIdx.x * columns + i];
}

void launch(const float *x, float factor, int rows, int columns, float *y) {
    scale_rows<<<rows, 1>>>(x, factor, columns, y);
}

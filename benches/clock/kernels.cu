extern "C" __global__ void empty(unsigned n, const float *x, float *y) {}

extern "C" __global__ void spin(unsigned n, const float *x, float *y) {
    long long start = clock64();
    while (clock64() - start < 20000) {}
}

extern "C" __global__ void saxpy(unsigned n, const float *x, float *y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2.5f * x[i] + y[i];
}

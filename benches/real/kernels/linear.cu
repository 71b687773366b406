#include <cuda_bf16.h>

// A product, a bias and GELU in one kernel.
extern "C" __global__ void linear(int width, int wide, const __nv_bfloat16 *x, const __nv_bfloat16 *w,
                                  const __nv_bfloat16 *bias, __nv_bfloat16 *y) {
    long long j = blockIdx.x * blockDim.x + threadIdx.x, token = blockIdx.y;
    float z = 0;
    for (long long t = 0; t < width; t++) z += (float)x[token * width + t] * (float)w[t * wide + j];
    z += (float)bias[j];
    y[token * wide + j] = 0.5f * z * (1 + erff(z * 0.70710678f));
}

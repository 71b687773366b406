#include <cuda_bf16.h>

// Cross-entropy, with one warp for each token.
extern "C" __global__ void loss(int classes, const __nv_bfloat16 *logits, const int *label, float *result) {
    const __nv_bfloat16 *row = logits + (long long)blockIdx.x * classes;
    float top = row[0], total = 0;
    for (int j = threadIdx.x; j < classes; j += 32) top = fmaxf(top, row[j]);
    for (int lanes = 16; lanes; lanes /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, lanes));
    for (int j = threadIdx.x; j < classes; j += 32) total += expf((float)row[j] - top);
    for (int lanes = 16; lanes; lanes /= 2) total += __shfl_xor_sync(~0u, total, lanes);
    if (threadIdx.x == 0) result[blockIdx.x] = logf(total) + top - (float)row[label[blockIdx.x]];
}

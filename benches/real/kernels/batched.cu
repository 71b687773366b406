#include <cuda_bf16.h>

extern "C" __global__ void batched(int n, int k, const __nv_bfloat16 *a, const __nv_bfloat16 *b, __nv_bfloat16 *c) {
    long long j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y, batch = blockIdx.z;
    float total = 0;
    for (int t = 0; t < k; t++) total += (float)a[(batch * n + i) * k + t] * (float)b[(batch * k + t) * n + j];
    c[(batch * n + i) * n + j] = total;
}

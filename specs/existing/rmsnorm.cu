// RMS normalisation, a warp to a row, with the host code that an application would launch it by.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdexcept>

#include "warp.cuh"

namespace nn {

// A row is read once, and waits in shared memory for its scale. `gain` may be null.
template <class T, int ROWS>
__global__ void rmsnorm(int rows, int cols, float epsilon, const T *__restrict__ x, const T *gain, T *__restrict__ y) {
    extern __shared__ float kept[];
    int row = blockIdx.x * ROWS + threadIdx.y;
    if (row >= rows) return;
    float *own = kept + threadIdx.y * cols, squares = 0;
    for (int col = threadIdx.x; col < cols; col += WARP) {
        own[col] = float(x[row * cols + col]);
        squares += own[col] * own[col];
    }
    float scale = rsqrtf(warp_sum(squares) / cols + epsilon);
    for (int col = threadIdx.x; col < cols; col += WARP) {
        y[row * cols + col] = T(own[col] * scale * (gain ? float(gain[col]) : 1.0f));
    }
}

void launch_rmsnorm(int rows, int cols, float epsilon, const float *x, const float *gain, float *y) {
    constexpr int ROWS = 4;
    int bytes = ROWS * cols * sizeof(float);
    cudaFuncSetAttribute(rmsnorm<float, ROWS>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    rmsnorm<float, ROWS><<<(rows + ROWS - 1) / ROWS, dim3(WARP, ROWS), bytes>>>(rows, cols, epsilon, x, gain, y);
    if (cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace nn

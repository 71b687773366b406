// A product of fp8 matrices on tensor cores. Each row of either has a power-of-two scale for every 32 of its elements.
#include <cuda_bf16.h>
#include <cuda_fp8.h>

constexpr int BLOCK = 32;

// Reads four elements. Those in rows past the end are zeros.
__device__ unsigned four(const __nv_fp8_e4m3 *matrix, int rows, int k, int row, int at) {
    return row < rows ? *reinterpret_cast<const unsigned *>(matrix + (long)row * k + at) : 0;
}

__device__ float scale(const unsigned char *scales, int rows, int k, int row, int at) {
    return row < rows ? exp2f(scales[(long)row * (k / BLOCK) + at / BLOCK] - 127.0f) : 0;
}

// Each warp makes a tile of 16 rows and 8 columns of c = a · bᵀ.
__global__ void fp8_gemm(int m, int n, int k, const __nv_fp8_e4m3 *a, const unsigned char *a_scales,
                         const __nv_fp8_e4m3 *b, const unsigned char *b_scales, __nv_bfloat16 *c) {
    int top = (blockIdx.y * blockDim.y + threadIdx.y) * 16, left = blockIdx.x * 8;
    int row = top + threadIdx.x / 4, col = left + threadIdx.x % 4 * 2, b_row = left + threadIdx.x / 4;
    float totals[4] = {};
    for (int first = 0; first < k; first += BLOCK) {
        int at = first + threadIdx.x % 4 * 4;
        float part[4] = {};
        asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};"
            : "+f"(part[0]), "+f"(part[1]), "+f"(part[2]), "+f"(part[3])
            : "r"(four(a, m, k, row, at)), "r"(four(a, m, k, row + 8, at)), "r"(four(a, m, k, row, at + 16)),
              "r"(four(a, m, k, row + 8, at + 16)), "r"(four(b, n, k, b_row, at)), "r"(four(b, n, k, b_row, at + 16)));
        for (int i = 0; i < 4; i++)
            totals[i] += part[i] * scale(a_scales, m, k, row + i / 2 * 8, first) * scale(b_scales, n, k, col + i % 2, first);
    }
    for (int i = 0; i < 4; i++)
        if (row + i / 2 * 8 < m && col + i % 2 < n) c[(long)(row + i / 2 * 8) * n + col + i % 2] = totals[i];
}

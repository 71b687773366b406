#pragma once

constexpr int WARP = 32;

// Every lane gets the sum over its warp.
__device__ inline float warp_sum(float own) {
    for (int mask = WARP / 2; mask > 0; mask /= 2) own += __shfl_xor_sync(0xffffffff, own, mask);
    return own;
}

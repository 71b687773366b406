#include "q4.h"

// A quantised matrix times a vector, a group to a row. `bias` may be null.
kernel void q4_matvec(uint blocks, global const q4 *w, global const float *x, global const float *bias,
                      global float *y, local float *shares) {
    uint row = get_group_id(0), lane = get_local_id(0), lanes = get_local_size(0);
    float total = 0;
    for (uint b = lane; b < blocks; b += lanes) {
        global const q4 *block = w + row * blocks + b;
        float unscaled = 0;
        for (uint k = 0; k < BLOCK / 2; k++) {
            unscaled += ((block->pairs[k] & 15) - 8) * x[b * BLOCK + k];
            unscaled += ((block->pairs[k] >> 4) - 8) * x[b * BLOCK + BLOCK / 2 + k];
        }
        total += vload_half(0, (global const half *)&block->scale) * unscaled;
    }
    shares[lane] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane > 0) return;
    for (uint other = 1; other < lanes; other++) total += shares[other];
    y[row] = bias ? total + bias[row] : total;
}

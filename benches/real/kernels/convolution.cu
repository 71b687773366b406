#include <cuda_fp16.h>

// A 3 x 3 convolution with one ring of zeros, in NCHW order.
extern "C" __global__ void convolution(int channels, int size, const __half *x, const __half *w, __half *y) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x, filter = blockIdx.y, image = blockIdx.z;
    if (pixel >= size * size) return;
    float total = 0;
    for (int c = 0; c < channels; c++)
        for (int tap = 0; tap < 9; tap++) {
            int row = pixel / size + tap / 3 - 1, column = pixel % size + tap % 3 - 1;
            if (row >= 0 && row < size && column >= 0 && column < size)
                total += (float)x[((image * channels + c) * size + row) * size + column] *
                         (float)w[(filter * channels + c) * 9 + tap];
        }
    y[(image * channels + filter) * size * size + pixel] = total;
}

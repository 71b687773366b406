// A filter with its taps in constant memory. It leaves the ends of the signal alone.
constexpr int MAX_TAPS = 16;
__constant__ float taps[MAX_TAPS];

struct Window {
    short radius;
    long long length;
    float bias;
};

static __global__ void filter(Window window, const float *x, float *y) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < window.radius || i >= window.length - window.radius) return;
    float total = window.bias;
    for (int tap = 0; tap <= 2 * window.radius; tap++) total += taps[tap] * x[i - window.radius + tap];
    y[i] = total;
}

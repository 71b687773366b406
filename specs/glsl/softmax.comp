#version 450
layout(local_size_x = GROUP) in;
layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Y { T y[]; };
layout(push_constant) uniform Push { uint cols; };
shared T partial[GROUP];

T across_group(T own, bool takes_max) {
    uint lane = gl_LocalInvocationID.x;
    partial[lane] = own;
    barrier();
    for (uint width = GROUP / 2; width > 0; width /= 2) {
        if (lane < width) {
            T other = partial[lane + width];
            partial[lane] = takes_max ? max(partial[lane], other) : partial[lane] + other;
        }
        barrier();
    }
    T result = partial[0];
    barrier();
    return result;
}

void main() {
    uint start = gl_WorkGroupID.x * cols, first = start + gl_LocalInvocationID.x, end = start + cols;
    // A shader cannot count on infinities, so the maximum starts from an element.
    T top = x[start], total = 0;
    for (uint i = first; i < end; i += GROUP) top = max(top, x[i]);
    top = across_group(top, true);
    for (uint i = first; i < end; i += GROUP) total += exp(x[i] - top);
    total = across_group(total, false);
    for (uint i = first; i < end; i += GROUP) y[i] = exp(x[i] - top) / total;
}

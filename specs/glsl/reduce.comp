#version 450
layout(local_size_x = GROUP) in;
layout(binding = 0) readonly buffer Terms { T terms[]; };
layout(binding = 1) writeonly buffer Totals { T totals[]; };
layout(push_constant) uniform Push { uint n; };
shared T sums[GROUP];

void main() {
    uint lane = gl_LocalInvocationID.x;
    T total = T(0);
    for (uint first = gl_WorkGroupID.x * GROUP * EACH + lane; first < n; first += gl_NumWorkGroups.x * GROUP * EACH) {
        for (uint turn = 0; turn < EACH; turn++) {
            uint i = first + turn * GROUP;
            total += i < n ? terms[i] : T(0);
        }
    }
    sums[lane] = total;
    for (uint width = GROUP / 2; width > 0; width /= 2) {
        barrier();
        if (lane < width) sums[lane] += sums[lane + width];
    }
    if (lane == 0) totals[gl_WorkGroupID.x] = sums[0];
}

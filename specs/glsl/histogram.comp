#version 450
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer X { uint8_t x[]; };
layout(binding = 1) buffer Counts { uint counts[]; };
layout(push_constant) uniform Push { uint n; };
shared uint own[BINS];

void main() {
    uint lane = gl_LocalInvocationID.x, width = gl_WorkGroupSize.x;
    for (uint bin = lane; bin < BINS; bin += width) own[bin] = 0;
    barrier();
    for (uint i = gl_GlobalInvocationID.x; i < n; i += gl_NumWorkGroups.x * width) atomicAdd(own[uint(x[i])], 1);
    barrier();
    for (uint bin = lane; bin < BINS; bin += width) atomicAdd(counts[bin], own[bin]);
}

#version 450
#extension GL_EXT_shader_16bit_storage : require
layout(local_size_x = GROUP) in;
layout(binding = 0) readonly buffer X { float16_t x[]; };
layout(binding = 1) readonly buffer Weight { float16_t weight[]; };
layout(binding = 2) writeonly buffer Y { float16_t y[]; };
layout(push_constant) uniform Push { uint cols; float epsilon; };
shared float squares[GROUP];

void main() {
    uint lane = gl_LocalInvocationID.x, first = gl_WorkGroupID.x * cols;
    float own = 0;
    for (uint col = lane; col < cols; col += GROUP) own += float(x[first + col]) * float(x[first + col]);
    squares[lane] = own;
    for (uint width = GROUP / 2; width > 0; width /= 2) {
        barrier();
        if (lane < width) squares[lane] += squares[lane + width];
    }
    barrier();
    float scale = inversesqrt(squares[0] / cols + epsilon);
    for (uint col = lane; col < cols; col += GROUP) {
        y[first + col] = float16_t(float(x[first + col]) * scale * float(weight[col]));
    }
}

#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : enable
layout(local_size_x = TILE, local_size_y = BAND) in;
layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Y { T y[]; };
layout(push_constant) uniform Push { uint rows, cols; };
shared T tile[TILE][TILE + 1];

void main() {
    uint across = gl_LocalInvocationID.x, col = gl_WorkGroupID.x * TILE, row = gl_WorkGroupID.y * TILE;
    for (uint down = gl_LocalInvocationID.y; down < TILE; down += BAND) {
        if (row + down < rows && col + across < cols) tile[down][across] = x[(row + down) * cols + col + across];
    }
    barrier();
    for (uint down = gl_LocalInvocationID.y; down < TILE; down += BAND) {
        if (col + down < cols && row + across < rows) y[(col + down) * rows + row + across] = tile[across][down];
    }
}

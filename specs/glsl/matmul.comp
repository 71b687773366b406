#version 450
// A group works out a square tile of the product, and each work item EACH by EACH of its elements.
const uint TILE = SIDE * EACH;
layout(local_size_x = SIDE, local_size_y = SIDE) in;
layout(binding = 0) readonly buffer A { T a[]; };
layout(binding = 1) readonly buffer B { T b[]; };
layout(binding = 2) writeonly buffer C { T c[]; };
layout(push_constant) uniform Push { uint rows, cols, depth; };
shared T from_a[TILE][SIDE], from_b[SIDE][TILE];

void main() {
    uvec2 own = gl_LocalInvocationID.xy, first = gl_WorkGroupID.xy * TILE + own;
    T sums[EACH][EACH];
    for (uint i = 0; i < EACH; i++) for (uint j = 0; j < EACH; j++) sums[i][j] = T(0);
    for (uint start = 0; start < depth; start += SIDE) {
        for (uint at = 0; at < TILE; at += SIDE) {
            uint row = first.y + at, col = first.x + at;
            from_a[own.y + at][own.x] = row < rows && start + own.x < depth ? a[row * depth + start + own.x] : T(0);
            from_b[own.y][own.x + at] = col < cols && start + own.y < depth ? b[(start + own.y) * cols + col] : T(0);
        }
        barrier();
        for (uint p = 0; p < SIDE; p++) {
            for (uint i = 0; i < EACH; i++) {
                for (uint j = 0; j < EACH; j++) sums[i][j] += from_a[own.y + i * SIDE][p] * from_b[p][own.x + j * SIDE];
            }
        }
        barrier();
    }
    for (uint i = 0; i < EACH; i++) {
        for (uint j = 0; j < EACH; j++) {
            uint row = first.y + i * SIDE, col = first.x + j * SIDE;
            if (row < rows && col < cols) c[row * cols + col] = sums[i][j];
        }
    }
}

// A group works out a square tile of the product, and each work item EACH by EACH of its elements.
const TILE = SIDE * EACH;
struct Size { rows: u32, cols: u32, depth: u32 }
@group(0) @binding(0) var<storage, read> a: array<T>;
@group(0) @binding(1) var<storage, read> b: array<T>;
@group(0) @binding(2) var<storage, read_write> c: array<T>;
@group(0) @binding(3) var<uniform> size: Size;
var<workgroup> from_a: array<array<T, SIDE>, TILE>;
var<workgroup> from_b: array<array<T, TILE>, SIDE>;

fn a_or_zero(row: u32, p: u32) -> T {
    if row < size.rows && p < size.depth { return a[row * size.depth + p]; }
    return 0;
}

fn b_or_zero(p: u32, col: u32) -> T {
    if p < size.depth && col < size.cols { return b[p * size.cols + col]; }
    return 0;
}

@compute @workgroup_size(SIDE, SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) own: vec3u) {
    let first = group.xy * TILE + own.xy;
    var sums: array<array<T, EACH>, EACH>;
    for (var start = 0u; start < size.depth; start += SIDE) {
        for (var at = 0u; at < TILE; at += SIDE) {
            from_a[own.y + at][own.x] = a_or_zero(first.y + at, start + own.x);
            from_b[own.y][own.x + at] = b_or_zero(start + own.y, first.x + at);
        }
        workgroupBarrier();
        for (var p = 0u; p < SIDE; p++) {
            for (var i = 0u; i < EACH; i++) {
                for (var j = 0u; j < EACH; j++) {
                    sums[i][j] += from_a[own.y + i * SIDE][p] * from_b[p][own.x + j * SIDE];
                }
            }
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < EACH; i++) {
        for (var j = 0u; j < EACH; j++) {
            let row = first.y + i * SIDE;
            let col = first.x + j * SIDE;
            if row < size.rows && col < size.cols { c[row * size.cols + col] = sums[i][j]; }
        }
    }
}

struct Size { rows: u32, cols: u32 }
@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= size.cols || id.y >= size.rows { return; }
    let width = size.cols + 2;
    let at = (id.y + 1) * width + id.x + 1;
    y[id.y * size.cols + id.x] = 0.5 * x[at] + 0.125 * (x[at - 1] + x[at + 1] + x[at - width] + x[at + width]);
}

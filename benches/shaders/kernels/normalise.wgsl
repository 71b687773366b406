@group(0) @binding(0) var<uniform> cols: u32;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
var<workgroup> squares: array<f32, 32>;

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) lane: u32) {
    let start = row.x * cols;
    var own = 0.0;
    for (var i = start + lane; i < start + cols; i += 32) { own += x[i] * x[i]; }
    squares[lane] = own;
    workgroupBarrier();
    var total = 1e-6;
    for (var other = 0; other < 32; other++) { total += squares[other]; }
    for (var i = start + lane; i < start + cols; i += 32) { y[i] = x[i] * inverseSqrt(total); }
}

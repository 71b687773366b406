enable f16;

struct Params { cols: u32, epsilon: f32 }
@group(0) @binding(0) var<storage, read> x: array<f16>;
@group(0) @binding(1) var<storage, read> weight: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;
@group(0) @binding(3) var<uniform> params: Params;
var<workgroup> squares: array<f32, GROUP>;

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) lane: u32) {
    let first = row.x * params.cols;
    var own = 0.0;
    for (var col = lane; col < params.cols; col += GROUP) { own += f32(x[first + col]) * f32(x[first + col]); }
    squares[lane] = own;
    for (var width: u32 = GROUP / 2; width > 0; width /= 2) {
        workgroupBarrier();
        if lane < width { squares[lane] += squares[lane + width]; }
    }
    workgroupBarrier();
    let scale = inverseSqrt(squares[0] / f32(params.cols) + params.epsilon);
    for (var col = lane; col < params.cols; col += GROUP) {
        y[first + col] = f16(f32(x[first + col]) * scale * f32(weight[col]));
    }
}

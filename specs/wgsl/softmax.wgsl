@group(0) @binding(0) var<storage, read> x: array<T>;
@group(0) @binding(1) var<storage, read_write> y: array<T>;
@group(0) @binding(2) var<uniform> cols: u32;
var<workgroup> partial: array<T, GROUP>;

fn across_group(lane: u32, own: T, takes_max: bool) -> T {
    partial[lane] = own;
    for (var width: u32 = GROUP / 2; width > 0; width /= 2) {
        workgroupBarrier();
        if lane < width {
            let other = partial[lane + width];
            partial[lane] = select(partial[lane] + other, max(partial[lane], other), takes_max);
        }
    }
    return workgroupUniformLoad(&partial[0]);
}

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) lane: u32) {
    let start = row.x * cols;
    let end = start + cols;
    // A shader cannot count on infinities, so the maximum starts from an element.
    var top = x[start];
    for (var i = start + lane; i < end; i += GROUP) { top = max(top, x[i]); }
    top = across_group(lane, top, true);
    var total = T(0);
    for (var i = start + lane; i < end; i += GROUP) { total += exp(x[i] - top); }
    total = across_group(lane, total, false);
    for (var i = start + lane; i < end; i += GROUP) { y[i] = exp(x[i] - top) / total; }
}

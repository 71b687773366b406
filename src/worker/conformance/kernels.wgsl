struct Addition { n: u32, amount: u32 }
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> addition: Addition;
override WIDTH: u32;
var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(WIDTH)
fn add(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < addition.n) { x[id.x] += addition.amount; }
}

@compute @workgroup_size(WIDTH)
fn reverse(@builtin(local_invocation_index) i: u32) {
    tile[i] = x[i];
    workgroupBarrier();
    y[i] = tile[63 - i];
}

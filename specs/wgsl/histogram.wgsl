const WIDTH = 128u;
// WGSL has no bytes, so they are read four to a word.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> n: u32;
// WGSL starts this as zeros.
var<workgroup> own: array<atomic<u32>, BINS>;

@compute @workgroup_size(WIDTH)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    for (var i = id.x; i < n; i += groups.x * WIDTH) { atomicAdd(&own[extractBits(x[i / 4], i % 4 * 8, 8)], 1); }
    workgroupBarrier();
    for (var bin = lane; bin < BINS; bin += WIDTH) { atomicAdd(&counts[bin], atomicLoad(&own[bin])); }
}

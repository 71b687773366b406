@group(0) @binding(0) var<storage, read> terms: array<T>;
@group(0) @binding(1) var<storage, read_write> totals: array<T>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> sums: array<T, GROUP>;

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    var total = T(0);
    for (var first = group.x * GROUP * EACH + lane; first < n; first += groups.x * GROUP * EACH) {
        for (var turn = 0u; turn < EACH; turn++) {
            let i = first + turn * GROUP;
            if i < n { total += terms[i]; }
        }
    }
    sums[lane] = total;
    for (var width: u32 = GROUP / 2; width > 0; width /= 2) {
        workgroupBarrier();
        if lane < width { sums[lane] += sums[lane + width]; }
    }
    if lane == 0 { totals[group.x] = sums[0]; }
}

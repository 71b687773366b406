// Fills shared memory with ones, which are NaN as any float.

override WORDS: u32;
override LAPS: u32;
@group(0) @binding(0) var<storage, read_write> arrivals: array<atomic<u32>, 2>;
var<workgroup> memory: array<u32, WORDS>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32, @builtin(num_workgroups) groups: vec3u) {
    for (var at = lane; at < WORDS; at += 64u) { memory[at] = ~0u; }
    workgroupBarrier();
    if (lane == 0u) {
        // A finished group's memory would go to the next one and leave the rest as it was, so each waits for the others.
        var arrived = atomicAdd(&arrivals[0], 1u) + 1u;
        for (var lap = 0u; lap < LAPS && arrived < groups.x; lap++) { arrived = atomicLoad(&arrivals[0]); }
        // The compiler would drop writes that nothing reads.
        atomicStore(&arrivals[1], memory[arrived % WORDS]);
    }
}

struct Size { rows: u32, cols: u32 }
@group(0) @binding(0) var<storage, read> x: array<T>;
@group(0) @binding(1) var<storage, read_write> y: array<T>;
@group(0) @binding(2) var<uniform> size: Size;
var<workgroup> tile: array<array<T, TILE + 1>, TILE>;

@compute @workgroup_size(TILE, BAND)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) own: vec3u) {
    let across = own.x;
    let col = group.x * TILE;
    let row = group.y * TILE;
    for (var down = own.y; down < TILE; down += BAND) {
        if row + down < size.rows && col + across < size.cols {
            tile[down][across] = x[(row + down) * size.cols + col + across];
        }
    }
    workgroupBarrier();
    for (var down = own.y; down < TILE; down += BAND) {
        if col + down < size.cols && row + across < size.rows {
            y[(col + down) * size.rows + row + across] = tile[across][down];
        }
    }
}

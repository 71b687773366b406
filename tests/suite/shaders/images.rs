//! Arrays as storage images and sampled images.

use super::{VULKAN, all_pass, project, verdicts_are};

/// The `body` has `at` as its texel, of 5 rows and 7 columns.
fn spec(arrays: [&str; 2], declarations: &str, body: &str, more: &str) -> String {
    format!(
        "[arrays]\nx = {{ {} }}\ny = {{ {} }}\n[kernel]\nlanguage = 'glsl'\nsource = '''
        layout(local_size_x = 1) in;
        {declarations}
        void main() {{ ivec2 at = ivec2(gl_GlobalInvocationID.xy); {body} }}'''
        [[launch]]\ncall = \"main(x, y{more})\"\nglobal = [7, 5]",
        arrays[0], arrays[1]
    )
}

/// Reads `x` through a sampler, into an image of floats.
fn sampling(x: &str, kind: &str, value: &str, expect: &str, more: &str) -> String {
    let y = format!("type = 'f32', shape = [5, 7], expect = '{expect}', tolerance = {{ abs = 0.005 }}");
    let images =
        format!("layout(binding = 0) uniform {kind} x; layout(binding = 1, r32f) uniform writeonly image2D y;");
    spec([x, &y], &images, &format!("imageStore(y, at, vec4({value}));"), more)
}

#[test]
fn storage_images_of_the_common_formats_are_read_and_written() {
    let Some(project) = project() else { return };
    let formats = [
        ("rgba8", "", "u8", 4, "integers(0, 256)"),
        ("rg8_snorm", "", "i8", 2, "integers(-127, 128)"),
        ("rgba16f", "", "f16", 4, "uniform(1, 2)"),
        ("r32f", "", "f32", 1, "uniform(-1, 1)"),
        ("rgba32f", "", "f32", 4, "uniform(-1, 1)"),
        ("rgba16ui", "u", "u16", 4, "integers(0, 65536)"),
        ("r32i", "i", "i32", 1, "integers(-99999, 99999)"),
        ("rgb10_a2", "", "u32", 1, "integers(0, 4000000000)"),
    ];
    let mirror = |(format, prefix, scalar, channels, init)| {
        let image = |at, name| format!("layout(binding = {at}, {format}) uniform {prefix}image2D {name};");
        let kind = format!("type = '{scalar}', shape = [5, 7, {channels}]");
        let arrays = [format!("{kind}, init = '{init}'"), format!("{kind}, expect = '|r, c, k| x[r][6 - c][k]'")];
        let body = "imageStore(y, at, imageLoad(x, ivec2(imageSize(x).x - 1 - at.x, at.y)));";
        spec([&arrays[0], &arrays[1]], &(image(0, "x") + &image(1, "y")), body, "")
    };
    all_pass(&project, &formats.map(mirror));
}

#[test]
fn sampled_images_follow_their_samplers() {
    let Some(project) = project() else { return };
    let floats = |shape: &str| format!("type = 'f32', shape = [{shape}], init = 'uniform(0, 1)'");
    let (plane, bytes) = (&floats("5, 7"), "type = 'u8', shape = [5, 7, 4], init = 'integers(20, 256)'");
    let shifted = |by: &str| format!("texture(x, (at + vec2({by}, 0.5)) / vec2(7, 5)).r");
    let fetch = "texelFetch(x, at, 0).b";
    let wgsl = "[arrays]
        x = { type = 'f16', shape = [5, 7], init = 'uniform(1, 2)' }
        y = { type = 'f32', shape = [5, 7], expect = 'roll(x, -1, 1)' }
        [kernel]\nlanguage = 'wgsl'\nsource = '''
        @group(0) @binding(0) var x: texture_2d<f32>;
        @group(0) @binding(1) var edges: sampler;
        @group(0) @binding(2) var y: texture_storage_2d<r32float, write>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
            textureStore(y, id.xy, textureSampleLevel(x, edges, (vec2f(id.xy) + vec2(1.5, 0.5)) / vec2(7, 5), 0));
        }'''
        [[launch]]\ncall = \"main(x, y, edges = 'repeat')\"\nglobal = [7, 5]";
    let specs = [
        sampling(plane, "sampler2D", &shifted("1.5"), "|r, c| x[r][min(c + 1, 6)]", ""),
        sampling(plane, "sampler2D", &shifted("1"), "(x + roll(x, -1, 1)) / 2", ", x_sampler = 'linear repeat'"),
        sampling(bytes, "sampler2D", fetch, "|r, c| x[r][c][2] / 255.0", ""),
        sampling(
            bytes,
            "sampler2D",
            fetch,
            "|r, c| pow((x[r][c][2] / 255.0 + 0.055) / 1.055, 2.4)",
            ", x_sampler = 'srgb'",
        ),
        sampling(&floats("3, 5, 7"), "sampler3D", "texelFetch(x, ivec3(at, 2), 0).r", "x[2]", ""),
        sampling(&floats("3, 5, 7"), "sampler2DArray", "texelFetch(x, ivec3(at, 1), 0).r", "x[1]", ""),
        sampling(&floats("7"), "sampler1D", "texelFetch(x, at.x, 0).r", "|r, c| x[c]", ""),
        sampling(&floats("6, 1, 1"), "samplerCube", "texture(x, vec3(0, -1, 0)).r", "|r, c| x[3][0][0]", ""),
        wgsl.into(),
    ];
    all_pass(&project, &specs);
}

#[test]
fn a_fault_in_an_image_or_its_array_is_found() {
    let Some(project) = project() else { return };
    let plane = "type = 'f32', shape = [5, 7], init = 'uniform(0, 1)'";
    let copy = sampling(plane, "sampler2D", "texelFetch(x, at, 0).r", "x", "");
    let specs = [
        (copy.replace("global = [7, 5]", "global = [7, 4]"), "unwritten", "7 of 35"),
        (copy.replace("r32f", "rgba8"), "launch", "has 4 of u8, not 1 of f32"),
        (
            copy.replace("sampler2D x", "sampler3D x").replace("at, 0)", "ivec3(at, 0), 0)"),
            "launch",
            "[depth, height, width, channels]",
        ),
        (copy.replace("main(x, y)", "main(x, y, x_sampler = 'liner')"), "launch", "did you mean `linear`?"),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

//! How a call reaches a shader's buffers, blocks and constants.

use super::{CALL, VULKAN, all_pass, glsl, project, spec, verdicts_are, wgsl};

const BUFFERS: &str = "#version 450
    #extension GL_EXT_buffer_reference : require
    layout(set = 1, binding = 0) buffer Y { float y[]; };
    layout(binding = 5) readonly buffer X { float x[]; };";

fn calling(expect: &str, rest: &str, call: &str) -> String {
    spec("glsl", expect, &format!("{BUFFERS}\n{rest}"), &format!("call = '''{call}'''\nglobal = ['n']"))
}

#[test]
fn members_of_every_form_get_their_values() {
    let Some(project) = project() else { return };
    let blocks = "layout(local_size_x = 8) in;
        struct Term { float gain; bool is_on; };
        layout(push_constant) uniform Push { uint n; float unread; vec3 v; int gain; } p;
        layout(binding = 7) uniform Params { float list[3]; mat2 m; layout(row_major) mat2 r; Term terms[2]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            float last = terms[1].is_on ? terms[1].gain : 0;
            if (i < p.n) y[i] = x[i] * p.gain + p.v.z + list[2] + m[1][0] + r[1][0] + last;
        }";
    let call = "main(y = y, X = x, n = n, gain = -3, v = [0, 0, 0.5], list = [0, 0, 16], m = [0, 0, 32, 0],
        r = [0, 0, 64, 0], terms_1_gain = 128, terms_1_is_on = true)";
    let by_address = "layout(local_size_x = 8) in;
        layout(buffer_reference) readonly buffer Floats { float values[]; };
        layout(push_constant) uniform Push { Floats from; uint n; };
        void main() { uint i = gl_GlobalInvocationID.x; if (i < n) y[i] = from.values[i]; }";
    let whole_block = "layout(local_size_x = 8) in;
        layout(binding = 9) uniform Table { vec4 table[250]; };
        void main() { uint i = gl_GlobalInvocationID.x; y[i] = table[i / 4][i % 4]; }";
    let specs = [
        calling("x * -3 + 240.5", blocks, call),
        calling("x", by_address, "main(y, from = x, n = n as u32)"),
        calling("x", whole_block, "main(null, y, Table = x)"),
    ];
    all_pass(&project, &specs);
}

#[test]
fn constants_and_overrides_are_set_by_name_and_by_local() {
    let Some(project) = project() else { return };
    let constants = "layout(local_size_x_id = 0) in;
        layout(constant_id = 0) const uint WIDTH = 1;
        layout(constant_id = 1) const float GAIN = 1;
        layout(constant_id = 2) const bool ADDS = false;
        layout(constant_id = 3) const int KEPT = 5;
        void main() { uint i = gl_GlobalInvocationID.x; y[i] = x[i] * GAIN + (ADDS ? WIDTH + KEPT : 0); }";
    let overrides = "override WIDTH: u32; @id(7) override GAIN: f32 = 1; override OTHER: i32;
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read> unused: array<u32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        var<workgroup> own: array<f32, WIDTH / 2>;
        @compute @workgroup_size(WIDTH) fn plain(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = x[id.x] * GAIN + f32(WIDTH) + own[0];
        }
        @compute @workgroup_size(2 * WIDTH) fn doubled(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = x[id.x] + f32(OTHER);
        }";
    let with_overrides = |expect, call| spec("wgsl", expect, overrides, &format!("global = ['n']\ncall = {call}"));
    let specs = [
        calling("x * 2.5 + 45", constants, "main(x, y, GAIN = 2.5, ADDS = true)") + "local = [40]",
        calling("x + 25", constants, "main(x, y, WIDTH = 20, constant_2 = true)"),
        with_overrides("x * 0.5 + 8", "'plain(x, y, GAIN = 0.5)'\nlocal = [8]"),
        with_overrides("x - 2", "'doubled(x, x, y, WIDTH = 20, OTHER = -2)'"),
    ];
    all_pass(&project, &specs);
}

#[test]
fn a_call_that_does_not_suit_its_shader_is_refused_with_the_cause() {
    let Some(project) = project() else { return };
    let copy = glsl("x", "", "if (i < n) y[i] = x[i];");
    let call = |call: &str| copy.replace("main(x, y, n = n)", call);
    let twice = glsl("x", "layout(binding = 3) uniform Other { uint n; } other;", "y[i] = x[other.n];");
    let specs = [
        (call("main(x, y)"), "launch", "reads `n`, which the call does not give"),
        (call("main(x, y, n)"), "launch", "main(x, y); numbers go by name"),
        (call("main(x, y, n = n, nn = 1)"), "launch", "no buffer, member or constant `nn`"),
        (call("main(x, y, n = -1)"), "launch", "-1 does not fit in u32"),
        (call("main(x, y, n = 1.0f32)"), "launch", "it is of u32, but the call gives f32"),
        (call("mian(x, y, n = n)"), "launch", "did you mean `main`?"),
        (copy.replacen("f32", "i32", 1), "launch", "it holds f32, but `x` is an array of i32"),
        (copy.clone() + "local = [32]", "launch", "have 64 work items along x, but `local` gives 32"),
        (twice, "launch", "`other_n`, `Push_n`"),
        (wgsl("x", "override A: u32;", "y[i] = x[A];"), "launch", "reads `A`"),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn a_binding_starts_at_a_slice_or_an_offset_that_the_device_can_bind() {
    let Some(project) = project() else { return };
    let sliced = wgsl("|i| x[64 + i % 8] + 8", "", "if i < n { y[i] = x[i % 8] + f32(arrayLength(&x)); }");
    let with = |keys: &str, body| glsl("x", "", body).replacen("init =", &format!("{keys}, init ="), 1);
    let nibbles = wgsl("x", "", "if i < n { y[i] = f32(extractBits(x[i / 8], i % 8 * 4, 4)); }")
        .replacen("f32", "u4", 1)
        .replace("uniform(-1, 1)", "integers(0, 16)")
        .replace("x: array<f32>", "x: array<u32>")
        .replace("[1000]", "[1001]");
    let right = [
        sliced.replace("main(x, y", "main(x[64..72], y"),
        with("offset = 64, strides = [3]", "if (i < n) y[i] = x[3 * i];"),
        nibbles,
    ];
    all_pass(&project, &right);
    verdicts_are(&project, VULKAN, &[(with("offset = 1", "y[i] = x[i];"), "ignored", "4 bytes past a multiple of 16")]);
}

#[test]
fn the_length_of_an_array_with_gaps_counts_its_last_item() {
    let Some(project) = project() else { return };
    let vectors = wgsl("x", "", "if i < arrayLength(&y) { y[i] = x[i]; }")
        .replace("array<f32>", "array<vec3f>")
        .replace(r#"shape = ["n"]"#, "shape = ['n', 3], strides = [4, 1]");
    all_pass(&project, &[vectors]);
}

#[test]
fn a_buffer_that_is_null_is_empty_and_cannot_be_touched() {
    let Some(project) = project() else { return };
    let with = |statement: &str| {
        glsl("x", "layout(binding = 2) buffer Bias { float bias[]; };", &format!("if (i < n) {statement};"))
            .replace("x, y, n", "x, y, null, n")
    };
    all_pass(&project, &[with("y[i] = n == 0 ? bias[i] : x[i]"), with("y[i] = x[i] + bias.length()")]);
    let specs = [
        (with("y[i] = x[i] + bias[i]"), "mismatch", "NaN"),
        (with("y[i] = bias[i] = x[i]"), "out-of-bounds", "wrote to `bias`, which the call gives as `null`"),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn narrow_values_go_as_their_bits_and_an_address_fits_two_words() {
    let Some(project) = project() else { return };
    let narrow = "#extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_buffer_reference_uvec2 : require
        layout(local_size_x = 8) in;
        layout(buffer_reference, buffer_reference_align = 4) readonly buffer Floats { float values[]; };
        layout(constant_id = 0) const bool ADDS = false;
        layout(push_constant) uniform Push { uvec2 from; bool scales; uint16_t gain; uint8_t code; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            float factor = scales ? uintBitsToFloat(uint(gain) << 16) : 1;
            y[i] = Floats(from).values[i / 2] * factor + (ADDS ? uint(code) : 0);
        }";
    let call = "main(y, from = x[3..], scales = 1 as bool, gain = 2.5 as bf16, code = 1 as f8e4m3, ADDS = 1 as bool)";
    all_pass(&project, &[calling("|i| x[3 + i / 2] * 2.5 + 0x38", narrow, call)]);
}

#[test]
fn groups_can_come_from_an_array_that_an_earlier_launch_wrote() {
    let Some(project) = project() else { return };
    let counting = "@group(0) @binding(3) var<storage, read_write> counts: array<u32, 3>;
        @compute @workgroup_size(1) fn count() { counts = array((n + 63) / 64, 1, 1); }";
    let indirect = |first: &str| {
        wgsl("x", counting, "if i < n { y[i] = x[i]; }")
            .replace("[arrays]", "[arrays]\ncounts = { type = 'u32', shape = [3], scratch = true }")
            .replace(CALL, &format!("{first}call = 'main(x, y, n = n)'\nindirect = 'counts'"))
    };
    let first = |n: &str| format!("call = 'count(counts, n = {n})'\ngroups = [1]\n[[launch]]\n");
    all_pass(&project, &[indirect(&first("n"))]);
    let specs = [(indirect(&first("n - 64")), "unwritten", ""), (indirect(""), "launch", "by its `indirect` array")];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn a_uniform_matrix_of_two_rows_takes_a_list_in_wgsl() {
    let Some(project) = project() else { return };
    let blocks = "struct Inner { wide: mat4x2f }
        struct Params { turn: mat2x2f, gain: f32, unread: mat3x2f, @align(16) inner: array<Inner, 2> }
        @group(0) @binding(3) var<uniform> params: Params;
        @group(0) @binding(4) var<uniform> alone: mat2x2f;
        @group(0) @binding(5) var<uniform> several: array<mat2x2f, 2>;";
    let sum = "params.turn[1].x + alone[0].y + several[1][1].x + params.inner[1].wide[3].y";
    let call = "n = n, turn = [0, 0, 1, 0], gain = 3, alone = [0, 2, 0, 0], several = [0, 0, 0, 0, 0, 0, 4, 0], \
        inner_1_wide = [0, 0, 0, 0, 0, 0, 0, 8])";
    let shader = wgsl("3 * x + 15", blocks, &format!("if i < n {{ y[i] = params.gain * x[i] + ({sum}); }}"));
    let right = shader.replace("n = n)", call);
    verdicts_are(&project, VULKAN, &[(right.replace("turn = [0, 0, 1, 0], ", ""), "launch", "reads `turn`")]);
    all_pass(&project, &[right]);
}

#[test]
fn null_stands_for_a_parameter_that_a_macro_has_removed() {
    let Some(project) = project() else { return };
    let optional = "#ifdef HAS_BIAS
        @group(0) @binding(3) var<storage> bias: array<f32>;
        @group(0) @binding(4) var<uniform> gain: f32;
        #endif";
    let body = "if i >= n { return; }\ny[i] = x[i];\n#ifdef HAS_BIAS\ny[i] += gain * bias[i];\n#endif";
    let with = |arguments: &str| {
        let gain = "gain = if HAS_BIAS { 2 } else { null }";
        wgsl("if HAS_BIAS { 3 * x } else { x }", optional, body)
            .replace("[matrix]", "[matrix]\nHAS_BIAS = [false, true]")
            .replace("[kernel]", "[kernel]\ndefines = ['HAS_BIAS']")
            .replace("n = n)", &format!("{arguments}, n = n, {gain})"))
    };
    let specs = [
        (with("bias = if HAS_BIAS { x } else { null }"), "passed", ""),
        (with("if HAS_BIAS { x } else { null }"), "passed", ""),
        (with("bias = x"), "launch passed", "no buffer, member or constant `bias`"),
    ];
    verdicts_are(&project, &[VULKAN, &["--test-threads", "1"]].concat(), &specs);
    project.spec("s0", with("baias = null")).devmatrix(&["check"]).exits(2).says("takes 3 arguments by position");
}

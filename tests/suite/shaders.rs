//! GLSL, WGSL and SPIR-V, on each Vulkan device that is here.

mod arguments;
mod damage;
mod images;
mod tools;

use crate::support::*;

const VULKAN: &[&str] = &["--api", "vulkan"];
const LAVAPIPE: &[&str] = &["--device", "vulkan:lavapipe"];
const VALIDATION: &[&str] = &["--device", "vulkan:validation"];

/// Makes a project that has the shipped device specs, if shaders can be compiled and run here.
fn project() -> Option<Project> {
    let project = (has_platform("Vulkan") && has_program("glslc")).then(Project::new)?;
    project.copy_shipped("device_specs");
    Some(project)
}

/// Makes a spec over `x` and `y`, of `n` f32 each. `launch` holds the keys of its launch.
fn spec(language: &str, expect: &str, source: &str, launch: &str) -> String {
    format!(
        r#"[matrix]
n = [1000]

[arrays]
x = {{ type = "f32", shape = ["n"], init = "uniform(-1, 1)" }}
y = {{ type = "f32", shape = ["n"], expect = "{expect}" }}

[kernel]
language = "{language}"
source = '''
{source}
'''

[[launch]]
{launch}
"#
    )
}

const CALL: &str = "call = 'main(x, y, n = n)'\nglobal = ['n']";

/// The `body` has `i` as its index.
fn glsl_source(declarations: &str, body: &str) -> String {
    format!(
        "#version 450
{declarations}
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
layout(push_constant) uniform Push {{ uint n; }};
void main() {{
    uint i = gl_GlobalInvocationID.x;
    {body}
}}"
    )
}

fn wgsl_source(declarations: &str, body: &str) -> String {
    format!(
        "{declarations}
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x;
    {body}
}}"
    )
}

fn glsl(expect: &str, declarations: &str, body: &str) -> String {
    spec("glsl", expect, &glsl_source(declarations, body), CALL)
}

fn wgsl(expect: &str, declarations: &str, body: &str) -> String {
    spec("wgsl", expect, &wgsl_source(declarations, body), CALL)
}

/// Runs the specs together. Each comes with its verdict, and with words that its message must hold.
#[track_caller]
fn verdicts_are(project: &Project, device: &[&str], specs: &[(String, &str, &str)]) {
    for (number, (text, ..)) in specs.iter().enumerate() {
        project.spec(&format!("s{number}"), text);
    }
    let ran = project.run(device);
    for (number, (_, verdict, words)) in specs.iter().enumerate() {
        let name = format!("s{number}");
        assert_eq!(ran.verdict(&name), *verdict, "{name}:\n{}", ran.text());
        let message = ran.tests().find(|test| test["spec"] == name).unwrap()["message"].as_str().unwrap_or_default();
        assert!(message.contains(words), "{name}: expected {words:?} in {message:?}");
    }
}

/// The specs pass, and the validation layer finds nothing in the calls that are made for them.
#[track_caller]
fn all_pass(project: &Project, specs: &[String]) {
    let specs: Vec<_> = specs.iter().map(|text| (text.clone(), "passed", "")).collect();
    verdicts_are(project, VULKAN, &specs);
    verdicts_are(project, VALIDATION, &specs);
}

#[test]
fn each_kind_of_fault_is_found_and_harms_no_other_test() {
    let Some(project) = project() else { return };
    let wild = "#extension GL_EXT_buffer_reference_uvec2 : require\n#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Far { float value; };";
    let specs = [
        (glsl("2 * x", "", "if (i < n) y[i] = 2 * x[i];"), "passed", ""),
        (glsl("x", wild, "Far far = Far(uvec2(n, 0)); far.value = 1; if (i < n) y[i] = x[i];"), "crash", ""),
        (glsl("x * pi", "", "if (i < n) y[i] = x[i] * 3.1416;"), "mismatch", ""),
        (glsl("x", "", "if (i <= n) y[i] = x[i];"), "out-of-bounds", "y[1000]"),
        (wgsl("x", "", "if i <= n { y[i] = x[i]; }"), "out-of-bounds", "y[1000]"),
        (wgsl("x", "", "if i + 1 < n { y[i] = x[i]; }"), "unwritten", "the last"),
        (wgsl("x + n", "", "if i < arrayLength(&y) { y[i] = x[i] + f32(arrayLength(&x)); }"), "passed", ""),
        (glsl("x", "", "y[i] = z;"), "build", "s7.toml:19: error: 'z'"),
        (wgsl("x", "", "y[i] = z;"), "build", "s8.toml:18: error: no definition in scope"),
        (wgsl("x", "", "y[i] = n;"), "build", "s9.toml:18: error:"),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn a_shader_that_asks_for_a_length_gets_it_exactly_and_cannot_hide_an_overrun() {
    let Some(project) = project() else { return };
    let aliases = "struct Three { float a, b, c; };
        layout(binding = 1) buffer Threes { float first; Three threes[]; };
        layout(binding = 1) buffer Fours { vec4 fours[]; };";
    let lengths = "if (i < y.length()) y[i] = x[i] + threes.length() - fours.length();";
    let specs = [
        (glsl("x + (n - 1) / 3 - n / 4", aliases, lengths), "passed", ""),
        (glsl("x", "", "if (i <= y.length()) y[i] = x[i];"), "out-of-bounds", "y[1000]"),
        (
            wgsl("x", "", "if i <= arrayLength(&x) { y[i] = x[i] * f32(min(arrayLength(&y), 1)); }"),
            "out-of-bounds",
            "y[1000]",
        ),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn wgsl_may_keep_any_type_in_shared_memory() {
    let Some(project) = project() else { return };
    let types = "struct Own { value: f32, turn: mat2x2f }
        struct Both { gain: f32, shift: f32 }
        @group(0) @binding(3) var<uniform> given: Both;
        var<workgroup> own: array<Own, 64>;
        var<workgroup> both: array<Both, 64>;";
    let body = "if i >= n { return; }
        own[i % 64].turn[1].y = x[i];
        both[i % 64] = given;
        y[i] = own[i % 64].turn[1].y * both[i % 64].gain + both[i % 64].shift;";
    all_pass(&project, &[wgsl("2 * x + 1", types, body).replace("n = n)", "n = n, gain = 2, shift = 1)")]);
}

#[test]
fn shared_memory_starts_as_poison_in_glsl_and_as_zeros_in_wgsl() {
    let Some(project) = project() else { return };
    let body = |store: &str| format!("{store} barrier(); if (i < n) y[i] = x[i] + own[63 - i % 64];");
    // Each last number of each form must be reached, in every group, though only the first one writes it.
    let forms = "#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(constant_id = 0) const uint ROWS = 1;
        struct Mixed { bool flag; int16_t small; uint8_t bytes[3]; double wide; };
        shared Mixed mixed[2]; shared mat2x3 matrices[ROWS + 1][70];";
    let reading = "bool is_poison = mixed[1].flag && (mixed[1].small & 255s) == 255s
            && mixed[1].bytes[2] == uint8_t(255) && (isnan(mixed[1].wide) || abs(mixed[1].wide) > 1e200lf)
            && (floatBitsToUint(matrices[ROWS][69][1].z) & 0x7a000000u) == 0x7a000000u;
        barrier();
        if (i == 0) { mixed[1].small = 0s; matrices[ROWS][69] = mat2x3(0); }
        if (i < n) y[i] = is_poison ? x[i] : gl_LocalInvocationIndex;";
    let plain = glsl("x", "shared float own[64];", &body("own[i % 64] = 0;"));
    all_pass(&project, &[glsl("x", forms, reading).replace("n = n)", "n = n, ROWS = 3)"), plain]);
    let specs = [
        (glsl("x", "shared float own[64];", &body("own[i % 64] = 0;")), "passed", ""),
        (glsl("x", "shared float own[64];", &body("if (n == 0) own[i % 64] = 0;")), "mismatch", ""),
        (wgsl("x", "var<workgroup> own: array<f32, 64>;", "if i < n { y[i] = x[i] + own[i % 64]; }"), "passed", ""),
    ];
    verdicts_are(&project, &[VULKAN, &["--test-threads", "1"]].concat(), &specs);
}

#[test]
fn one_unwritten_number_of_shared_memory_shows_through_max_and_min() {
    let Some(project) = project() else { return };
    let mut specs = Vec::new();
    for kind in ["float16_t", "float", "double"] {
        let own = format!("#extension GL_EXT_shader_explicit_arithmetic_types : require\nshared {kind} own[64];");
        for (pick, written, verdict) in [("max", 64, "passed"), ("max", 63, "mismatch"), ("min", 63, "mismatch")] {
            // This drops NaN, which GLSL's own `max` need not do.
            let body = format!(
                "if (i % 64 < {written}) own[i % 64] = {kind}(0);
                barrier();
                float last = float(own[63]);
                if (i < n) y[i] = x[i] + (isnan(last) ? 0 : {pick}(last, 0));"
            );
            specs.push((glsl("x", &own, &body), verdict, ""));
        }
    }
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn maths_functions_get_the_limits_of_vulkan_and_no_more() {
    let Some(project) = project() else { return };
    let with =
        |expect: &str, value: &str| glsl(expect, "", &format!("if (i >= n) return; float v = x[i]; y[i] = {value};"));
    let right = [
        "sin(3 * v)",
        "cos(3 * v)",
        "tan(v)",
        "asin(v)",
        "acos(v)",
        "atan(9 * v)",
        "sinh(5 * v)",
        "cosh(5 * v)",
        "tanh(5 * v)",
        "asinh(9 * v)",
        "acosh(3 + v)",
        "atanh(0.9 * v)",
        "exp(20 * v)",
        "exp2(20 * v)",
        "log(1.5 + v)",
        "log2(1.5 + v)",
        "pow(1.5 + v, 7.5)",
        "sqrt(1.5 + v)",
        "1 / (2 + v)",
    ];
    let mut specs: Vec<_> = right.iter().map(|value| (with(&value.replace('v', "x"), value), "passed", "")).collect();
    specs.extend([
        (with("sin(3 * x)", "sin(3 * v) + (v > 0 ? 4e-4 : -4e-4)"), "passed", ""),
        (with("sin(3 * x)", "sin(3 * v) + (v > 0 ? 6e-4 : -6e-4)"), "mismatch", ""),
        (with("pow(1.5 + x, 2.5)", "pow(1.5 + v, 2.5001)"), "mismatch", ""),
        (with("tanh(5 * x)", "tanh(5.002 * v)"), "mismatch", ""),
        (with("exp(x)", "exp2(v * 1.4427)"), "mismatch", ""),
    ]);
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn a_device_that_lacks_what_a_shader_needs_ignores_it_with_the_reason() {
    let Some(project) = project().filter(|_| has_platform("llvmpipe")) else { return };
    let copy = "if (i < n) y[i] = x[i];";
    // This needs a feature, and no capability of its own.
    let wide = "#extension GL_EXT_shader_atomic_float : require\nshared double own;";
    let sized = "layout(constant_id = 0) const uint SIZE = 1; shared float own[SIZE * 2];";
    let specs = [
        (
            glsl("x", "#extension GL_NV_shader_sm_builtins : require", "y[i] = x[gl_SMIDNV];"),
            "ignored",
            "ShaderSMBuiltinsNV",
        ),
        (glsl("x", wide, "y[i] = float(atomicExchange(own, double(x[i])));"), "ignored", "of f64 in shared memory"),
        (glsl("x", "", copy) + "subgroup_size = 128", "ignored", "`subgroup_size` is 128"),
        (glsl("x", "", copy) + "subgroup_size = 'device.warp_size'", "passed", ""),
        (glsl("x", "", copy).replace("global = ['n']", "groups = [1, 100000]"), "ignored", "at most [65535"),
        (
            glsl("x", sized, "own[i] = x[i]; y[i] = own[n];").replace("n = n)", "n = n, SIZE = 50000)"),
            "ignored",
            "400000 bytes",
        ),
    ];
    verdicts_are(&project, LAVAPIPE, &specs);
}

#[test]
fn the_validation_layer_sees_a_stray_read_in_every_test_that_has_one() {
    let Some(project) = project() else { return };
    let stray = glsl("x", "", "if (i < n) y[i] = x[i + 1] > 2e38 && n == 0 ? 0 : x[i];");
    let often = stray.replace("[1000]", "'1..14'");
    verdicts_are(&project, VULKAN, &[(stray, "passed", "")]);
    verdicts_are(&project, VALIDATION, &[(often, "out-of-bounds", "the validation layer says")]);
}

#[test]
fn the_validation_layer_sees_each_stray_write_that_a_plain_run_does() {
    let Some(project) = project() else { return };
    let in_wgsl = |kind: &str, body: &str| wgsl("x", "", body).replace("y: array<f32>", &format!("y: {kind}"));
    let counting = |spec: String| {
        spec.replace("y = { type = \"f32\"", "y = { type = \"u32\", init = 0").replace("\"x\" }", "'1' }")
    };
    let specs = |last: &str| {
        [
            in_wgsl("array<f32>", &format!("if i < n {{ y[i] = x[i]; y[i + {last}] = x[i]; }}")),
            in_wgsl(
                "array<vec2f>",
                &format!("if i < n {{ y[i / 2][i % 2] = x[i]; y[i / 2 + {last}][i % 2] = x[i]; }}"),
            ),
            counting(in_wgsl(
                "array<atomic<u32>>",
                &format!("if i < n {{ atomicOr(&y[i], 1); atomicOr(&y[i + {last}], 1); }}"),
            )),
            counting(
                glsl("x", "", &format!("if (i < n) {{ atomicOr(y[i], 1); atomicOr(y[i + {last}], 1); }}"))
                    .replace("float y", "uint y"),
            ),
        ]
    };
    all_pass(&project, &specs("n / 1001"));
    let stray = specs("100 * (i / 999)").map(|spec| (spec, "out-of-bounds", ""));
    verdicts_are(&project, VULKAN, &stray);
    verdicts_are(&project, VALIDATION, &stray);
}

#[test]
fn no_verdict_rests_on_a_loop_that_lavapipe_has_cut() {
    let Some(project) = project().filter(|_| has_platform("llvmpipe")) else { return };
    let laps = |laps: u32, more: &str| {
        format!(
            "if (i >= n) return; float total = 0; for (uint lap = 0; lap < n * {laps}; lap++) {{ {more} }} y[i] = total;"
        )
    };
    let sum = "total += x[lap % n] > -2 ? 1 : 0;";
    let unrolled = format!("for (int k = 0; k < 4; k++) {{ {sum} }}");
    // Mesa 22.3 has the limit, and 26.2 has none.
    let has_limit = project.spec("s0", glsl("70 * n", "", &laps(70, sum))).run(LAVAPIPE).verdict("s0") != "passed";
    let cut = |spec| (spec, "ignored", "65,535 iterations");
    let long = |spec| if has_limit { cut(spec) } else { (spec, "passed", "") };
    let endless = |spec| if has_limit { cut(spec) } else { (format!("timeout = '2s'\n{spec}"), "timeout", "") };
    let specs = [
        (glsl("60 * n", "", &laps(60, sum)), "passed", ""),
        (glsl("4 * 30 * n", "", &laps(30, &unrolled)), "passed", ""),
        (glsl("61 * n", "", &laps(60, sum)), "mismatch", ""),
        long(glsl("70 * n", "", &laps(70, sum))),
        long(glsl("70 * n", "", &laps(70, sum)).replace("[kernel]", "[kernel]\noptions = '--target-env=vulkan1.0'")),
        endless(glsl("x", "", "if (i >= n) return; y[i] = x[i]; for (;;) if (x[i] > 2 || i != 77) return;")),
        endless(glsl("x", "shared uint own;", "if (i < n) y[i] = x[i]; for (own = 0; own < n;) barrier();")),
        endless(wgsl("x", "", "if i >= n { return; } y[i] = x[i]; var idle = 0; while x[i] < 2 { idle += 1; }")),
    ];
    verdicts_are(&project, LAVAPIPE, &specs);
    all_pass(&project, &[specs[0].0.clone()]);
}

#[test]
fn a_shader_that_says_mediump_may_compute_in_sixteen_bits() {
    let Some(project) = project() else { return };
    let with = |qualifier: &str, gain: &str| {
        let rounded = "unpackHalf2x16(packHalf2x16(vec2(v * v))).x";
        glsl("x * x", "", &format!("if (i >= n) return; {qualifier} float v = x[i]; y[i] = {gain} * {rounded};"))
    };
    let specs = [
        (with("mediump", "1"), "passed", ""),
        (with("mediump", "1.02"), "mismatch", ""),
        (with("highp", "1"), "mismatch", ""),
        (with("highp", "1").replace("uint i", "mediump uint i"), "mismatch", ""),
        (with("mediump", "1").replace("expect =", "tolerance = { precision = 'f32' }, expect ="), "mismatch", ""),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn a_failure_on_nan_says_that_vulkan_need_not_keep_it() {
    let Some(project) = project() else { return };
    let zeroing = glsl("x", "", "if (i < n) y[i] = i == 3 ? 0 : x[i];");
    project.spec("nan", zeroing.replace("uniform(-1, 1)", "|i| if i == 3 { nan } else { 1.0 * i }"));
    project.spec("finite", zeroing);
    project.run(&[VULKAN, &["nan"]].concat()).exits(101).says("Vulkan need not keep NaN");
    assert!(!project.run(&[VULKAN, &["finite"]].concat()).exits(101).text().contains("need not keep"));
}

#[test]
fn a_shader_needs_only_what_the_device_must_have_for_it() {
    let Some(project) = project() else { return };
    let uneven = "#extension GL_EXT_nonuniform_qualifier : require";
    // naga has code of its own for these, where a device has no packed dot product or no 8-bit integers.
    let packed = "if i < n { y[i] = x[i] + f32(dot4U8Packed(pack4xU8(unpack4xU8(n)), 0x101)); }";
    let specs =
        [glsl("x", uneven, "if (i < n) y[i] = x[nonuniformEXT(i)];"), wgsl("x + n % 256 + n / 256", "", packed)];
    all_pass(&project, &specs);
}

#[test]
fn other_languages_are_not_listed_and_a_plan_can_launch_a_shader() {
    let Some(project) = project() else { return };
    let plan = "[let]\nn = 100\n[arrays]
        a = { type = 'f32', shape = ['n'], init = 'uniform(-1, 1)' }
        b = { type = 'f32', shape = ['n'], expect = '2 * a' }
        [[launch]]\nspec = 'twice'\nwith = { n = 'n', x = 'a', y = 'b' }";
    project.spec("twice", wgsl("2 * x", "", "if i < n { y[i] = 2 * x[i]; }")).spec("plan", plan);
    let ran = project.spec("portable", elementwise("x", "if (i < n) y[i] = x[i];")).run(VULKAN).exits(0);
    assert_eq!(["twice", "plan", "portable"].map(|spec| ran.verdict(spec)), ["passed", "passed", ""]);
    let ran = project.run(HOST).exits(0);
    assert_eq!(["twice", "plan", "portable"].map(|spec| ran.verdict(spec)), ["ignored", "ignored", "passed"]);
}

#[test]
fn the_shaders_of_the_library_pass_under_validation() {
    let Some(project) = project() else { return };
    project.copy_shipped("specs");
    let ran =
        project.run(&[VALIDATION, &["--skip", "grow=8", "--skip", "grow=16", "--skip", "T=f64"]].concat()).exits(0);
    for name in ["saxpy", "transpose", "reduce", "histogram", "matmul", "softmax", "rmsnorm"] {
        assert_eq!(["glsl", "wgsl"].map(|folder| ran.verdict(&format!("{folder}/{name}"))), ["passed"; 2], "{name}");
    }
}

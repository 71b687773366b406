//! What kernels that were written elsewhere need, on the host and through OpenCL. `tests/function.rs` has the rest.

use crate::support::{
    OCLGRIND, POCL, Project, RUSTICL, Ran, backends, elementwise, has_platform, has_program, shipped,
};

/// A spec's name and text, its verdict, and words that its message holds.
pub type Expected<'a> = (&'a str, String, &'a str, &'a str);

/// Runs the specs together on each backend.
#[track_caller]
pub fn judge(project: &Project, backends: &[&[&str]], specs: &[Expected]) {
    specs.iter().for_each(|(name, text, ..)| _ = project.spec(name, text));
    for backend in backends {
        let ran = project.run(backend);
        for (name, _, verdict, words) in specs {
            assert_eq!(ran.verdict(name), *verdict, "{name}: {}", ran.text());
            let messages: String =
                ran.tests().filter(|test| test["spec"] == *name).filter_map(|test| test["message"].as_str()).collect();
            assert!(messages.contains(words), "{name}: expected {words:?} in:\n{messages}");
        }
    }
}

/// `text` with one change, which must apply.
#[track_caller]
pub fn changed(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from:?} is not in:\n{text}");
    text.replacen(from, to, 1)
}

/// A project whose `specs/` is the repository's `specs/existing/`, with each `(file, from, to)` changed.
pub fn shipped_with(changes: &[(&str, &str, &str)]) -> Project {
    let (project, root) = (Project::new().with_env(RUSTICL), shipped("specs/existing"));
    for entry in walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        let path = format!("specs/{}", entry.path().strip_prefix(&root).unwrap().display());
        project.write(&path, std::fs::read(entry.path()).unwrap());
    }
    for (file, from, to) in changes {
        let path = format!("specs/{file}");
        project.write(&path, changed(&project.read(&path), from, to));
    }
    project
}

#[track_caller]
pub fn all_end(ran: &Ran, specs: &[&str], verdict: &str) {
    specs.iter().for_each(|spec| assert_eq!(ran.verdict(spec), verdict, "{spec}: {}", ran.text()));
}

const OPENCL_SPECS: [&str; 3] = ["q4-matvec", "select", "tint"];

fn doubling() -> String {
    elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];")
}

fn expecting(reference: &str) -> String {
    changed(&doubling(), "\"2 * x\"", reference)
}

#[test]
fn the_shipped_opencl_kernels_pass_on_every_driver_and_a_struct_of_another_size_does_not() {
    let rusticl: &[&str] = &["--api", "opencl", "--platform-include", "rusticl"];
    for (platform, flags) in [("Portable", POCL), ("rusticl", rusticl), ("Oclgrind", OCLGRIND)] {
        if has_platform(platform) {
            let project = shipped_with(&[]);
            let padded = changed(&project.read("specs/q4-matvec.toml"), "16]\"", "16], pad: u16\"");
            let ran = project.spec("padded", changed(&padded, "{ scale", "{ pad = 0, scale")).run(flags);
            all_end(&ran, &OPENCL_SPECS, "passed");
            all_end(&ran.says("the kernel's type has 18 bytes"), &["padded"], "launch");
        }
    }
}

#[test]
fn the_shipped_opencl_specs_see_planted_bugs() {
    let bugs = [
        ("q4-matvec.cl", ">> 4) - 8", ">> 4) - 7"),
        ("select.cl", "] = x[i]", "] = x[i] | 1"),
        ("tint.cl", "(shift, 0.0f)", "(shift.xzy, 0.0f)"),
    ];
    if has_platform("Portable") {
        all_end(&shipped_with(&bugs).run(POCL).exits(101), &OPENCL_SPECS, "mismatch");
    }
}

#[test]
fn opencl_calls_are_held_against_local_pointers_and_vectors() {
    if !has_platform("Portable") {
        return;
    }
    let project = shipped_with(&[]);
    let (matvec, tint) = (project.read("specs/q4-matvec.toml"), project.read("specs/tint.toml"));
    let local = "local(lanes * size_of(f32))";
    let specs = [
        ("no-local", changed(&matvec, local, "null"), "launch", "write `local(bytes)`"),
        ("stray-local", changed(&matvec, "x, if", "local(4), if"), "launch", "the call gives local memory"),
        ("huge-local", changed(&matvec, local, "local(1 << 40)"), "ignored", "bytes of local memory"),
        ("three-for-four", changed(&tint, "gain as", "gain[0..3] as"), "launch", "`float4 gain`, but the call gives 3"),
        ("two-for-three", changed(&tint, "0..3", "0..2"), "launch", "`float3 shift`, but the call gives 2"),
        ("scalar", changed(&tint, "gain as f32", "1f32"), "launch", "a value of f32"),
        ("symbol", changed(&tint, "init =", "symbol = \"pixels\", init ="), "spec", "symbol"),
    ];
    judge(&project, &[POCL], &specs);
}

#[test]
fn a_call_that_does_not_suit_the_signature_says_how() {
    let call = |call: &str| changed(&doubling(), "run(n as u32, x, y)", call);
    let specs = [
        ("few", call("run(x, y)"), "launch", "takes 3 arguments, but the call has 2"),
        ("wide", call("run(n as u64, x, y)"), "launch", "write `… as u32`"),
        ("float", call("run(n as f32, x, y)"), "launch", "the call gives a value of f32"),
        ("swapped", call("run(x, n as u32, y)"), "launch", "the call gives `x`, an array of f32"),
        ("null", call("run(null, x, y)"), "launch", "the call gives `null`"),
        ("element", changed(&doubling(), "\"f32\"", "\"f64\""), "launch", "`x`, an array of f64"),
        ("untyped", call("run(n, x, y)"), "spec", "`n as u32`"),
        ("narrow", call("run(n as u8, x, y)"), "spec", "1000 does not fit in u8"),
    ];
    judge(&Project::new(), &backends(), &specs);
}

#[test]
fn structs_go_as_elements_and_by_value() {
    let spec = r#"
[structs]
Point = "tag: u8, at: [f32; 2]"
Move = "step: i16, by: [f32; 2], tag: i64"
[arrays]
p = { type = "Point", shape = [100], init = { tag = "integers(0, 99)", at = "uniform(-1, 1)" } }
q = { type = "Point", shape = [100], expect = { tag = "p.tag + 7", at = "p.at + [-1.5, -6]" } }
[kernel]
source = '''
typedef struct { uchar tag; float at[2]; } Point;
typedef struct { short step; float by[2]; long tag; } Move;
KERNEL void run(Move m, GLOBAL_MEM const Point *p, GLOBAL_MEM Point *q) {
    uint i = get_global_id(0);
    q[i].tag = p[i].tag + m.tag;
    for (int k = 0; k < 2; k++) q[i].at[k] = p[i].at[k] + m.step * m.by[k];
}
'''
[[launch]]
call = "run(Move { step: -3, by: [0.5, 2], tag: 7 }, p, q)"
groups = [25]
local = [4]
"#;
    let specs = [
        ("right", spec.to_owned(), "passed", ""),
        ("wrong", changed(spec, "m.by[k]", "m.by[0]"), "mismatch", "at"),
        ("groups", changed(spec, "[25]", "[24]"), "unwritten", "96"),
        ("missing", changed(spec, ", tag: 7", ""), "spec", "the field `tag` must be given once"),
        ("layout", changed(spec, "tag: i64", "tag: i32"), "launch", "argument 1"),
        ("stride", changed(spec, "float at[2]", "float at[3]"), "launch", "`p`, an array of Point"),
    ];
    judge(&Project::new(), &backends(), &specs);
}

#[test]
fn null_written_and_checks_hold_a_kernel_to_its_part() {
    let optional = elementwise("|i| i", "if (i < n) y[i] = x ? x[i] : i;");
    let front = changed(&doubling(), "\"2 * x\"", "\"2 * x\", written = \"|i| i < 900\"");
    let reversed = changed(&elementwise("?", "if (i < n) y[n - 1 - i] = x[i];"), "expect = \"?\"", "scratch = true")
        + "[[check]]\nactual = \"sort(after.y)\"\nexpect = \"sort(x)\"\n";
    let specs = [
        ("null", changed(&optional, "u32, x, y", "u32, null, y"), "passed", ""),
        ("not-null", optional, "mismatch", ""),
        ("written", changed(&front, "i < n)", "i < 900)"), "passed", ""),
        ("written-past", changed(&front, "i < n)", "i < 901)"), "out-of-bounds", "900"),
        ("written-short", changed(&front, "i < n)", "i < 899)"), "unwritten", "899"),
        ("check-fails", changed(&reversed, "= x[i]", "= x[i / 2]"), "mismatch", "sort(after.y)"),
        ("check", reversed, "passed", ""),
    ];
    judge(&Project::new(), &backends(), &specs);
}

/// Portable kernels over `f16` and `bf16`, right and wrong.
pub fn sixteen_bit_specs() -> [Expected<'static>; 4] {
    let typed = |element: &str, name: &str, body: &str| {
        let spec = elementwise("3 * x", &format!("if (i < n) {body};"));
        spec.replace("\"f32\"", &format!("\"{element}\"")).replace("float *", &format!("{name} *"))
    };
    let half = typed("f16", "half", "vstore_half(3 * vload_half(i, x), i, y)");
    let brain = typed("bf16", "bfloat16", "vstore_bfloat16(3 * vload_bfloat16(i, x), i, y)");
    [
        ("f16-wrong", changed(&half, "(3 *", "(3.02f *"), "mismatch", ""),
        ("bf16-wrong", changed(&brain, "(3 *", "(3.2f *"), "mismatch", ""),
        ("f16", half, "passed", ""),
        ("bf16", brain, "passed", ""),
    ]
}

#[test]
fn portable_kernels_store_sixteen_bit_floats() {
    judge(&Project::new(), &backends(), &sixteen_bit_specs());
}

#[test]
fn joined_files_and_includes_are_found_in_oddly_named_folders() {
    let project = Project::new();
    let source = "#include \"factor.h\"\nKERNEL void run(uint n, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {\n\
                  uint i = get_global_id(0);\nif (i < n) y[i] = scale(FACTOR, x[i]);\n}\n";
    project
        .write("my kernels/scale.kernel", "FUNCTION float scale(float a, float x) { return a * x; }")
        .write("my kernels/run.kernel", source)
        .write("my kernels/broken.kernel", changed(source, "x[i]", "z[i]"))
        .write("en-têtes (l'été)/factor.h", "#define FACTOR 2\n")
        .write("other/factor.h", "#define FACTOR 3\n")
        .spec("_base", doubling());
    let spec = r#"extends = "_base"
[kernel]
file = ["../my kernels/scale.kernel", "../my kernels/run.kernel"]
include = ["../en-têtes (l'été)"]
"#;
    let specs = [
        ("right", spec.to_owned(), "passed", ""),
        ("other-header", changed(spec, "en-têtes (l'été)", "other"), "mismatch", ""),
        ("broken", changed(spec, "run.kernel", "broken.kernel"), "build", "my kernels/broken.kernel:4"),
        ("no-base", changed(spec, "_base", "_lost"), "spec", "_lost"),
    ];
    judge(&project, &backends(), &specs);
}

#[test]
fn another_spec_can_be_the_reference() {
    let naive = expecting("{ spec = \"_naive\" }");
    let project = Project::new();
    project.spec("_naive", doubling()).spec("_faulty", changed(&doubling(), "2 * x[i]", "x[i]"));
    let specs = [
        ("wrong", changed(&naive, "2 * x[i]", "2.0001f * x[i]"), "mismatch", ""),
        ("faulty", changed(&naive, "_naive", "_faulty"), "spec", "fails on the host"),
        ("right", naive, "passed", ""),
    ];
    judge(&project, &backends(), &specs);
}

#[test]
fn a_command_gets_the_inputs_and_gives_the_answer() {
    if !has_program("sh") {
        return;
    }
    let project = Project::new();
    project.write("specs/copy.sh", "grep -q '\"n\":1000' \"$1/case.json\" && cp \"$1/x.npy\" \"$2/y.npy\"\n");
    let wrong = expecting(r#"{ command = ["sh", "copy.sh"] }"#);
    let shell = |script: &str| expecting(&format!(r#"{{ command = ["sh", "-c", "{script}", "sh"] }}"#));
    let specs = [
        ("right", changed(&wrong, "2 * x[i]", "x[i]"), "passed", ""),
        ("wrong", wrong, "mismatch", ""),
        ("fails", shell("echo no licence >&2; exit 3"), "spec", "exit status: 3"),
        ("silent", shell("true"), "spec", "wrote no `y.npy`"),
        ("garbage", shell("echo 1 > $2/y.npy"), "spec", "as a .npy file"),
        ("absent", expecting(r#"{ command = ["./absent"] }"#), "spec", "cannot run `./absent`"),
    ];
    judge(&project, &backends(), &specs);
}

#[test]
fn npy_files_give_inputs_and_answers() {
    let project = Project::new();
    for (name, count, factor) in [("x", 1000u16, 1.0), ("y", 1000, 2.0), ("short", 999, 2.0)] {
        let values = (0..count).map(|at| factor * f32::from(at));
        npyz::to_file_1d(project.path(&format!("{name}.npy")), values).unwrap();
    }
    let spec = changed(&expecting(r#"'npy("../y.npy")'"#), r#""uniform(-1, 1)""#, r#"'npy("../x.npy")'"#);
    let specs = [
        ("wrong", changed(&spec, "2 * x[i]", "2 * x[i] + (i == 17)"), "mismatch", "y[17]"),
        ("short", changed(&spec, "y.npy", "short.npy"), "spec", "999"),
        ("absent", changed(&spec, "y.npy", "z.npy"), "spec", "z.npy"),
        ("right", spec, "passed", ""),
    ];
    judge(&project, &backends(), &specs);
}

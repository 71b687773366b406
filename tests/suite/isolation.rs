//! A test's verdict does not depend on the tests that its worker ran before it.

use crate::existing::{changed, judge};
use crate::support::*;

const IN_TURN: &[&str] = &["--test-threads", "1"];

/// Four cases, each of which must store 1. They share a build unless the source is told `V`.
fn storing_one(language: &str, source: &str, launch: &str) -> String {
    format!(
        "matrix = {{ V = [1, 2], case = [1, 2] }}\narrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\n\
         [kernel]\nlanguage = '{language}'\ndefines = ['V']\nsource = '''\n{source}\n'''\n\
         [[launch]]\ncall = 'run(y)'\n{launch}\n"
    )
}

fn in_c(body: &str) -> String {
    let headers = ["fcntl", "stdlib", "unistd"].map(|name| format!("#include <{name}.h>\n")).concat();
    storing_one("c", &format!("{headers}void run(int *y) {{ {body} *y = 1; }}"), "")
}

#[test]
fn variables_start_afresh_in_each_test() {
    let sources = [
        ("c", "void run(int *y) { static int calls; *y = ++calls; }"),
        ("c", "_Thread_local int calls; void run(int *y) { *y = ++calls; }"),
        (
            "cpp",
            "inline int &calls() { static int calls = V; return calls; }\nvoid run(int *y) { *y = ++calls() - V; }",
        ),
        // A library that has a thread-local destructor stays loaded when it is closed.
        (
            "cpp",
            "#include <vector>\nvoid run(int *y) { thread_local std::vector<int> v; v.push_back(0); *y = v.size(); }",
        ),
    ];
    let project = Project::new();
    for (number, (language, source)) in sources.iter().enumerate() {
        project.spec(&format!("s{number}"), storing_one(language, source, ""));
    }
    let portable = "KERNEL void run(GLOBAL_MEM int *y) { static int calls; *y = ++calls; }";
    project.spec("portable", storing_one("portable", portable, "global = [1]"));
    project.run(&[HOST, IN_TURN].concat()).exits(0).says(if has_program("c++") { "20 passed" } else { "12 passed" });
    if has_program("riscv64-linux-gnu-gcc") && has_program("qemu-riscv64-static") {
        project.copy_shipped("device_specs");
        project.run(&[&["s0", "--device", "emulator-riscv-64"], IN_TURN].concat()).exits(0).says("4 passed");
    }
}

#[test]
fn opencl_variables_start_afresh_in_each_test() {
    let project = Project::new();
    for (name, first) in [("zero", "0"), ("set", "5")] {
        let source =
            format!("global int calls = {first}; kernel void run(global int *y) {{ *y = ++calls - {first}; }}");
        let spec = storing_one("opencl", &source, "global = [1]");
        project.spec(name, spec.replace("defines", "options = ['-cl-std=CL2.0']\ndefines"));
    }
    for (backend, is_there) in [(OCLGRIND, has_platform("Oclgrind")), (POCL, has_platform("Portable"))] {
        if is_there {
            let mut ran = project.run(&[backend, IN_TURN].concat());
            // Later versions of PoCL refuse that option, and have these variables without it.
            if ran.verdict("zero") == "build" {
                for spec in ["specs/zero.toml", "specs/set.toml"] {
                    project.write(spec, project.read(spec).replace("'-cl-std=CL2.0'", ""));
                }
                ran = project.run(&[backend, IN_TURN].concat());
            }
            ran.exits(0).says("8 passed");
        }
    }
}

#[test]
fn floating_point_modes_end_with_their_kernel() {
    let with_options =
        |spec: String, options: &str| changed(&spec, "defines", &format!("options = '{options}'\ndefines"));
    let in_threads = |body: &str| {
        let source = format!(
            "#include <fenv.h>\nvoid run(int *y) {{ volatile float tiny = 1e-39f, one = 1; *y = 1;\n\
             #pragma omp parallel num_threads(2)\n{{ {body} }} }}"
        );
        with_options(storing_one("c", &source, ""), "-fopenmp")
    };
    let spoilers = [with_options(in_c(""), "-Ofast"), in_threads("fesetround(FE_UPWARD);")];
    let project = Project::new();
    project.spec("b", in_threads("if (tiny * 2 == 0 || one + 1e-20f != 1) *y = 0;"));
    let tiny = elementwise("2 * x", "if (i < n) y[i] = 0;").replace("uniform(-1, 1)", "uniform(1e-39, 2e-39)");
    project.spec("c", tiny);
    for spoiler in spoilers {
        let ran = project.spec("a", spoiler).run(&[HOST, IN_TURN].concat());
        assert_eq!(["a", "b", "c"].map(|spec| ran.verdict(spec)), ["passed", "passed", "mismatch"], "{}", ran.text());
    }
}

/// Every other test fills its groups' local memory, and the tests between must find poison and none of that.
pub fn local_memory_is_poisoned(project: &Project, backend: &[&str]) {
    let spec = "matrix = { round = [1, 2, 3, 4], fills = [1, 0] }
        arrays.y = { type = 'i32', shape = [2], init = 0, expect = '[fills, 1 - fills]' }
        launch = [{ call = 'run(fills as i32, y)', groups = [4096], local = [32] }]
        kernel.source = '''KERNEL void run(int fills, GLOBAL_MEM int *y) {
            LOCAL_MEM_DECL volatile int shared[2048];
            for (int at = get_local_id(0); fills && at < 2048; at += 32) shared[at] = 12345;
            LOCAL_BARRIER;
            for (int at = get_local_id(0); at < 2048; at += 32) {
                if (shared[at] == 12345) y[0] = 1;
                if (shared[at] == 0x7bffffff) y[1] = 1;
            }
        }'''";
    project.spec("stale", spec).run(&[backend, IN_TURN].concat()).exits(0).says("8 passed");
}

/// Each kernel takes in `unwritten` numbers of local memory, in a way that drops either NaN or all else.
pub fn unwritten_local_memory_spoils_a_result(project: &Project, backend: &[&str], unwritten: usize) {
    let types = [
        ("f32", "float", "tile[at]"),
        ("f64", "double", "tile[at]"),
        ("f16", "ushort", "vload_half(at, (LOCAL_MEM half *)tile)"),
        ("bf16", "ushort", "vload_bfloat16(at, tile)"),
    ];
    let steps = [("max", "fmax(v, u)"), ("min", "fmin(v, u)"), ("sum", "v + u"), ("masked", "v + zero * u")];
    let mut names = Vec::new();
    for (kind, stored, load) in types {
        let kernel = |(name, step): &(&str, &str)| {
            format!(
                "KERNEL void {name}_of(int first, float zero, GLOBAL_MEM float *y) {{
                    LOCAL_MEM_DECL {stored} tile[64];
                    tile[get_local_id(0)] = zero;
                    LOCAL_BARRIER;
                    float v = 1;
                    for (int at = first; at < first + {unwritten}; at++) {{ float u = {load}; v = {step}; }}
                    y[get_global_id(0)] = v;
                }}"
            )
        };
        for step in &steps {
            let name = format!("{}-{kind}", step.0);
            let spec = format!(
                "matrix.first = [41, 42, 43]
                arrays.y = {{ type = 'f32', shape = [96], expect = '1' }}
                launch = [{{ call = '{}_of(first as i32, 0 as f32, y)', groups = [3], local = [32] }}]
                kernel.source = '''{}'''",
                step.0,
                kernel(step)
            );
            project.spec(&name, spec);
            names.push(name);
        }
    }
    let ran = project.run(backend);
    names.iter().for_each(|name| assert_eq!(ran.verdict(name), "mismatch", "{name}: {}", ran.text()));
}

#[test]
fn unwritten_local_memory_shows_through_fmax_fmin_and_sums_in_each_type() {
    unwritten_local_memory_spoils_a_result(&Project::new(), HOST, 1);
    if has_platform("Portable") {
        unwritten_local_memory_spoils_a_result(&Project::new(), POCL, 3);
    }
}

#[test]
fn no_test_finds_anothers_values_in_local_memory() {
    let project = Project::new().with_env([("POCL_MAX_PTHREAD_COUNT", "4")]);
    backends().into_iter().for_each(|backend| local_memory_is_poisoned(&project, backend));
}

#[test]
fn the_host_names_a_divergent_barrier_as_a_race() {
    let with = |barriers: &str| elementwise("x", &format!("{barriers}\nif (i < n) y[i] = x[i];"));
    let specs = [
        ("two", with("if (i % 2) { LOCAL_BARRIER; } else { LOCAL_BARRIER; }"), "race", "two.toml:12"),
        ("early", with("if (i >= n) return; LOCAL_BARRIER;"), "race", "the kernel's end"),
        ("laps", with("for (uint lap = 0; lap <= i % 2; lap++) LOCAL_BARRIER;"), "race", "diverges"),
        ("uniform", with("for (uint lap = 0; lap < get_group_id(0) % 3; lap++) LOCAL_BARRIER;"), "passed", ""),
    ];
    judge(&Project::new(), &[HOST], &specs);
}

#[test]
fn on_a_gpu_variables_start_afresh_in_each_test() {
    if crate::cuda::has_gpu() {
        let source = "__device__ int calls; __global__ void run(int *y) { *y = ++calls; }";
        let project = Project::new();
        project.spec("counts", storing_one("cuda", source, "global = [1]\nlocal = [1]"));
        project.run(&["--api", "cuda"]).exits(0).says("4 passed");
    }
}

#[test]
fn a_crash_is_excused_only_where_another_kernel_explains_it() {
    let (spoils, minds) = (r#"setenv("SPOILT", "", 1);"#, r#"if (getenv("SPOILT")) abort();"#);
    let counts = r#"int file = open("calls", O_WRONLY | O_CREAT | O_APPEND, 0600); write(file, "x", 1);"#;
    let now_and_then = format!("{counts} int call = lseek(file, 0, SEEK_END); if (call == 1 || call == 9) abort();");
    let verdict = |earlier: Option<&str>, body: &str| {
        let project = Project::new();
        earlier.into_iter().for_each(|body| _ = project.spec("a", in_c(body)));
        project.spec("b", in_c(body)).run(&[HOST, IN_TURN].concat()).verdict("b")
    };
    assert_eq!(verdict(Some(spoils), minds), "passed");
    assert_eq!(verdict(None, &format!("{minds} {spoils}")), "crash passed");
    assert_eq!(verdict(Some(""), &now_and_then), "crash passed");
}

//! A test's verdict does not depend on the tests that its worker ran before it.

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
    project.run(&[HOST, IN_TURN].concat()).exits(0).says("16 passed");
    if has_program("riscv64-linux-gnu-gcc") && has_program("qemu-riscv64-static") {
        project.copy_shipped("device_specs");
        project.run(&[&["s0", "--device", "emulator-riscv-64"], IN_TURN].concat()).exits(0).says("4 passed");
    }
}

#[test]
fn opencl_variables_start_afresh_in_each_test() {
    if has_program("oclgrind") {
        let spec =
            storing_one("opencl", "global int calls; kernel void run(global int *y) { *y = ++calls; }", "global = [1]");
        let project = Project::new();
        project.spec("counts", spec.replace("defines", "options = ['-cl-std=CL2.0']\ndefines"));
        project.run(&[OCLGRIND, IN_TURN].concat()).exits(0).says("4 passed");
    }
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs `--features cuda`")]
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

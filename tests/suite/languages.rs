//! Ordinary functions in C, C++ and ISPC, called once on the host.

use crate::existing::judge;
use crate::support::{HOST, Project, has_program};

/// A spec in which `call` must make `y` twice `x`, for 100 of `T`.
fn spec(language: &str, element: &str, source: &str, call: &str) -> String {
    format!(
        r#"timeout = "2s"
[let]
T = "{element}"
n = 100
[structs]
Scale = "count: u32, by: f64"
[arrays]
x = {{ type = "T", shape = ["n"], init = "uniform(1, 100)" }}
y = {{ type = "T", shape = ["n"], expect = "2 * x" }}
[kernel]
language = "{language}"
defines = ["T"]
source = '''
{source}
'''
[[launch]]
call = "{call}"
"#
    )
}

const CALL: &str = "twice(n as i32, x, y)";

/// Runs each `(element, source, call, verdict)`.
#[track_caller]
fn verdicts_are(language: &str, cases: &[(&str, &str, &str, &str)]) {
    let project = Project::new();
    for (number, (element, source, call, _)) in cases.iter().enumerate() {
        project.spec(&format!("s{number}"), spec(language, element, source, call));
    }
    let ran = project.run(HOST);
    let found: Vec<_> = (0..cases.len()).map(|number| ran.verdict(&format!("s{number}"))).collect();
    assert_eq!(found, cases.iter().map(|case| case.3).collect::<Vec<_>>(), "{}", ran.text());
}

/// `function` puts a body into a function of `n`, `x` and `y`.
#[track_caller]
fn is_guarded(language: &str, function: impl Fn(&str) -> String) {
    let right = "for (int i = 0; i < n; i++) y[i] = 2 * x[i];";
    let sources = [
        (right.into(), "passed"),
        (right.replace("2 *", "3 *"), "mismatch"),
        (right.replace("i = 0", "i = 1"), "unwritten"),
        (format!("{right} y[n] = 1;"), "out-of-bounds"),
        (format!("{right} x[3] = 0;"), "input-modified"),
        ("for (int i = 0; i < n; i++) y[(i + 1) * 20000000] = 1;".into(), "crash"),
        ("while (x[0] > 0) y[n - 1] += 1;".into(), "timeout"),
        ("y[0] = slip;".into(), "build"),
    ];
    let sources = sources.map(|(body, verdict): (String, _)| (function(&body), verdict));
    let mut cases: Vec<_> = sources.iter().map(|(source, verdict)| ("f32", source.as_str(), CALL, *verdict)).collect();
    cases.extend(["twice(n as f32, x, y)", "twice(x, y)"].map(|call| ("f32", sources[0].0.as_str(), call, "launch")));
    cases.push(("f64", &sources[0].0, CALL, "launch"));
    verdicts_are(language, &cases);
    Project::new().spec("slip", spec(language, "f32", &sources[7].0, CALL)).run(HOST).exits(101).says("slip.toml:14");
}

#[test]
fn c_and_cpp_functions_run_under_the_same_guards_and_timeouts() {
    for language in ["c", "cpp"].into_iter().filter(|&language| language == "c" || has_program("c++")) {
        is_guarded(language, |body| format!("void twice(int n, volatile float *x, volatile float *y) {{ {body} }}"));
    }
}

#[test]
fn ispc_functions_run_under_the_same_guards_and_timeouts() {
    if has_program("ispc") {
        let head = "export void twice(uniform int n, uniform float x[], uniform float y[])";
        is_guarded("ispc", |body| format!("{head} {{ {} }}", body.replace("int i", "uniform int i")));
    }
}

const SCALED: &str = "twice(Scale { count: n, by: 2 }, x, y)";

#[test]
fn c_takes_structs_complex_numbers_arrays_and_headers() {
    let each = "{ for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }";
    let complex = format!("#include <complex.h>\nstatic int twice(int n, const T x[static n], T *restrict y) {each}");
    let by_struct = "#include <math.h>\n#include <stdint.h>\ntypedef struct { uint32_t count; double by; } Scale;\n\
        void twice(Scale s, T *x, T *y) { \
        while (s.count-- && (uintptr_t)y % 256 == 0) y[s.count] = fma(s.by, x[s.count], 0); }";
    let rows = "void twice(int n, T x[n][10], T (*y)[10]) { \
        for (int i = 0; i < n; i++) y[i / 10][i % 10] = 2 * x[i / 10][i % 10]; }";
    verdicts_are(
        "c",
        &[
            ("c64", &complex, CALL, "passed"),
            ("f64", by_struct, SCALED, "passed"),
            ("f64", &by_struct.replace("double by", "float by"), SCALED, "launch"),
            ("f32", rows, CALL, "passed"),
            ("f32", &complex, "thrice(n as i32, x, y)", "launch"),
        ],
    );
}

#[test]
fn cpp_takes_templates_namespaces_references_and_the_standard_library() {
    let each = "{ for (int i = 0; i < n; i++) y[i] = x[i] + x[i]; }";
    let nested =
        format!("namespace a::b {{ template <class U, int N> void twice(int n, const U *x, U *y) noexcept {each} }}");
    let library = "#include <algorithm>\n#include <complex>\n#include <vector>\n\
        extern \"C\" void twice(int n, const T *x, T *y) { std::vector<T> v(x, x + n); \
        std::transform(v.begin(), v.end(), y, [](T a) { return a + a; }); }";
    let by_struct = "struct Scale { unsigned count; double by; };\n\
        void twice(const Scale &s, T *x, T *y) { for (unsigned i = 0; i < s.count; i++) y[i] = s.by * x[i]; }";
    if has_program("c++") {
        verdicts_are(
            "cpp",
            &[
                ("f32", &nested, "a::b::twice<T, 4>(n as i32, x, y)", "passed"),
                ("f32", &nested, "a::b::twice<f64, 4>(n as i32, x, y)", "launch"),
                ("c128", library, CALL, "passed"),
                ("f64", by_struct, SCALED, "passed"),
                ("f64", &by_struct.replace('&', ""), SCALED, "passed"),
                ("f32", "void twice(int, T *, T *) { throw 1; }", CALL, "crash"),
            ],
        );
    }
}

#[test]
fn ispc_takes_typed_macros_and_tasks() {
    let plain = "export void twice(uniform int n, const uniform T x[], uniform T y[]) { \
        foreach (i = 0 ... n) y[i] = 2 * x[i]; }";
    let tasks = "task void one(uniform T x[], uniform T y[]) { y[taskIndex] = 2 * x[taskIndex]; }\n\
        export void twice(uniform int n, uniform T x[], uniform T y[]) { launch[n] one(x, y); }";
    if has_program("ispc") {
        verdicts_are(
            "ispc",
            &[
                ("f64", plain, CALL, "passed"),
                ("u16", plain, CALL, "passed"),
                ("f32", tasks, CALL, "passed"),
                ("f32", &plain.replace("export ", ""), CALL, "launch"),
            ],
        );
    }
}

#[test]
fn address_sanitizer_sees_a_load_past_the_end_that_the_answer_hides() {
    let source = |lanes: usize| {
        format!(
            "typedef float lanes __attribute__((vector_size(4 * {lanes}), aligned(4)));\n\
             void twice(int n, const float *x, float *y) {{ for (int i = 0; i < n; i += {lanes}) {{\n\
             volatile lanes loaded = *(const volatile lanes *)(x + i);\n\
             for (int j = 0; j < {lanes} && i + j < n; j++) y[i + j] = 2 * loaded[j]; }} }}"
        )
    };
    let project = Project::new().with_env([("ASAN_OPTIONS", "log_path=elsewhere")]);
    project.copy_shipped("device_specs");
    for language in ["c", "cpp"].into_iter().filter(|&language| language == "c" || has_program("c++")) {
        let [whole, past] = [4, 8].map(|lanes| spec(language, "f32", &source(lanes), CALL));
        judge(&project, &[HOST], &[("past", past.clone(), "passed", "")]);
        let specs = [
            ("whole", whole, "passed", ""),
            ("past", past, "out-of-bounds", "past.toml:16"),
            ("portable", crate::support::elementwise("x", "if (i < n) y[i] = x[i];"), "ignored", "only c and cpp"),
        ];
        judge(&project, &[&["--device", "host:asan"]], &specs);
    }
}

#[test]
fn only_code_that_the_kernel_reaches_needs_its_symbols() {
    let source = "extern float first_table[], second_table[];
        float look_up(int i) { return first_table[i] + second_table[i]; }
        float (*lookers[])(int) = {look_up};
        void twice(int n, const T *x, T *y) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }";
    for language in ["c", "cpp"].into_iter().filter(|&language| language == "c" || has_program("c++")) {
        verdicts_are(language, &[("f32", source, CALL, "passed")]);
        let project = Project::new();
        project.spec("used", spec(language, "f32", &source.replace("2 * x[i]", "look_up(i)"), CALL));
        project.run(HOST).exits(101).says("`first_table'").says("`second_table'");
    }
}

#[test]
fn with_no_compiler_for_cpp_its_tests_are_ignored() {
    let source = "void twice(int n, const T *x, T *y) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }";
    let project = Project::new().with_env([("CC", "cc"), ("CXX", "no-such-compiler")]);
    project.spec("c", spec("c", "f32", source, CALL)).spec("cpp", spec("cpp", "f32", source, CALL));
    let ran = project.run(HOST).exits(0).says("C++ needs `no-such-compiler`");
    assert_eq!([ran.verdict("c"), ran.verdict("cpp")], ["passed", "ignored"]);
}

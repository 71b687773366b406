//! References that are written in Rust. The program under test must be a harness itself, so this one starts itself again.

#[macro_use]
extern crate suite_macros;

#[path = "suite/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "suite/support.rs"]
mod support;

use devmatrix::{Harness, Inputs};
use support::{Project, Ran, backends, elementwise};

const AS_HARNESS: &str = "RUN_AS_HARNESS";

fn scaled(inputs: &Inputs) -> Vec<f64> {
    inputs.floats("x").iter().map(|x| x * inputs.number("n")).collect()
}

fn main() {
    if std::env::var_os(AS_HARNESS).is_some() {
        Harness::new()
            .function("scaled", scaled)
            .function("short", |_| vec![1.0f32; 3])
            .function("lost", |inputs| inputs.floats("z"))
            .main()
    }
    harness::main()
}

#[test]
fn a_function_gives_the_answer_and_its_faults_fail_only_its_own_test() {
    let specs = [
        ("right", "scaled", "n", "passed", ""),
        ("wrong", "scaled", "(n + 1)", "mismatch", "`y` is wrong"),
        ("short", "short", "n", "spec", "it returned 3 values, not 1000"),
        ("panics", "lost", "n", "spec", "the spec has no array `z`"),
        ("unknown", "scale", "n", "spec", "did you mean `scaled`"),
    ];
    let project = Project::new().with_env([(AS_HARNESS, "1")]);
    for (name, function, factor, ..) in specs {
        let spec = elementwise("?", &format!("if (i < n) y[i] = x[i] * {factor};"));
        project.spec(name, spec.replace("\"?\"", &format!("{{ function = \"{function}\" }}")));
    }
    for backend in backends() {
        let mut harness = project.command(std::env::current_exe().unwrap());
        let ran = Ran::of(harness.args(backend).args(["--results", "results.jsonl"])).exits(101);
        let mut ran = Ran { records: project.records("results.jsonl"), ..ran };
        for (name, .., verdict, words) in specs {
            assert_eq!(ran.verdict(name), verdict, "{name}: {}", ran.text());
            ran = ran.says(words);
        }
    }
}

//! What expressions mean, held against values worked out here.

mod fuzz;
mod meaning;
mod refusals;

use crate::support::{HOST, Project, Ran};

/// Names that every expression here may use. `x` is `[3, -1, 4, 1, -5, 9]`, and `m` is the same as 2 by 3.
const NAMES: &str = r#"
[structs]
q4 = "d: f16, qs: [u8; 2]"

[kernel]
source = "KERNEL void nothing(uint n) {}"

[[launch]]
call = "nothing(0u32)"
global = [1]

[let]
n = 6
T = "f32"
twice = "|v| v + v"
late = "early + 1"
early = "x[0]"

[arrays]
x = { type = "i32", shape = [6], init = [3, -1, 4, 1, -5, 9] }
m = { type = "i32", shape = [2, 3], init = [3, -1, 4, 1, -5, 9] }
f = { type = "f32", shape = [4], init = [0.5, -1.5, 2.5, 4.0] }
z = { type = "c64", shape = [2], init = "[complex(1, 2), complex(3, -4)]" }
w = { type = "q4", shape = [2], init = { d = [0.5, 2], qs = "|i, j| 10 * i + j" } }
"#;

/// A spec whose kernel does nothing, so that each of `arrays` must start as what it expects.
fn spec(arrays: &str) -> String {
    format!("{NAMES}{arrays}\n")
}

/// Both as data and as an answer, which are evaluated without bounds and with them.
fn agreement(expression: &str, element: &str, shape: &[usize], values: &str) -> String {
    let (layout, tolerance) = (format!("type = '{element}', shape = {shape:?}"), "{ abs = 1e-14, rel = 1e-14 }");
    let tolerance = if element == "f64" { format!(", tolerance = {tolerance}") } else { String::new() };
    spec(&format!(
        "data = {{ {layout}, init = '{expression}', expect = '{values}'{tolerance} }}\n\
         answer = {{ {layout}, init = '{values}', expect = '{expression}' }}"
    ))
}

/// Runs the specs on the host, each named for its position.
fn run(specs: impl IntoIterator<Item = String>) -> Ran {
    let project = Project::new();
    specs.into_iter().enumerate().for_each(|(at, text)| _ = project.spec(&format!("s{at}"), text));
    project.run(HOST)
}

/// Each case is a label and a spec that must pass.
#[track_caller]
fn all_pass(cases: Vec<(String, String)>) {
    let ran = run(cases.iter().map(|(_, text)| text.clone()));
    let failures = ran.tests().filter(|test| test["status"] != "passed").map(|test| {
        let at: usize = test["spec"].as_str().unwrap()[1..].parse().unwrap();
        format!("{}\n{}\n", cases[at].0, test["message"].as_str().unwrap_or_default())
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "{failures}");
    assert_eq!(ran.tests().count(), cases.len(), "{}", ran.text());
}

//! `{ torch = "…" }` as an answer and as an `init`, against PyTorch itself.

use crate::support::{HOST, POCL_EVALUATING, Project, Ran, elementwise, has_platform, has_torch, python, shipped};
use regex::Regex;
use std::collections::BTreeSet;

/// The arrays that the lines of `operators.txt` read.
const ARRAYS: &str = r#"
x = { type = "T", shape = [6, 8], init = "normal(0, 1)" }
y = { type = "T", shape = [6, 8], init = "normal(0, 1)" }
p = { type = "T", shape = [6, 8], init = "uniform(0.5, 2)" }
i = { type = "i32", shape = [6, 8], init = "integers(-9, 10)" }
b = { type = "bool", shape = [6, 8], init = "integers(0, 2)" }
k = { type = "i64", shape = [6], init = "integers(0, 8)" }
e = { type = "T", shape = [24], init = "edges()" }
v = { type = "T", shape = [2, 4, 6, 7], init = "normal(0, 1)" }
w = { type = "T", shape = [4, 4, 3, 2], init = "normal(0, 1)" }
m = { type = "T", shape = [128, 128], init = "normal(0, 1)" }
"#;
const NAMES: &str = "x, y, p, i, b, k, e, v, w, m";
const HELPERS: &str = include_str!("torch/helpers.py");

fn with_torch() -> Option<Project> {
    has_torch().then(Project::new)
}

/// Returns why the first answer of a spec is an outside reference, or `None` if its bound is derived.
#[track_caller]
fn outside<'a>(ran: &'a Ran, spec: &str) -> Option<&'a str> {
    let test = ran.tests().find(|test| test["spec"] == spec).unwrap();
    assert!(test["references"][0]["array"].is_string(), "{test}");
    test["references"][0]["outside"].as_str()
}

/// Returns a portable kernel's spec whose answer is the table `expect`.
fn portable(expect: &str, body: &str) -> String {
    elementwise("ANSWER", body).replace(r#""ANSWER""#, expect)
}

/// Returns a spec whose kernel has PyTorch work out `kernel`, and whose answer is `answer`.
fn in_python(types: &str, arrays: &str, names: &str, answer: &str, kernel: &str) -> String {
    format!(
        r#"[matrix]
T = {types}

[arrays]
{arrays}
out = {{ type = "T", shape = [1024], expect = {{ torch = '''padded({answer}, T)''', file = "helpers.py" }} }}

[kernel]
language = "python"
source = '''
from helpers import *

def run({names}):
    return padded({kernel}, x.dtype)
'''

[[launch]]
call = "out = run({names})"
"#
    )
}

/// Lists the operators in the tables of `src/expr/aten`.
fn lowered_operators() -> BTreeSet<String> {
    let entry = Regex::new(r#"\(\s*"(\w+\.\w+(?: \w+\.\w+)*)","#).unwrap();
    let files = std::fs::read_dir(shipped("src/expr/aten")).unwrap();
    let text: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    entry.captures_iter(&text).flat_map(|found| Vec::from_iter(found[1].split(' ').map(String::from))).collect()
}

#[test]
fn each_operator_agrees_with_pytorch() {
    let Some(project) = with_torch() else { return };
    let lines = include_str!("torch/operators.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.collect();
    project.write("specs/helpers.py", HELPERS).spec("random", include_str!("torch/random.toml"));
    for (number, line) in lines.iter().enumerate() {
        project.spec(&number.to_string(), in_python(r#"["f64", "f32"]"#, ARRAYS, NAMES, line, line));
    }
    let ran = project.run(&[HOST, &["--verbose"]].concat());
    let mut faults = Vec::new();
    for test in ran.tests().filter(|test| test["status"] != "passed" || test["references"][0]["outside"].is_string()) {
        let line = test["spec"].as_str().unwrap().parse().map_or("", |number: usize| lines[number]);
        faults.push(format!(
            "{line}\n{}\n{}\n{}",
            test["name"],
            test["references"],
            test["message"].as_str().unwrap_or("")
        ));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert_eq!(ran.tests().count(), 2 * lines.len() + 1);

    let log = ran.text();
    let tried: BTreeSet<_> =
        log.lines().filter(|line| line.contains("lowering ")).flat_map(str::split_whitespace).collect();
    let operators = lowered_operators();
    assert!(operators.len() > 200, "{operators:?}");
    let untried = Vec::from_iter(operators.iter().filter(|name| !tried.contains(name.as_str())));
    // These give the very tensor that they take, so they leave no step in a trace.
    assert_eq!(untried, ["alias.default", "detach.default"]);
}

#[test]
fn the_bound_is_that_of_the_same_formula_in_an_expression() {
    let Some(project) = with_torch() else { return };
    let body = "if (i < n) y[i] = x[i] / (1 + exp(-x[i])) * GAIN;";
    for (name, gain) in [("right", "1"), ("high", "1.00001f")] {
        project.spec(name, portable(r#"{ torch = "F.silu(x)" }"#, &body.replace("GAIN", gain)));
    }
    let ran = project.run(HOST);
    assert_eq!([ran.verdict("right"), ran.verdict("high")], ["passed", "mismatch"]);
    assert_eq!([outside(&ran, "right"), outside(&ran, "high")], [None, None]);

    project.spec("right", elementwise("x / (1 + exp(-x))", &body.replace("GAIN", "1")));
    let share = |ran: &Ran| ran.tests().find(|test| test["spec"] == "right").unwrap()["error_share"].clone();
    assert_eq!(share(&ran), share(&project.run(&[HOST, &["right"]].concat())));
}

#[test]
fn narrow_types_need_no_tolerance() {
    let Some(project) = with_torch() else { return };
    let arrays = r#"
x = { type = "T", shape = [16, 64], init = "normal(0, 1)" }
w = { type = "T", shape = [64], init = "uniform(0.5, 2)" }
"#;
    let norm = "x.float() * (x.float().pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()";
    let (cast_early, cast_late) = (format!("({norm}).to(x.dtype) * w"), format!("({norm} * w).to(x.dtype)"));
    let attention = "F.scaled_dot_product_attention(x[None], x.flip(0)[None] / 4, x.flip(1)[None])";
    let peaked = "F.scaled_dot_product_attention(x[None], x.flip(1)[None], x.flip(0)[None], scale=0.5)";
    let cases = [
        ("early-late", &*cast_early, &*cast_late, "passed"),
        ("late-early", &cast_late, &cast_early, "passed"),
        ("high", &cast_early, &format!("({norm} * w * 1.02).to(x.dtype)"), "mismatch"),
        ("attention", attention, "(x @ x.flip(0).T / 32).float().softmax(-1).to(x.dtype) @ x.flip(1)", "passed"),
        ("peaked", peaked, "(x.float() @ x.flip(1).T.float() / 2).softmax(-1).to(x.dtype) @ x.flip(0)", "passed"),
        ("activations", "F.mish(x) * F.hardswish(w)", "F.mish(x.float()) * F.hardswish(w.float())", "passed"),
    ];
    project.write("specs/helpers.py", HELPERS);
    for (name, answer, kernel, _) in cases {
        project.spec(name, in_python(r#"["f16", "bf16"]"#, arrays, "x, w", answer, kernel));
    }
    let ran = project.run(HOST);
    for (name, .., verdict) in cases {
        assert_eq!((&*ran.verdict(name), outside(&ran, name)), (verdict, None), "{name}: {}", ran.text());
    }
}

#[test]
fn what_cannot_be_traced_or_lowered_runs_in_f64_and_says_why() {
    let Some(project) = with_torch() else { return };
    let cases = [
        ("item", "2 * x if x.abs().sum().item() > 0 else x", "a Python value from the contents"),
        ("mask", "2 * x[x < 5]", "is not known without the contents"),
        ("thirds", "x[x < 5] * 6 * (torch.tensor(1) / 3) + 1e6 * (torch.tensor(1) / 3 - 1 / 3)", "is not known"),
        ("unknown", "2 * x.float().cummax(0)[0].minimum(x)", "`aten.cummax.default` is not supported"),
    ];
    for (name, answer, _) in cases {
        project.spec(name, portable(&format!("{{ torch = {answer:?} }}"), "if (i < n) y[i] = 2 * x[i];"));
    }
    project.spec("wrong", portable(r#"{ torch = "2 * x[x < 5]" }"#, "if (i < n) y[i] = 2.001f * x[i];"));
    let ran =
        project.run(HOST).says("PyTorch references that ran in f64").says("has the bound of an outside reference");
    for (name, _, reason) in cases {
        assert_eq!(ran.verdict(name), "passed", "{}", ran.text());
        assert!(outside(&ran, name).unwrap().contains(reason), "{}", ran.text());
    }
    assert_eq!((&*ran.verdict("wrong"), outside(&ran, "wrong").is_some()), ("mismatch", true));
}

#[test]
fn an_expression_sees_axes_lets_types_and_its_file() {
    let Some(project) = with_torch() else { return };
    let answer = r#"{ torch = "shifted(x.view(tile), by=step).flatten().to(T) * (kind == 'plain') + ramp", file = "own/ref.py" }"#;
    let lets =
        "[let]\ntile = [10, 100]\nstep = 0.25\nT = 'f32'\nkind = '\"plain\"'\nramp = '(0..n) * 0.5'\nexp = '|a| a'\n";
    let spec = portable(answer, "if (i < n) y[i] = exp(x[i]) + 0.25f + i * 0.5f;");
    project.spec("names", format!("{lets}{spec}"));
    project.write(
        "specs/own/ref.py",
        "\u{feff}from growth import grow\r\ndef shifted(t, by):\r\n    return grow(t) + by\r\n",
    );
    project.write("specs/own/growth.py", "def grow(t):\n    return t.exp()\n");
    assert_eq!(outside(&project.run(HOST).exits(0), "names"), None);
    project.write("specs/own/growth.py", "def grow(t):\n    return t.cos()\n");
    assert_eq!(project.run(HOST).verdict("names"), "mismatch");
}

#[test]
fn an_init_that_cannot_be_traced_is_run_with_the_seed() {
    let Some(project) = with_torch() else { return };
    let init = r#"{ torch = "torch.linalg.qr(torch.randn(n, 1))[0][:, 0]" }"#;
    let spec = elementwise("x", "if (i < n) y[i] = x[i] + (i == 0);").replace(r#""uniform(-1, 1)""#, init);
    project.spec("orthogonal", spec);
    let failure =
        |seed| project.run(&[HOST, &["--seed", seed]].concat()).tests().next().unwrap()["message"].to_string();
    let first_line = |seed| failure(seed).split("\\n").take(2).collect::<String>();
    assert_eq!(first_line("1"), first_line("1"));
    assert_ne!(first_line("1"), first_line("2"));
}

#[test]
fn mistakes_show_the_traceback_and_the_place() {
    let Some(project) = with_torch() else { return };
    project.write("specs/ref.py", "def broken(t):\n    return t @ t[:3]\n");
    let cases = [
        ("file", r#"{ torch = "broken(x)", file = "ref.py" }"#, "ref.py\", line 2, in broken"),
        ("name", r#"{ torch = "2 * z" }"#, "NameError: name 'z' is not defined"),
        ("syntax", r#"{ torch = "2 * (x" }"#, "SyntaxError"),
        ("shape", r#"{ torch = "x[1:]" }"#, "this has the shape [999], but the array has [1000]"),
        ("pair", r#"{ torch = "x.sort()" }"#, "pick one part"),
        ("dropout", r#"{ torch = "F.dropout(x)" }"#, "draws random numbers"),
        ("poisson", r#"{ torch = "torch.poisson(x.abs())" }"#, "draws random numbers"),
        ("range", r#"{ torch = "x[torch.arange(n) + 1]" }"#, "index 1000 is out of range"),
    ];
    for (name, answer, _) in cases {
        project.spec(name, portable(answer, "if (i < n) y[i] = x[i];"));
    }
    let ran = project.run(HOST);
    for (name, _, words) in cases {
        let message = ran.tests().find(|test| test["spec"] == name).unwrap()["message"].as_str().unwrap_or_default();
        assert_eq!(ran.verdict(name), "spec", "{message}");
        assert!(message.contains(words) && message.contains(&format!("{name}.toml:6")), "{message}");
        assert!(!message.contains("_devmatrix"), "{message}");
    }
}

#[test]
fn check_finds_mistakes_with_no_python() {
    let project = Project::new().with_env([("DEVMATRIX_PYTHON", "/nowhere/python")]);
    let refuses = |spec: String, words| _ = project.spec("one", spec).devmatrix(&["check"]).exits(2).says(words);
    refuses(portable(r#"{ torch = "x", file = "lost.py" }"#, ""), "lost.py");
    refuses(portable(r#"{ torch = "x", files = "ref.py" }"#, ""), "did you mean `file`?");
    refuses(portable(r#"{ troch = "x" }"#, ""), "did you mean `torch`?");
    let circle = elementwise("x", "").replace(r#""uniform(-1, 1)""#, r#"{ torch = "2 * z" }"#);
    refuses(format!("[let]\nz = 'x'\n{circle}"), "depends on itself");
    project.spec("one", portable(r#"{ torch = "x" }"#, "")).devmatrix(&["check"]).exits(0);
    assert_eq!(project.run(HOST).verdict("one"), "ignored");
}

#[test]
fn a_warm_run_starts_no_interpreter() {
    let Some(project) = with_torch() else { return };
    let starts = |answer: &str| {
        project.spec("one", portable(answer, "if (i < n) y[i] = 2 * x[i];"));
        let ran = project.run(&[HOST, &["--verbose", "--cache-dir", "cache"]].concat());
        (ran.text().contains("cache miss: a PyTorch"), ran.verdict("one"))
    };
    assert_eq!(starts(r#"{ torch = "2 * x" }"#), (true, "passed".into()));
    assert_eq!(starts(r#"{ torch = "2 * x" }"#), (false, "passed".into()));
    assert_eq!(starts(r#"{ torch = "3 * x" }"#), (true, "mismatch".into()));
}

#[test]
fn a_device_evaluates_a_traced_answer() {
    let Some(project) = with_torch().filter(|_| has_platform("Portable")) else { return };
    project.write("specs/answers.py", include_str!("torch/answers.py"));
    let ran =
        project.spec("copy", include_str!("torch/on-device.toml")).run(&[POCL_EVALUATING, &["--verbose"]].concat());
    assert_eq!(ran.text().matches("the device judged the arrays").count(), 5, "{}", ran.text());
    for test in ran.tests() {
        assert_eq!(test["status"], if test["case"]["gain"] == 1.0 { "passed" } else { "failed" }, "{test}");
    }
    assert_eq!(ran.tests().count(), 10);
}

#[test]
fn a_problem_in_the_form_of_kernelbench_converts() {
    let Some(project) = with_torch() else { return };
    project.write("level/7_Small_Net.py", include_str!("torch/problem.py")).write("level/8_Broken.py", "1 / 0\n");
    let mut convert = project.command(python());
    convert.arg("-B").arg(shipped("examples/kernelbench/convert.py"));
    convert.args(["specs", "level", "--gains", "1", "1.001", "--shrink", "5000"]);
    Ran::of(&mut convert).exits(0).says("8_Broken.py: ZeroDivisionError").says("wrote 1 specs");
    let ran = project.run(HOST);
    assert_eq!((&*ran.verdict("level/007-small-net"), outside(&ran, "level/007-small-net")), ("mismatch passed", None));
}

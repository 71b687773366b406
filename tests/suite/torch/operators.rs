//! A launch with a `reference` and `gradients`.

use super::{RESIDENT, with_torch};
use crate::support::{HOST, Project};

const SPEC: &str = r#"
[matrix]
T = ["f32", "bf16"]
bug = ["none"]

[arrays]
a = { type = "T", shape = [33, 500], init = "normal(0, 2)" }
b = { type = "T", shape = [500], init = "normal(0, 1)" }

[kernel]
file = "gate.py"

[[launch]]
call = "y, peak = gate(a, b, bug)"
reference = { torch = "F.silu(a) * b, (F.silu(a) * b).amax(-1)" }
gradients = ["a", "b"]
"#;

fn with_gate() -> Option<Project> {
    with_torch().inspect(|project| _ = project.write("specs/gate.py", include_str!("gate.py")))
}

fn with_bug(bug: &str) -> String {
    SPEC.replace("none", bug)
}

#[test]
fn each_result_and_each_gradient_is_checked() {
    let Some(project) = with_gate() else { return };
    let cases = [
        ("none", "passed", ""),
        ("forward", "mismatch", "`y`"),
        ("backward", "mismatch", "`b.grad`"),
        ("dropped", "mismatch", "`b.grad`"),
        ("shape", "mismatch", "the kernel's `peak` has the shape [33, 1], but the reference's has the shape [33]"),
        ("raises", "launch", "the backward pass of `gate` raised"),
    ];
    cases.iter().for_each(|(bug, ..)| _ = project.spec(bug, with_bug(bug)));
    project.spec("ignored", with_bug("shape").replace("y, peak", "y, _").replace(", (F.silu(a) * b).amax(-1)", ""));
    project.spec("declared", SPEC.replace("[kernel]", "y = { type = 'T', shape = [33, 500] }\n[kernel]"));
    project.spec("method", SPEC.replace("= gate(", "= Gate.apply("));
    project.spec("misspelt", SPEC.replace("= gate(", "= Gate.aply("));
    let others = [
        ("ignored", "passed", ""),
        ("declared", "passed", ""),
        ("method", "passed", ""),
        ("misspelt", "launch", "no function `Gate.aply`; did you mean `apply`?"),
    ];
    for flags in [HOST, RESIDENT] {
        let ran = project.run(flags);
        for (name, verdict, words) in cases.into_iter().chain(others) {
            assert_eq!(ran.verdict(name), verdict, "{}", ran.text());
            let mut own = ran.tests().filter(|test| test["spec"] == name);
            assert!(own.all(|test| test["message"].as_str().unwrap_or("").contains(words)), "{}", ran.text());
        }
    }
}

#[test]
fn an_output_has_its_own_tolerance_or_else_the_specs() {
    let Some(project) = with_gate() else { return };
    let (loose, spec) = ("tolerance = { norm = 0.05 }\n", with_bug("backward"));
    project.spec("top", format!("{loose}{spec}")).spec("own", format!("{spec}[arrays.'b.grad']\n{loose}"));
    project.spec("other", format!("{spec}[arrays.'a.grad']\n{loose}"));
    project.spec("strict", format!("{loose}{spec}[arrays.'b.grad']\ntolerance = {{ scale = 1 }}\n"));
    project.spec("extended", "extends = 'top'\ntolerance = { scale = 1 }\n");
    let ran = project.run(HOST);
    let verdicts = ["top", "own", "other", "strict", "extended"].map(|spec| ran.verdict(spec));
    assert_eq!(verdicts, ["passed", "passed", "mismatch", "mismatch", "mismatch"], "{}", ran.text());
}

#[test]
fn one_call_gives_all_of_its_outputs() {
    let Some(project) = with_torch() else { return };
    project.write("specs/ref.py", "def both(x):\n    open('calls', 'a').write('.')\n    return x.exp(), x.sin()\n");
    let calls = |outputs: &str, call: &str| {
        let x = "x = { type = 'f32', shape = [64], init = 'normal(0, 1)' }";
        let kernel = "language = 'python'\nsource = 'def f(x, n): return (x.exp(), x.sin())[:n]'";
        project.spec("one", format!("[arrays]\n{x}\n{outputs}[kernel]\n{kernel}\n[[launch]]\ncall = '{call}'\n"));
        project.write("calls", "").run(HOST).exits(0);
        project.read("calls").len()
    };
    let output = |name, at| {
        format!("{name} = {{ type = 'f32', shape = [64], expect = {{ torch = 'both(x)[{at}]', file = 'ref.py' }} }}\n")
    };
    assert_eq!(calls(&(output("y", 0) + &output("z", 1)), "y, z = f(x, 2)"), calls(&output("y", 0), "y = f(x, 1)"));
}

#[test]
fn a_benchmark_times_each_pass_beside_the_reference() {
    let Some(project) = with_gate() else { return };
    project.spec("gate", format!("{}[bench]\n", SPEC.replace(r#""f32", "#, "")));
    let ran = project.devmatrix(&["bench", "--api", "host", "--results", "times.jsonl"]).exits(0);
    let tests = Vec::from_iter(project.records("times.jsonl").into_iter().filter(|record| record["type"] == "test"));
    assert_eq!(Vec::from_iter(tests.iter().map(|test| &test["case"]["pass"])), ["forward", "backward"]);
    assert!(tests.iter().all(|test| test["time"]["baseline"]["name"] == "PyTorch"), "{tests:?}\n{}", ran.text());
}

#[test]
fn check_finds_the_mistakes_of_an_operator() {
    let project = Project::new().with_env([("DEVMATRIX_PYTHON", "/nowhere/python")]);
    project.write("specs/gate.py", include_str!("gate.py")).spec("one", SPEC).devmatrix(&["check"]).exits(0);
    let changes = [
        (r#"["a", "b"]"#, r#"["a", "c"]"#, "there is no input `c`"),
        (r#"["a", "b"]"#, r#"["a", "a"]"#, "`a` is named twice"),
        ("reference =", "# reference =", "`gradients` needs a `reference`"),
        ("{ torch =", "{ command =", "a reference is { torch"),
        ("y, peak = ", "", "the names left of `=`"),
        ("y, peak", "y, T", "`T` is an axis or a let"),
        ("gate(a, b,", "gate(a, a,", "the call does not read `b`"),
        ("gradients", "if = true\ngradients", "its spec's only one"),
        ("[kernel]", "'y.grad' = { tolerance = 'exact' }\n[kernel]", "`y` is not among the launch's `gradients`"),
        ("[kernel]", "'a.grad' = { type = 'f32' }\n[kernel]", "holds only a `tolerance`"),
        ("[kernel]", "y = { type = 'T', shape = [1], expect = 0 }\n[kernel]", "takes no `expect`"),
        ("[matrix]", "tolerance = { scale = 'much' }\n[matrix]", "`much`"),
    ];
    for (old, new, words) in changes {
        project.spec("one", SPEC.replace(old, new)).devmatrix(&["check"]).exits(2).says(words).says("one.toml:");
    }
}

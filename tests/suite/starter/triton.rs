//! `init` and `mutate` on Triton kernels.

use super::drafts::{fill, roles};
use super::manifest;
use crate::support::{HOST, Project, has_torch};

const KERNELS: &str = include_str!("kernels.py");

const OPERATORS: &str = r#"import torch

class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps, flips=False):
        ctx.save_for_backward(x, weight)
        y = product(x, weight)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        return dy * weight, (dy * x).sum(0), None, None

def product(x, weight):
    return x * weight

def gather(table: torch.Tensor, indices: torch.Tensor, *, gain: float):
    """It is no Gate.
    table: rows of shape `[V, 3]`."""
    return table[indices] * gain, None
"#;

fn call(project: &Project, spec: &str) -> toml::Value {
    manifest(project, &format!("specs/{spec}.toml"))["launch"][0]["call"].clone()
}

#[test]
fn what_nothing_else_calls_is_drafted_as_an_operator() {
    let project = Project::new();
    project.write("ops.py", OPERATORS).devmatrix(&["init", "ops.py"]).exits(0);
    assert_eq!(std::fs::read_dir(project.path("specs/ops")).unwrap().count(), 2);
    assert_eq!(call(&project, "ops/gather"), "result, result_ = gather(table, indices, gain = gain)".into());
    let arrays = &manifest(&project, "specs/ops/gather.toml")["arrays"];
    assert_eq!(
        [&arrays["table"]["shape"], &arrays["indices"]["type"]].map(ToString::to_string),
        ["[\"V\", 3]", "\"i64\""]
    );
    project.devmatrix(&["check", "Gate"]).exits(2).says("TODO");
    let draft = project.read("specs/ops/Gate.toml");
    assert!(draft.contains("y = Gate.apply(x, weight, eps)") && draft.contains(r#"gradients = ["x", "weight"]"#));
    project.spec("ops/Gate", draft.replace("\"TODO\"", "{ torch = 'x * weight' }"));
    if has_torch() {
        project.run(&[HOST, &["Gate"]].concat()).exits(0).says("2 passed");
    }
}

#[test]
fn a_kernel_that_nothing_launches_gets_a_grid() {
    let project = Project::new();
    project.write("ops.py", KERNELS).devmatrix(&["init", "ops.py"]).exits(0);
    let calls = ["sums = row_sums(x)", "scale(x, y, n, gain, BLOCK)", "shift(values, n)"];
    assert_eq!(["ops/row_sums", "ops/scale", "ops/shift"].map(|spec| call(&project, spec)), calls.map(Into::into));
    assert_eq!(roles(&project, "ops/shift"), "values<>");
    fill(&project, "ops/shift", &["rows * cols", "values + 1", "div_ceil(n, 32)"]);
    if has_torch() {
        project.run(&[HOST, &["shift"]].concat()).exits(0).says("2 passed");
    }
}

#[test]
fn bugs_go_in_the_kernels_that_a_call_reaches_and_in_copies_of_their_modules() {
    if !has_torch() {
        return;
    }
    let caller = "from .ops import scale as kernel\n\n\
                  def triple(x, y):\n    kernel[(-(-len(x) // 64),)](x, y, len(x), 3.0, BLOCK=64)\n";
    let spec = r#"matrix.n = [128]
        arrays.x = { type = "f32", shape = ["n"], init = "uniform(-1, 1)" }
        arrays.y = { type = "f32", shape = ["n"], expect = "3 * x" }
        kernel.file = "../package/caller.py"
        launch = [{ call = "triple(x, y)" }]"#;
    let project = Project::new();
    project.write("package/__init__.py", "").write("package/ops.py", KERNELS).write("package/caller.py", caller);
    project.spec("whole", spec);
    project.devmatrix(&[&["mutate", "--test-threads", "1", "--results", "mutants.jsonl"], HOST].concat()).exits(0);
    let mutants: Vec<_> = project.records("mutants.jsonl").into_iter().filter(|it| it["type"] == "mutant").collect();
    let survivors = mutants.iter().filter(|mutant| mutant["status"] == "survived").map(|mutant| &mutant["change"]);
    // No mask matters where the length is a whole number of blocks.
    assert_eq!(Vec::from_iter(survivors), ["a mask was dropped", "`<` became `<=`", "`>` became `>=`"]);
    let (first, last) = ["def put", "def shift"].map(|head| KERNELS.split(head).next().unwrap().lines().count()).into();
    let is_reached = |line| (first..last).contains(&(line as usize));
    assert!(mutants.iter().all(|it| it["file"] == "package/ops.py" && is_reached(it["line"].as_u64().unwrap())));
    assert!(mutants.len() >= 8 && project.read("package/ops.py") == KERNELS, "{}", mutants.len());
}

//! `init` and `mutate` on Triton kernels.

use super::drafts::{fill, roles};
use super::manifest;
use crate::support::{HOST, Project, has_torch};

const KERNELS: &str = include_str!("kernels.py");

fn drafted() -> Project {
    let project = Project::new();
    let ran = project.write("ops.py", KERNELS).devmatrix(&["init", "ops.py"]).exits(0);
    ran.says("`describe` has no draft");
    project
}

#[test]
fn a_wrapper_gets_its_shapes_and_a_bare_kernel_its_grid() {
    let project = drafted();
    let calls = ["row_sums", "scale", "shift"].map(|name| {
        manifest(&project, &format!("specs/ops/{name}.toml"))["launch"][0]["call"].as_str().unwrap().to_owned()
    });
    assert_eq!(calls, ["sums = row_sums(x)", "scale(x, y, n, gain, BLOCK = BLOCK)", "shift(values, n)"]);
    assert_eq!(std::fs::read_dir(project.path("specs/ops")).unwrap().count(), 3);
    assert_eq!(["ops/scale", "ops/shift"].map(|name| roles(&project, name)), ["x< y>", "values<>"]);
    fill(&project, "ops/row_sums", &["|i| sum(x[i])"]);
    fill(&project, "ops/scale", &["3 * x"]);
    project.spec("ops/scale", project.read("specs/ops/scale.toml").replace("gain = 1.5", "gain = 3"));
    fill(&project, "ops/shift", &["values + 1", "div_ceil(n, 32)"]);
    if has_torch() {
        project.run(&[HOST, &["--test-threads", "1"]].concat()).exits(0).says("8 passed");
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

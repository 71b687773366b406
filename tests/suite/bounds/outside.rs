//! Answers and data that come from a command, and so with no formula.

use super::kernel::{Kernel, message, verdicts_in};
use crate::support::{HOST, Project, available, seeds};

/// Its first argument is the answer, in NumPy.
const REFERENCE: &str = "
import json, pathlib, sys
import numpy as np
given, out = map(pathlib.Path, sys.argv[3:])
names = {path.stem: np.load(path).astype(float) for path in given.glob('*.npy')}
names |= json.loads((given / 'case.json').read_text())
np.save(out / sys.argv[1], eval(sys.argv[2], vars(np) | names))
";

fn project() -> Option<Project> {
    let project = Project::new();
    project.write("specs/reference.py", REFERENCE);
    let has_numpy =
        project.command("python3").args(["-c", "import numpy"]).output().is_ok_and(|ran| ran.status.success());
    available("python3 with NumPy", has_numpy).then_some(project)
}

fn command(name: &str, numpy: &str) -> String {
    format!("{{ command = ['python3', 'reference.py', '{name}', '{numpy}'] }}")
}

fn answered(kernel: Kernel, scalar: &str, shape: &[usize], numpy: &str) -> Kernel {
    kernel.array("y", scalar, shape, &format!("expect = {}", command("y", numpy)))
}

#[test]
fn each_element_is_held_to_its_own_magnitude() {
    let Some(project) = project() else { return };
    let of_x =
        |scalar, init, numpy| answered(Kernel::new(1000).input("x", scalar, &[1000], init), scalar, &[1000], numpy);
    let (exp, silu) = (of_x("f32", "uniform(-30, 30)", "exp(x)"), of_x("bf16", "normal(0, 1)", "x / (1 + exp(-x))"));
    let value = "GET(x, i) / (1 + exp(-GET(x, i)))";
    let cases = [
        ("exp", exp.gives("exp2(x[i] * 1.44269504f)"), "passed"),
        ("exp-zero-when-small", exp.gives("x[i] < 0 ? 0 : exp(x[i])"), "mismatch"),
        ("silu", silu.gives("GET(x, i) * bf16(1 / (1 + exp(-GET(x, i))))"), "passed"),
        ("relu", silu.gives("fmax(GET(x, i), 0.0f)"), "mismatch"),
        ("one-percent-high", silu.gives(&format!("1.01f * {value}")), "mismatch"),
        ("truncates", silu.gives(&format!("cut({value}, 16)")), "mismatch"),
        ("in-half", exp.gives("f16(exp(x[i]))"), "mismatch"),
    ];
    verdicts_in(&project, HOST, &cases);
}

#[test]
fn reruns_show_how_far_an_answer_moves_in_any_shape() {
    let Some(project) = project() else { return };
    let shapes: [&[usize]; 3] = [&[4096], &[1, 4096], &[64, 64]];
    for shape in shapes {
        let of_x = |numpy| answered(Kernel::new(4096).input("x", "f32", shape, "normal(0, 1)"), "f32", shape, numpy);
        let cases = [
            ("high", of_x("3 * x").gives("x[i] * 3.0003f"), "mismatch"),
            ("large-angle", of_x("sin(1000.1 * x)").gives("sin(1000.1f * x[i])"), "passed"),
        ];
        verdicts_in(&project, HOST, &cases);
    }
}

#[test]
fn a_long_sum_gets_room_for_its_terms() {
    let Some(project) = project() else { return };
    let sum = |init, terms: usize| {
        let kernel = answered(Kernel::new(1).input("x", "f32", &[100_000], init), "f32", &[1], "[x.sum()]");
        kernel.body(&format!("float total = 0; for (int j = 0; j < {terms}; j++) total += x[j]; y[0] = total;"))
    };
    let cases = [
        ("signed", sum("uniform(-1, 1)", 100_000), "passed"),
        ("positive", sum("uniform(0, 1)", 100_000), "passed"),
        ("drops-some", sum("uniform(0, 1)", 99_968), "mismatch"),
    ];
    for seed in seeds(3) {
        verdicts_in(&project, &[HOST, &["--seed", &seed.to_string()]].concat(), &cases);
    }
}

#[test]
fn a_command_makes_an_arrays_first_contents_from_the_other_inputs() {
    let Some(project) = project() else { return };
    let spec = |numpy| {
        let kernel = Kernel::new(8).array("x", "bf16", &[8], &format!("init = {}", command("x", numpy)));
        let kernel = kernel.input("w", "f32", &[8], "1..=8").input("twice", "f32", &[8], "2 * x");
        kernel.output("f32", &[8], "(1..=8) * 18").tables("[let]\ngain = 3").gives("3 * GET(x, i) + 1.5f * twice[i]")
    };
    let cases = [
        ("right", spec("gain * w + 0 * seed"), "passed"),
        ("other-data", spec("w"), "mismatch"),
        ("fails", spec("1 / 0"), "spec"),
        ("wrong-shape", spec("w[:3]"), "spec"),
    ];
    assert!(message(&verdicts_in(&project, HOST, &cases), "wrong-shape").contains("has the shape [3]"));
    project.devmatrix(&["check"]).exits(0);
}

//! A test that would pass a kernel which does nothing.

use super::kernel::{Kernel, message, verdicts};

#[test]
fn a_bound_that_passes_zeros_or_no_change_is_vacuous_at_any_size() {
    let squares = |n| Kernel::new(n).input("x", "f32", &[n], "uniform(1e-3, 2e-3)").output("f32", &[n], "x * x");
    let lost = Kernel::new(1).input("x", "f32", &[1], "uniform(1, 2)").output("f32", &[1], "(x + 1e9) - 1e9");
    let update = |rate: &str| {
        let kernel = Kernel::new(500).input("g", "bf16", &[500], "uniform(1, 2)");
        let kernel = kernel.array("y", "bf16", &[500], &format!("init = 'uniform(1, 2)', expect = 'y - {rate} * g'"));
        kernel.gives(&format!("GET(y, i) - {rate}f * GET(g, i)"))
    };
    let ran = verdicts(&[
        ("one", squares(1).tolerance("{ abs = 1e-2 }").gives("x[i] * x[i]"), "vacuous"),
        ("many", squares(100).tolerance("{ abs = 1e-2 }").gives("x[i] * x[i]"), "vacuous"),
        ("tight", squares(1).tolerance("{ abs = 1e-9 }").gives("x[i] * x[i]"), "passed"),
        ("lost", lost.gives("x[i]"), "vacuous"),
        ("small-step", update("0.003"), "vacuous"),
        ("large-step", update("0.3"), "passed"),
    ]);
    assert!(message(&ran, "small-step").contains("if it were left as it was"));
}

#[test]
fn an_answer_that_is_small_by_the_luck_of_its_data_is_not_vacuous() {
    let cancels = Kernel::new(1).input("x", "f32", &[3], "[1, -1, 1e-9]").output("f32", &[1], "sum(x)");
    // A quarter of the draws are within the tolerance of zero, and each spec has its own.
    let draws = Kernel::new(1).input("x", "f32", &[1], "uniform(0, 1)").output("f32", &[1], "x");
    let draws = draws.tolerance("{ abs = 0.25 }");
    let mut cases = vec![("cancels".to_owned(), cancels.gives("x[0] + x[1] + x[2]"), "passed")];
    for draw in 0..16 {
        cases.push((format!("right-{draw}"), draws.gives("x[0]"), "passed"));
        cases.push((format!("zero-{draw}"), draws.gives("0"), "mismatch"));
    }
    verdicts(&cases.iter().map(|(name, spec, verdict)| (name.as_str(), spec.clone(), *verdict)).collect::<Vec<_>>());
}

#[test]
fn a_bound_that_has_grown_far_past_the_type_is_vacuous() {
    let newton = |scalar, steps: usize, factor: &str| {
        let expect = (0..steps).fold("x * 0 + 1".to_owned(), |guess, _| format!("step({guess})"));
        let kernel = Kernel::new(300).input("x", scalar, &[300], "uniform(0.5, 2)").output(scalar, &[300], &expect);
        kernel.tables("[let]\nstep = '|g| g - (g * g - x) / (2 * g)'").body(&format!(
            "float g = 1; for (int s = 0; s < {steps}; s++) g -= (g * g - GET(x, i)) / (2 * g); SET(y, i, {factor} * g);"
        ))
    };
    let ran = verdicts(&[
        ("short", newton("f32", 6, "1"), "passed"),
        ("long", newton("f32", 19, "1.01f"), "vacuous"),
        ("narrow", newton("bf16", 8, "1"), "passed"),
        ("narrow-wrong", newton("bf16", 8, "1.05f"), "mismatch"),
    ]);
    assert!(message(&ran, "long").contains("has grown to"));
}

#[test]
fn layers_of_products_keep_a_useful_bound() {
    let layers = |factor: &str| {
        let kernel =
            Kernel::new(1).input("x", "f32", &[512], "normal(0, 1)").input("w", "f32", &[512, 512], "normal(0, 0.044)");
        kernel.output("f32", &[512], "matmul(w, matmul(w, matmul(w, matmul(w, x))))").body(&format!(
            "float h[2][512];
            for (int layer = 0; layer < 4; layer++) for (int j = 0; j < 512; j++) {{
                float total = 0;
                for (int p = 0; p < 512; p++) total += w[512 * j + p] * (layer ? h[1 - layer % 2][p] : x[p]);
                y[j] = {factor} * (h[layer % 2][j] = total);
            }}"
        ))
    };
    verdicts(&[("right", layers("1"), "passed"), ("wrong", layers("1.002f"), "mismatch")]);
}

#[test]
fn what_a_check_reads_must_have_been_written() {
    let check = |scalar, actual: &str, body| {
        let kernel = Kernel::new(256).array("y", scalar, &[256], "");
        kernel.tables(&format!("[[check]]\nactual = '{actual}'\nexpect = 0")).body(body)
    };
    let ran = verdicts(&[
        ("floats", check("f32", "count(after.y > 1000)", "if (i != 7) y[i] = i;"), "unwritten"),
        ("integers", check("i32", "count(after.y > 1000000000) / 2", "if (i != 7) y[i] = i;"), "unwritten"),
        ("unread-tail", check("f32", "count(after.y[..100] > 1000)", "if (i < 100) y[i] = i;"), "passed"),
        ("untaken-branch", check("f32", "count(0..256, |j| j % 2 == 0 && after.y[j] < 0)", "y[i & ~1] = 1;"), "passed"),
        // One of these bytes is the poison, whichever that is.
        ("every-byte", check("u8", "sum(after.y) - 32640", "y[i] = i;"), "passed"),
    ]);
    assert!(message(&ran, "floats").contains("a check reads y[7], which was not written"));
}

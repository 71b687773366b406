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
fn more_than_a_few_elements_that_could_be_anything_are_vacuous() {
    let poles = |count: usize| {
        let expect = format!("|j| if j < {count} {{ 1e-7 / (x[j] * 1.1 - x[j] * 1.1000001) }} else {{ x[j] / 3 }}");
        let kernel = Kernel::new(1000).input("x", "f32", &[1000], "uniform(1, 2)").output("f32", &[1000], &expect);
        kernel.gives(&format!("i < {count} ? -0.5f : x[i] / 3"))
    };
    let ran = verdicts(&[("few", poles(20), "passed"), ("many", poles(200), "vacuous")]);
    assert!(message(&ran, "many").contains("would pass in 20% of the elements"), "{}", message(&ran, "many"));
}

#[test]
fn a_norm_that_passes_no_change_is_vacuous() {
    let update = |rate: &str, body: &str| {
        let kernel = Kernel::new(500).input("g", "f32", &[500], "normal(0, 1)");
        let kernel = kernel.array("y", "f32", &[500], &format!("init = 'normal(0, 1)', expect = 'y - {rate} * g'"));
        kernel.tolerance("{ norm = 1e-3 }").body(body)
    };
    verdicts(&[
        ("idle", update("1e-4", ""), "vacuous"),
        ("large-step", update("0.1", "y[i] -= 0.1f * g[i];"), "passed"),
        ("large-step-idle", update("0.1", ""), "mismatch"),
    ]);
}

#[test]
fn poison_outlasts_a_running_maximum_or_minimum() {
    let running = |rows: usize, name: &str, start: &str| {
        let kernel = Kernel::new(rows).input("x", "f32", &[rows, 9], "normal(0, 1)");
        let kernel = kernel.output("f32", &[rows], &format!("{name}(x, axis = 1)"));
        kernel.body(&format!("{start} for (int j = 0; j < 9; j++) y[i] = f{name}(y[i], x[9 * i + j]);"))
    };
    for rows in [1, 8] {
        verdicts(&[
            ("starts", running(rows, "max", "y[i] = -INFINITY;"), "passed"),
            ("max", running(rows, "max", ""), "unwritten"),
            ("min", running(rows, "min", ""), "unwritten"),
        ]);
    }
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
    verdicts(&[("right", layers("1"), "passed"), ("wrong", layers("1.0001f"), "mismatch")]);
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
        ("nan", check("f32", "count(abs(after.y) > 1000)", "y[i] = i == 7 ? NAN : i;"), "mismatch"),
        ("tested-nan", check("f32", "count(!isnan(after.y) && after.y > 1000)", "y[i] = i == 7 ? NAN : i;"), "passed"),
        // One of these bytes is the poison, whichever that is.
        ("every-byte", check("u8", "sum(after.y) - 32640", "y[i] = i;"), "passed"),
    ]);
    assert!(message(&ran, "floats").contains("a check reads y[7], which was not written"));
}

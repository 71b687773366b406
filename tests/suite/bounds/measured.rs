//! Formulas that are too long or too deep for the derived bound, and what a pass reports.

use super::kernel::{Kernel, message, verdicts};
use crate::support::Ran;
use serde_json::Value;

fn report<'a>(ran: &'a Ran, spec: &str) -> &'a Value {
    &ran.tests().find(|test| test["spec"] == spec).unwrap()["reports"][0]
}

#[test]
fn a_sum_of_any_length_fails_when_it_is_a_ten_thousandth_too_high() {
    for n in [1000, 100_000, 300_000, 3_000_000] {
        let mean = |data| Kernel::new(1).input("x", "f32", &[n], data).output("f32", &[1], "mean(x * x)");
        let total = |kind: &str, gain: &str| {
            format!(
                "{kind} total = 0; for (int j = 0; j < {n}; j++) total += x[j] * x[j]; y[0] = {gain} * total / {n};"
            )
        };
        let serial = if n < 1_000_000 { "passed" } else { "mismatch" };
        verdicts(&[
            ("right", mean("normal(0, 1)").body(&total("double", "1")), "passed"),
            ("serial", mean("normal(0, 1)").body(&total("float", "1")), serial),
            ("high", mean("uniform(1, 2)").body(&total("double", "1.0001")), "mismatch"),
        ]);
    }
}

#[test]
fn a_long_iteration_is_held_to_how_far_it_really_moves() {
    let newton = |scalar, steps: usize, factor: &str| {
        let expect = (0..steps).fold("x * 0 + 1".to_owned(), |guess, _| format!("step({guess})"));
        let kernel = Kernel::new(300).input("x", scalar, &[300], "uniform(0.5, 2)").output(scalar, &[300], &expect);
        kernel.tables("[let]\nstep = '|g| g - (g * g - x) / (2 * g)'").body(&format!(
            "float g = 1; for (int s = 0; s < {steps}; s++) g -= (g * g - GET(x, i)) / (2 * g); SET(y, i, {factor} * g);"
        ))
    };
    let ran = verdicts(&[
        ("short", newton("f32", 3, "1"), "passed"),
        ("long", newton("f32", 19, "1"), "passed"),
        ("long-high", newton("f32", 19, "1.0001f"), "mismatch"),
        ("half-high", newton("f16", 19, "1.002f"), "mismatch"),
        ("narrow", newton("bf16", 19, "1"), "passed"),
        ("narrow-high", newton("bf16", 19, "1.01f"), "mismatch"),
    ]);
    assert_eq!(["short", "long"].map(|spec| &report(&ran, spec)["bound"]), ["derived", "measured"]);
}

#[test]
fn a_pass_says_what_it_was_worth() {
    let of_x =
        |scalar, expect| Kernel::new(500).input("x", scalar, &[500], "uniform(1, 2)").output(scalar, &[500], expect);
    let masked = Kernel::new(500).input("x", "f32", &[500], "1").array(
        "y",
        "f32",
        &[500],
        "expect = 'x', written = '|i| i < 7'",
    );
    let ran = verdicts(&[
        ("sharp", of_x("f32", "x / 3").gives("x[i] / 3"), "passed"),
        ("cancels", of_x("f32", "(x + 200000) - 200000").gives("(x[i] + 200000) - 200000"), "passed"),
        ("stores", of_x("bf16", "x * x / 3").gives("GET(x, i) * GET(x, i) / 3"), "passed"),
        ("rounds", of_x("bf16", "x * x / 3").gives("bf16(GET(x, i) * GET(x, i)) / 3"), "passed"),
        ("masked", masked.body("if (i < 7) y[i] = x[i];"), "passed"),
    ]);
    let sharp = report(&ran, "sharp");
    assert_eq!([&sharp["checked"], &sharp["too_wide"], &report(&ran, "masked")["checked"]], [500, 0, 7]);
    assert!((1e-7..1e-6).contains(&sharp["allowed"].as_f64().unwrap()) && sharp["evaluator"] == "host", "{sharp}");
    assert_eq!(["sharp", "cancels"].map(|spec| &report(&ran, spec)["blunt"]), [false, true]);
    assert_eq!(["stores", "rounds"].map(|spec| &report(&ran, spec)["suits_f32"]), [true, false]);
    ran.says("less sharp than usual").says("cancels (y): could be 0.");
}

#[test]
fn another_algorithm_can_ask_for_the_measured_bound() {
    let kernel = Kernel::new(500).input("x", "f32", &[500], "uniform(0.2, 1)").output("f32", &[500], "expm1(x)");
    let (rough, measured) = ("(exp(x[i]) + 7) - 8", kernel.tolerance("{ bound = 'measured' }"));
    let copy = Kernel::new(500).input("x", "f32", &[500], "uniform(1, 2)").output("f32", &[500], "x");
    verdicts(&[
        ("derived", kernel.gives(rough), "mismatch"),
        ("measured", measured.gives(rough), "passed"),
        ("measured-high", measured.gives("1.0001f * expm1(x[i])"), "mismatch"),
        ("a-copy-is-exact", copy.tolerance("{ bound = 'measured' }").gives("x[i] * 1.0000002f"), "mismatch"),
    ]);
}

#[test]
fn narrow_parts_pass_and_a_declared_precision_keeps_its_edge() {
    let product = Kernel::new(256).input("a", "f16", &[16, 1024], "normal(0, 1)");
    let product = product.input("b", "f16", &[1024, 16], "normal(0, 1)").output("f16", &[16, 16], "matmul(a, b)");
    let in_parts = |length: usize, terms: usize, gain: &str| {
        format!(
            "float total = 0, part = 0;
            for (int p = 0; p < {terms}; p++) {{
                part += GET(a, i / 16 * 1024 + p) * GET(b, p * 16 + i % 16);
                if (p % {length} == {length} - 1 || p == {terms} - 1) total += f16(part), part = 0;
            }}
            SET(y, i, {gain} * total);"
        )
    };
    let declared = product.tolerance("{ precision = 'f16' }");
    verdicts(&[
        ("split", product.body(&in_parts(256, 1024, "1")), "passed"),
        ("split-drops-term", product.body(&in_parts(256, 1023, "1")), "mismatch"),
        ("declared", declared.body(&in_parts(1, 1024, "1")), "passed"),
        ("declared-high", declared.body(&in_parts(1, 1024, "1.01f")), "mismatch"),
    ]);
}

#[test]
fn an_8_bit_result_is_the_nearest_value_whatever_the_inputs_are_stored_in() {
    let spec = |value: &str| {
        format!(
            "[arrays]
            x = {{ type = 'f8e4m3', shape = [4096], init = 'normal(0, 4)' }}
            y = {{ type = 'f8e4m3', shape = [4096], expect = '0.83 * x' }}
            [kernel]
            source = '''KERNEL void run(GLOBAL_MEM const uchar *x, GLOBAL_MEM uchar *y) {{
                int i = get_global_id(0); float v = 0.83f * vload_f8e4m3(i, x); vstore_f8e4m3({value}, i, y); }}'''
            [[launch]]
            call = 'run(x, y)'
            global = [4096]"
        )
    };
    let ran = verdicts(&[("right", spec("v"), "passed"), ("high", spec("1.03f * v"), "mismatch")]);
    assert!(message(&ran, "high").contains(" in f8e4m3), actual"), "{}", message(&ran, "high"));
}

#[test]
fn a_sorted_value_is_still_equal_to_itself() {
    let kept = "|j| if exp(x)[j] >= sort(exp(x))[97] { exp(x[j]) } else { 0.0 }";
    let kernel = Kernel::new(100).input("x", "f32", &[100], "uniform(-1, 1)").output("f32", &[100], kept);
    let top = |count: usize| {
        kernel.body(&format!(
            "int above = 0; for (int j = 0; j < 100; j++) above += x[j] > x[i]; y[i] = above < {count} ? exp(x[i]) : 0;"
        ))
    };
    verdicts(&[("three", top(3), "passed"), ("two", top(2), "mismatch")]);
}

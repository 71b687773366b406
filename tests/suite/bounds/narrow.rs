//! Kernels on 16-bit arrays: what the default allows, what must be declared, and errors that lean one way.

use super::kernel::{Kernel, message, verdicts, verdicts_in};
use crate::support::{HOST, Project, RUSTICL, has_platform, seeds, shipped};

const N: usize = 2048;

fn of_x(scalar: &str, expect: &str) -> Kernel {
    Kernel::new(N).input("x", scalar, &[N], "normal(0, 2)").output(scalar, &[N], expect)
}

fn product(input: &str, output: &str, depth: usize, data: &str) -> Kernel {
    let kernel = Kernel::new(256).input("a", input, &[16, depth], data).input("b", input, &[depth, 16], data);
    kernel.output(output, &[16, 16], "matmul(a, b)")
}

/// `step` makes the next `total` from the factors `l` and `r`.
fn dot(depth: usize, terms: usize, step: &str) -> String {
    format!(
        "float total = 0;
        for (int p = 0; p < {terms}; p++) {{
            float l = GET(a, i / 16 * {depth} + p), r = GET(b, p * 16 + i % 16);
            total = {step};
        }}
        SET(y, i, total);"
    )
}

#[test]
fn the_kernels_of_a_language_model_pass_in_every_style_and_fail_with_a_bug() {
    let specs = shipped("benches/verdicts/specs").display().to_string();
    for seed in seeds(1).map(|seed| seed.to_string()) {
        let run = |flags: &[&str]| {
            Project::new().run(&[HOST, &["--specs", &specs, "--seed", &seed, "--skip", "pair-loss"], flags].concat())
        };
        assert!(run(&["--axis", "bug=0"]).exits(0).tests().count() > 150);
        // A result that is 1% high, and the second of each kernel's own bugs.
        let wrong = run(&["--axis", "bug=1,5", "--axis", "style=0", "--axis", "T=bf16"]);
        let missed: Vec<_> =
            wrong.tests().filter(|test| test["cause"] != "mismatch").map(|test| &test["name"]).collect();
        assert!(missed.is_empty() && wrong.tests().count() > 30, "{missed:?}");
        // Rounding RoPE's constants changes each element a lot, and only the mean of many shows that no bias comes of it.
        let truncating = run(&["rope", "--axis", "bug=3", "--axis", "T=f16,bf16"]);
        assert_eq!(truncating.verdict("rope"), "mismatch", "{}", truncating.text());
    }
}

#[test]
fn a_rounded_intermediate_is_right_even_where_a_later_step_cancels() {
    let affine = |scalar| {
        let kernel = Kernel::new(N).input("x", scalar, &[N], "normal(0, 1)").input("w", scalar, &[N], "uniform(1, 2)");
        kernel.input("b", scalar, &[N], "-x * w * uniform(0.5, 1.5)").output(scalar, &[N], "x * w + b")
    };
    let strict = affine("bf16").tolerance("{ precision = 'f32' }");
    verdicts(&[
        ("rounds", affine("bf16").gives("bf16(GET(x, i) * GET(w, i)) + GET(b, i)"), "passed"),
        ("rounds-to-fewer-digits", affine("f16").gives("bf16(GET(x, i) * GET(w, i)) + GET(b, i)"), "mismatch"),
        ("wide-storage", affine("f32").gives("f16(GET(x, i) * GET(w, i)) + GET(b, i)"), "mismatch"),
        ("declared-wide", strict.gives("bf16(GET(x, i) * GET(w, i)) + GET(b, i)"), "mismatch"),
        ("declared-wide-right", strict.gives("GET(x, i) * GET(w, i) + GET(b, i)"), "passed"),
    ]);
}

#[test]
fn narrow_totals_and_tf32_must_be_declared_and_the_failure_says_how() {
    let (half, single) = (product("f16", "f16", 2048, "normal(0, 1)"), product("f32", "f32", 1024, "normal(0, 1)"));
    let (in_half, in_tf32) = (dot(2048, 2048, "f16(total + f16(l * r))"), dot(1024, 1024, "total + tf32(l) * tf32(r)"));
    let (declared_half, declared_tf32) =
        (half.tolerance("{ precision = 'f16' }"), single.tolerance("{ precision = 'tf32' }"));
    let one_sign = product("f32", "f32", 1024, "uniform(0, 1)").tolerance("{ precision = 'tf32' }");
    let ran = verdicts(&[
        ("half", half.body(&in_half), "mismatch"),
        ("half-declared", declared_half.body(&in_half), "passed"),
        ("half-drops-tile", declared_half.body(&dot(2048, 2016, "f16(total + f16(l * r))")), "mismatch"),
        ("tf32", single.body(&in_tf32), "mismatch"),
        ("tf32-declared", declared_tf32.body(&in_tf32), "passed"),
        ("tf32-of-one-sign", one_sign.body(&in_tf32), "passed"),
        ("tf32-drops-term", declared_tf32.body(&dot(1024, 1023, "total + tf32(l) * tf32(r)")), "mismatch"),
        ("short-constant", of_x("f32", "x * pi").gives("GET(x, i) * 3.14159f"), "mismatch"),
        ("drops-tile", half.body(&dot(2048, 2016, "total + l * r")), "mismatch"),
    ]);
    assert!(message(&ran, "half").contains("`tolerance = { precision = \"f16\" }`. That accepts"));
    assert!(!message(&ran, "tf32").contains("It passes"), "a processor has no tf32");
    if has_platform("rusticl") {
        let cases = [("tf32", single.body(&in_tf32), "mismatch")];
        let on_gpu = verdicts_in(&Project::new().with_env(RUSTICL), &["--platform-include", "rusticl"], &cases);
        assert!(message(&on_gpu, "tf32").contains("`tolerance = { precision = \"tf32\" }`. That accepts"));
    }
    assert!(message(&ran, "short-constant").contains("`tolerance = { scale = 8 }`. That accepts"));
    assert!(!message(&ran, "short-constant").contains("precision"));
    assert!(!message(&ran, "drops-tile").contains("It passes"));
}

/// Rusticl's device stands in for a GPU, and the kernel truncates as tensor cores do.
#[test]
fn totals_of_narrow_products_may_be_truncated_only_on_a_gpu() {
    let truncating = |terms| dot(16384, terms, "p % 4 == 3 ? cut(total + l * r, 1) : total + l * r");
    let (narrow, wide) = (product("f16", "f32", 16384, "uniform(0, 1)"), product("f32", "f32", 16384, "uniform(0, 1)"));
    verdicts(&[("processor", narrow.body(&truncating(16384)), "mismatch")]);
    if has_platform("rusticl") {
        let cases = [
            ("gpu", narrow.body(&truncating(16384)), "passed"),
            ("drops-tile", narrow.body(&truncating(16368)), "mismatch"),
            ("wide", wide.body(&truncating(16384)), "mismatch"),
        ];
        verdicts_in(&Project::new().with_env(RUSTICL), &["--platform-include", "rusticl"], &cases);
    }
}

#[test]
fn errors_that_lean_one_way_fail_unless_a_rounded_constant_explains_them() {
    let square = of_x("bf16", "x * x + x / 3");
    let value = "(GET(x, i) * GET(x, i) + GET(x, i) / 3)";
    let one_row = Kernel::new(1).input("x", "bf16", &[N], "normal(0, 1)").output("bf16", &[N], "x / sum(abs(x))");
    let normalise = |scale: &str| {
        format!(
            "float total = 0;
            for (int j = 0; j < {N}; j++) total += fabs(GET(x, j));
            for (int j = 0; j < {N}; j++) SET(y, j, GET(x, j) * {scale});"
        )
    };
    let same = Kernel::new(N).input("x", "bf16", &[N], "1.1").output("bf16", &[N], "x * x * x * x");
    let ran = verdicts(&[
        ("right", square.gives(value), "passed"),
        ("truncates", square.gives(&format!("cut({value}, 16)")), "mismatch"),
        ("half-a-percent-high", square.gives(&format!("1.005f * {value}")), "mismatch"),
        ("rounds-down", of_x("bf16", "sinh(x)").gives("sinh(GET(x, i)) - fabs(sinh(GET(x, i))) / 300"), "mismatch"),
        // 1.0038 is nearly half an ulp from the nearest value of bf16.
        ("narrow-constant", of_x("bf16", "1.0038 * exp(x)").gives("bf16(1.0038f) * exp(GET(x, i))"), "passed"),
        ("one-shared-value", one_row.body(&normalise("bf16(1 / bf16(total))")), "passed"),
        ("one-shared-value-wrong", one_row.body(&normalise("1.012f / total")), "mismatch"),
        ("equal-answers", same.gives("bf16(GET(x, i) * GET(x, i)) * bf16(GET(x, i) * GET(x, i))"), "passed"),
    ]);
    assert!(message(&ran, "truncates").contains("cut toward zero"));
    assert!(message(&ran, "half-a-percent-high").contains("too large in magnitude"));
    assert!(message(&ran, "rounds-down").contains("too low"));
}

#[test]
fn fast_math_is_counted_in_ulp_of_f32() {
    let tanh = of_x("f16", "tanh(x)").fast_math();
    let single = |expect| of_x("f32", expect).fast_math();
    verdicts(&[
        ("right", tanh.gives("tanh(GET(x, i)) * 1.0005f"), "passed"),
        ("wrong", tanh.gives("tanh(GET(x, i)) * 1.01f"), "mismatch"),
        ("wrong-declared", tanh.tolerance("{ precision = 'f16' }").gives("tanh(GET(x, i)) * 1.02f"), "mismatch"),
        // These are the formulas that OpenCL lets a device derive the functions by.
        ("asinh", single("asinh(20 * x)").gives("log(20 * x[i] + sqrt(400 * x[i] * x[i] + 1))"), "passed"),
        ("log1p", single("log1p(x * x / 1024)").gives("log(x[i] * x[i] / 1024 + 1)"), "passed"),
        ("expm1", single("expm1(x / 1024)").gives("exp(x[i] / 1024) - 1"), "passed"),
        ("exp10", single("exp10(x)").gives("exp10(x[i]) * 1.0009f"), "passed"),
        ("asin", single("asin(x / 16)").gives("asin(x[i] / 16) * 1.0009f"), "mismatch"),
        ("exp2", single("exp2(x + 100)").gives("exp2(x[i] + 100) * (1 + 180 * FLT_EPSILON)"), "passed"),
        ("strict-expm1", of_x("f32", "expm1(x / 1024)").gives("exp(x[i] / 1024) - 1"), "mismatch"),
    ]);
}

#[test]
fn an_exact_operation_adds_no_error() {
    let convert = |expect| Kernel::new(8).input("x", "f32", &[8], "|i| 1 + i / 512.0").output("bf16", &[8], expect);
    let half_up = "cut(as_float(as_uint(x[i]) + 0x8000), 16)";
    let ties = |expect| Kernel::new(64).input("x", "f32", &[64], "|i| (i - 32) / 8.0").output("i8", &[64], expect);
    let to_tf32 = Kernel::new(64).input("x", "f32", &[64], "|i| 1 + i / 8192.0").output("f32", &[64], "x as tf32");
    verdicts(&[
        ("cast", convert("x as bf16").gives("x[i]"), "passed"),
        ("cast-truncates", convert("x as bf16").gives("cut(x[i], 16)"), "mismatch"),
        ("cast-ties-up", convert("x as bf16").gives(half_up), "mismatch"),
        ("store-ties-up", convert("x").gives(half_up), "mismatch"),
        ("ties", ties("rint(x * 4)").gives("rint(x[i] * 4)"), "passed"),
        ("ties-away", ties("rint(x * 4)").gives("round(x[i] * 4)"), "mismatch"),
        ("quotient-ties-away", ties("rint(x / 0.25)").gives("round(x[i] * 4)"), "mismatch"),
        ("sum-ties-down", ties("floor(x + 0.5)").gives("ceil(x[i] - 0.5f)"), "mismatch"),
        ("tf32-ties-to-even", to_tf32.gives("f16(x[i])"), "passed"),
        ("tf32-ties-away", to_tf32.gives("cut(as_float(as_uint(x[i]) + 0x1000), 13)"), "passed"),
        ("tf32-truncates", to_tf32.gives("tf32(x[i])"), "mismatch"),
    ]);
}

#[test]
fn a_factor_that_is_scaled_by_a_power_of_two_is_not_taken_to_be_rounded() {
    let scaled = |scale: &str, error: &str| {
        let inputs = Kernel::new(256).input("a", "bf16", &[16, 64], "normal(0, 1)").input(
            "b",
            "bf16",
            &[64, 16],
            "normal(0, 1)",
        );
        let step = format!("total + l * {scale}f * (1 + {error}) * r");
        inputs.output("f32", &[16, 16], &format!("matmul(a * {scale}, b)")).body(&dot(64, 64, &step))
    };
    verdicts(&[
        ("exact", scaled("0.125", "0"), "passed"),
        ("perturbed", scaled("0.125", "(p % 2 - 0.5f) / 256"), "mismatch"),
        ("as-if-rounded", scaled("0.126", "(p % 2 - 0.5f) / 256"), "passed"),
    ]);
}

#[test]
fn a_failure_prints_the_whole_allowance() {
    let one = Kernel::new(1).input("x", "bf16", &[1], "3").output("bf16", &[1], "1 / x");
    // The answer is 170.67 steps of 2^-9, and its bound reaches 1.33 further, which rounds to 172.
    let ran =
        verdicts(&[("last", one.gives("172 / 512.0f"), "passed"), ("next", one.gives("173 / 512.0f"), "mismatch")]);
    assert!(message(&ran, "next").contains("error 4.56e-3, allowed error 2.60e-3"), "{}", message(&ran, "next"));
}

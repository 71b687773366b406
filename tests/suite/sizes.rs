//! Real sizes: blocked products on the host, the device's evaluator and its audit, and long chains of lets.

use crate::bounds::only_planted_errors_fail;
use crate::existing::changed;
use crate::support::{BINARY, HOST, POCL_EVALUATING, Project, Ran, elementwise, evaluators, has_platform, has_program};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const PRODUCT: &str = include_str!("sizes/product.toml");
const ATTENTION: &str = include_str!("sizes/attention.toml");
const CLOSURE: &str = "map(0..3, |h| map(0..150, |i| map(0..90, |j| sum(0..70, |k| a[h, i, k] * b[h, k, j]))))";

fn on_device(project: &Project) -> Ran {
    project.run(&[POCL_EVALUATING, &["--verbose"]].concat())
}

/// One wrong element must be the whole of each failure, and the device must have passed the other tests by itself.
#[track_caller]
fn only_one_element_fails(ran: &Ran, is_on_device: bool) {
    only_planted_errors_fail(ran, |_| String::new());
    let messages: Vec<_> = ran.tests().filter_map(|test| test["message"].as_str()).collect();
    assert!(messages.iter().all(|message| message.contains("is wrong in 1 of")), "{}", ran.text());
    // All of a small array is measured where its derived bound is loose, and the host does that.
    let is_derived =
        |test: &&serde_json::Value| test["status"] == "passed" && test["reports"][0]["bound"] != "measured";
    let passed = if is_on_device { ran.tests().filter(is_derived).count() } else { 0 };
    assert!(passed > 0 || !is_on_device, "{}", ran.text());
    assert_eq!(ran.text().matches("the device judged the arrays").count(), passed, "{}", ran.text());
}

#[test]
fn one_wrong_element_is_found_in_a_product_a_convolution_and_attention() {
    let project = Project::new();
    project.spec("matmul", PRODUCT.replace("FORM", "matmul(a, b)")).spec("closure", PRODUCT.replace("FORM", CLOSURE));
    project.spec("convolution", include_str!("sizes/convolution.toml")).spec("attention", ATTENTION);
    for flags in evaluators() {
        only_one_element_fails(&project.run(&[flags, &["--verbose"]].concat()), flags == POCL_EVALUATING);
    }
}

#[test]
fn the_device_checks_a_product_of_views_and_4_bit_weights() {
    let (project, quantised) = (Project::new(), include_str!("sizes/quantised.toml"));
    if has_platform("Portable") {
        only_one_element_fails(&on_device(project.spec("quantised", quantised)), true);
        let one = changed(&changed(quantised, "[false, true]", "[false]"), r#"["u4", "i4", "f4e2m1"]"#, r#"["u4"]"#);
        let specs = [
            ("gap", changed(&one, "= total;", "= total; y[90] = 0;"), "out-of-bounds", "y[90]"),
            ("skips", changed(&one, "y[i * 96", "if (i != 3 || j != 5) y[i * 96"), "unwritten", "y[3][5]"),
        ];
        crate::existing::judge(&Project::new(), &[POCL_EVALUATING], &specs);
    }
}

#[test]
fn the_device_checks_attention_whose_heads_are_interleaved() {
    let spec = ATTENTION.replace("16], ", "16], strides = [16, 32, 1], ").replace("(first + i) * 16", "AT(i)");
    let spec = changed(
        &spec.replace("(first + j) * 16", "AT(j)"),
        "KERNEL",
        "#define AT(at) (at * 32 + !!first * 16)\nKERNEL",
    );
    let spec = changed(&spec, "v)\" }", "v)\", tolerance = { abs = 1e-5 } }");
    if has_platform("Portable") {
        only_one_element_fails(&on_device(Project::new().spec("attention", spec)), true);
    }
}

#[test]
fn a_product_of_integers_is_exact_at_every_size_of_its_totals() {
    let (project, integers) = (Project::new(), include_str!("sizes/integers.toml"));
    // Totals of 16-bit numbers are past what `f32` holds, and those of 28 bits past `f64`.
    project.spec("exact", integers);
    let only_scaled = changed(integers, r#"[["i8", 7], ["i16", 15], ["i32", 28]]"#, r#"[["i8", 7]]"#);
    let scaled = changed(&changed(&only_scaled, r#"OUT = "i64""#, r#"OUT = "f32""#), "b - 3)", "b - 3) * 1.0");
    evaluators().into_iter().for_each(|flags| only_one_element_fails(&project.run(flags), false));
    if has_platform("Portable") {
        only_one_element_fails(&on_device(Project::new().spec("scaled", scaled)), true);
    }
}

#[test]
fn an_answer_whose_tables_exceed_the_working_set_is_checked_in_parts() {
    if has_platform("Portable") {
        // PoCL's largest buffer is then 256 MiB, and the scores with their bounds take 313.
        let project = Project::new().with_env([("POCL_MEMORY_LIMIT", "1")]);
        let large = changed(ATTENTION, "[200]", "[3200]");
        // Here the tables have a leading axis that the answer lacks.
        let batched =
            changed(&changed(&large, "matmul(q,", "matmul(reshape(q, [1, 2, length, 16]),"), "v)\"", "v)[0]\"");
        only_one_element_fails(&on_device(project.spec("attention", large).spec("batched", batched)), true);
    }
}

#[test]
fn a_branch_still_guards_the_indices_of_a_large_sum() {
    let guarded = "map(0..3, |h| map(0..150, |i| map(0..90, |j| if h < 2 { \
                   sum(0..70, |k| a[h + 1, i, k] * b[h + 1, k, j]) } else { sum(0..70, |k| a[0, i, k] * b[0, k, j]) })))";
    let spec = changed(&PRODUCT.replace("FORM", guarded), "STORE(total, (batch *", "STORE(total, ((batch + 2) % 3 *");
    let project = Project::new();
    project.spec("guarded", spec);
    evaluators().into_iter().for_each(|flags| only_planted_errors_fail(&project.run(flags), |_| String::new()));
}

#[test]
fn cases_share_their_inputs_and_products_only_where_those_are_equal() {
    let scaled =
        changed(&PRODUCT.replace("FORM", "matmul(a, b)"), "T = [\"f32\", \"f16\"]", "T = [\"f32\"]\nspread = [1, 2]");
    let project = Project::new();
    project.spec("product", changed(&scaled, "normal(0, 1)", "normal(0, spread)"));
    let ran = project.run(&[HOST, &["--verbose", "--test-threads", "1"]].concat());
    only_one_element_fails(&ran, false);
    // `b` is the same in all four cases. `a` and the product are the same in two pairs.
    let shared = ["an array", "a table"].map(|what| ran.text().matches(&format!("{what} is the last test's")).count());
    assert_eq!(shared, [5, 2], "{}", ran.text());
}

#[test]
fn the_audit_catches_an_evaluator_that_shares_the_kernels_mistake() {
    if has_platform("Portable") {
        let project = Project::new().with_env([("POCL_EXTRA_BUILD_FLAGS", "-D_cl_sin=_cl_tanh")]);
        project.spec("wave", elementwise("sin(x)", "if (i < n) y[i] = sin(x[i]);"));
        let cache = project.path("cache");
        let flags = [POCL_EVALUATING, &["--cache-dir", cache.to_str().unwrap()]].concat();
        project.run(&flags).exits(101).says("two evaluations of the answer disagree").says("--reference host");
    }
}

#[test]
fn the_device_names_each_kind_of_fault() {
    if !has_platform("Portable") {
        return;
    }
    let in_place = |body| changed(&elementwise("2 * y", body), "expect =", "init = \"normal(0, 1)\", expect =");
    let specs = [
        ("skips", elementwise("x", "if (i < n && i != 777) y[i] = x[i];"), "unwritten", "y[777]"),
        ("idle", elementwise("x", ""), "unwritten", "about 100% of its elements"),
        ("half", elementwise("x", "if (i < n) y[i] = x[i] + i % 2;"), "mismatch", "about 50% of its elements"),
        ("overruns", elementwise("x", "if (i <= n) y[i] = x[i];"), "out-of-bounds", "`y`"),
        ("spoils", elementwise("x", "if (i < n) y[i] = x[i]; if (i == 900) x[i] = 0;"), "input-modified", "x[900]"),
        ("doubles", in_place("if (i < n) y[i] *= 2;"), "passed", ""),
        ("misses", in_place("if (i < n && i != 5) y[i] *= 2;"), "mismatch", "y[5]"),
        ("cancels", elementwise("(x + 1e9) - 1e9", "if (i < n) y[i] = 0;"), "vacuous", ""),
        (
            "outside",
            elementwise("map(0..n, |i| x[i + (i == 600) as i32 * n])", "if (i < n) y[i] = x[i];"),
            "spec",
            "1600",
        ),
    ];
    crate::existing::judge(&Project::new(), &[POCL_EVALUATING], &specs);
}

#[test]
fn two_hundred_steps_of_a_stencil_are_each_computed_once() {
    let step = |at: usize| format!("s{0} = \"0.5 * s{at} + 0.25 * (roll(s{at}, 1) + roll(s{at}, -1))\"\n", at + 1);
    let body = "if (i) return; float a[1000], b[1000]; for (int j = 0; j < n; j++) a[j] = x[j];
        for (int step = 0; step < STEPS; step++) {
            for (int j = 0; j < n; j++) b[j] = 0.5f * a[j] + 0.25f * (a[(j + 1) % n] + a[(j + n - 1) % n]);
            for (int j = 0; j < n; j++) y[j] = a[j] = b[j];
        }";
    let project = Project::new();
    for (name, steps) in [("right", "200"), ("short", "199")] {
        let lets: String = (0..200).map(step).collect();
        project.spec(name, elementwise("s200", &body.replace("STEPS", steps)) + "[let]\ns0 = \"x\"\n" + &lets);
    }
    let ran = project.run(HOST);
    assert_eq!([ran.verdict("right"), ran.verdict("short")], ["passed", "mismatch"], "{}", ran.text());
}

/// Its first test fails, and its second never ends.
fn failing_and_endless() -> Project {
    let project = Project::new();
    project.spec("a_wrong", elementwise("x", "if (i < n) y[i] = -x[i];"));
    project.spec("b_endless", elementwise("x", "while (*(GLOBAL_MEM volatile float *)x < 2) {}"));
    project
}

#[test]
fn an_interrupted_run_prints_the_details_of_its_failures() {
    let project = failing_and_endless();
    let mut command = project.command(BINARY);
    let mut child = command.arg("run").args(HOST).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("FAILED")));
    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code().is_none() && String::from_utf8_lossy(&output.stderr).contains("`y` is wrong in"));
}

#[test]
fn a_terminal_shows_a_failure_at_once_and_what_a_long_test_is_doing() {
    if has_program("script") {
        let project = failing_and_endless();
        let run = format!("stty cols 160 rows 40; '{BINARY}' run --api host --timeout 4s");
        let text = Ran::of(project.command("script").env("TERM", "xterm").args(["-qec", &run, "/dev/null"])).text();
        let before_libtest = text.split("running 2 tests").next().unwrap();
        assert!(
            before_libtest.contains("`y` is wrong in") && before_libtest.contains(": running the kernel"),
            "{text}"
        );
    }
}

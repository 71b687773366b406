//! `[bench] baseline`, and the table that shows benchmarks side by side.

use super::*;

fn with_baseline(baseline: &str) -> String {
    tunable(&["A"], "A = [10, 20]", "A", "") + &format!("[bench]\nbaseline = {baseline}")
}

/// It takes another kernel, and so has no use for the axes that it inherits.
fn slower(body: &str) -> String {
    let source = format!(
        "KERNEL void run(uint n, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {{ uint i = get_global_id(0); {body} }}"
    );
    format!("extends = 'copy'\n[kernel]\ndefines = []\nsource = '{source}'")
}

#[test]
fn a_speed_up_has_an_interval_and_reaches_the_reports() {
    let project = Project::new();
    project.spec("copy", with_baseline("{ spec = 'slow' }"));
    project.spec("slow", slower("volatile int spin = 0; while (spin < 20000) spin++; y[i] = x[i];"));
    for command in ["bench", "tune"] {
        let ran = recorded(&project, &[command], HOST).exits(0).says("speed-up").says(") over slow");
        let time = &ran.tests().find(|test| test["spec"] == "copy" && test["time"].is_object()).unwrap()["time"];
        let figure = |key: &str| time["baseline"][key].as_f64().unwrap();
        assert!(1.0 < figure("low") && figure("low") <= figure("speedup") && figure("speedup") <= figure("high"));
        assert!(figure("median_ns") > time["median_ns"].as_f64().unwrap());
        assert!(ran.tests().all(|test| test["spec"] == "copy" || test["time"]["baseline"].is_null()));
        assert_eq!(winners(&ran).len(), usize::from(command == "tune"));
        project.devmatrix(&["report", "results.jsonl"]).exits(0).says(") over slow`");
    }
}

#[test]
fn a_baseline_that_is_wrong_or_cannot_run_gives_no_speed_up() {
    let project = Project::new();
    project.spec("copy", with_baseline("{ spec = '_other' }"));
    let elsewhere = slower("y[i] = x[i];") + "\n[requires]\ninclude = ['gpu']";
    for (other, words) in [(slower("y[i] = 0;"), "`_other` fails: `y` is wrong"), (elsewhere, "`_other` is ignored")] {
        let ran = recorded(project.spec("_other", other), &["bench"], HOST).exits(0).says(words);
        assert!(ran.tests().all(|test| test["time"].is_object() && test["time"]["baseline"].is_null()));
    }
}

#[test]
fn a_pytorch_baseline_is_checked_and_timed() {
    if !has_torch() {
        return;
    }
    let project = Project::new();
    project.write("specs/ops.py", "def copy(x, n):\n    return x[:n].clone()\n");
    project.spec("right", with_baseline("{ torch = 'F.relu(x) - torch.relu(-x)' }"));
    project.spec("own", with_baseline("{ torch = 'copy(x, n)', file = 'ops.py' }"));
    project.spec("wrong", with_baseline("{ torch = '2 * x' }"));
    let ran = recorded(&project, &["bench"], HOST).exits(0).says(") over PyTorch").says("`PyTorch` fails");
    for test in ran.tests() {
        assert_eq!(test["time"]["baseline"]["speedup"].is_number(), test["spec"] != "wrong", "{}", ran.text());
    }
}

#[test]
fn rows_that_differ_only_in_their_target_stand_together() {
    if !has_platform("Portable") {
        return;
    }
    let project = Project::new();
    project.spec("copy", elementwise("x", "if (i < n) y[i] = x[i];").replace("[1000]", "[64, 128]") + "[bench]");
    let table = recorded(&project, &["bench", "--platform-exclude", "rusticl"], &[]).exits(0);
    for text in [table.stdout, project.devmatrix(&["report", "results.jsonl"]).stdout] {
        let rows = text.lines().filter(|line| line.contains("::n=") && !line.starts_with("test "));
        let are_small: Vec<_> = rows.map(|row| row.contains("n=64")).collect();
        let first = are_small[0];
        assert_eq!(are_small, [first, first, !first, !first], "{text}");
        assert!(!text.contains("fastest"), "the host and OpenCL have different clocks:\n{text}");
    }
}

//! `[tune]`, the `tune` command and baselines. No test here asserts a time, only gross differences in work.

mod baselines;
mod saved;
mod search;
mod specs;

use crate::support::*;
use serde_json::{Value, json};

/// A spec whose kernel copies `x` to `y` after `rounds` steps of waiting, and then runs `ending`.
fn tunable(axes: &[&str], table: &str, rounds: &str, ending: &str) -> String {
    let body = format!("volatile int spin = 0; while (spin < ({rounds})) spin++; if (i < n) y[i] = x[i]; {ending}");
    let spec = elementwise("x", &body).replace("[1000]", "[64]");
    spec.replace("[kernel]", &format!("[kernel]\ndefines = {axes:?}")) + &format!("\n[tune]\n{table}\n")
}

/// Only `A = 2` with `B = 1` is quick.
fn two_axes(ending: &str) -> String {
    tunable(&["A", "B"], "A = [1, 2, 3]\nB = [0, 1]", "A == 2 && B == 1 ? 10 : 3000", ending)
}

/// Runs a command with its results read back.
fn recorded(project: &Project, command: &[&str], flags: &[&str]) -> Ran {
    let ran = project.devmatrix(&[command, flags, &["--results", "results.jsonl"]].concat());
    Ran { records: project.records("results.jsonl"), ..ran }
}

fn winners(ran: &Ran) -> Vec<&Value> {
    ran.records.iter().filter(|record| record["type"] == "tuned").collect()
}

/// Lists the tests that did not pass, each as its configuration and its cause or status.
fn others(ran: &Ran) -> Vec<String> {
    let describe = |test: &Value| {
        let word = test["cause"].as_str().or(test["status"].as_str()).unwrap();
        format!("{} {word}", test["name"].as_str().unwrap().rsplit("::").next().unwrap())
    };
    let mut others: Vec<_> = ran.tests().filter(|test| test["status"] != "passed").map(describe).collect();
    others.sort();
    others
}

fn configs(ran: &Ran) -> Value {
    ran.tests().map(|test| test["config"].clone()).collect()
}

#[test]
fn the_winner_is_ranked_saved_reported_and_used() {
    for flags in backends() {
        let project = Project::new();
        project.spec("copy", two_axes("")).spec("plain", elementwise("x", "") + "[bench]");
        project.write("tuned.json", r#"{"other": {"host:elsewhere": {"n=1": {"X": 1}}}}"#);
        let ran = recorded(&project, &["tune", "--save", "tuned.json"], flags).exits(0).says("6 timed, in");
        let ran = ran.says("1     A=2,B=1").says("as fast as the default");
        let [winner] = winners(&ran)[..] else { panic!("{}", ran.text()) };
        let (fastest, target) = (json!({"A": 2, "B": 1}), winner["target"].as_str().unwrap());
        assert_eq!(
            (&winner["spec"], &winner["case"], &winner["config"]),
            (&json!("copy"), &json!({"n": 64}), &fastest)
        );
        assert!(winner["time"]["median_ns"].is_number() && winner["over_default"].as_f64().unwrap() > 2.0);
        let saved: Value = serde_json::from_str(&project.read("tuned.json")).unwrap();
        assert_eq!(
            (&saved["copy"][target]["n=64"], &saved["other"]["host:elsewhere"]["n=1"]["X"]),
            (&fastest, &json!(1))
        );

        project.devmatrix(&["report", "results.jsonl", "--results", "merged.jsonl"]).exits(0);
        project.devmatrix(&["report", "merged.jsonl"]).exits(0).says("### Winners of tuning").says("| `A=2,B=1` |");
        assert_eq!(configs(&recorded(&project, &["run", "copy"], flags).exits(0)), json!([{"A": 1, "B": 0}]));
        for command in ["run", "bench"] {
            let ran = recorded(&project, &[command, "copy", "--tuned", "tuned.json"], flags).exits(0);
            assert_eq!(configs(&ran), json!([fastest]));
            assert_eq!(ran.tests().next().unwrap()["name"], format!("copy::{target}::n=64"));
        }
    }
}

#[test]
fn a_configuration_that_is_wrong_crashes_hangs_or_does_not_build_costs_only_itself() {
    let ending = "if (K == 1) y[i] = 0; if (K == 2) y[i + ((ulong)n << 33)] = 0; while (K == 3) spin++;
        \n#if K == 4\n#error not this one\n#endif\n";
    let project = Project::new();
    project.spec("copy", tunable(&["K"], "K = [1, 2, 3, 4, 5, 6]", "K == 5 ? 5000 : K == 6 ? 100 : 0", ending));
    let failures = ["K=1 mismatch", "K=2 crash", "K=3 timeout", "K=4 build"];
    let ran = recorded(&project, &["tune", "--timeout", "2s"], HOST).exits(101).says("2 timed, 4 failed");
    assert_eq!((others(&ran), &winners(&ran)[0]["config"]), (failures.map(String::from).to_vec(), &json!({"K": 6})));

    let repeat = ran.stdout.lines().find_map(|line| line.strip_prefix("repeat: ")).unwrap();
    Ran::of(project.command("sh").args(["-c", repeat])).exits(101).says("running 1 test\n").says("K=1 ... FAILED");
    project.devmatrix(&["report", "results.jsonl"]).exits(101);
}

#[test]
fn a_configuration_that_passes_only_on_data_that_it_has_seen_never_wins() {
    let spec = r#"
        tune.LAZY = [0, 1]
        arrays.x = { type = "f32", shape = [64], init = "uniform(-1, 1)" }
        arrays.y = { type = "f32", shape = [64], expect = "x" }
        launch = [{ call = "copy(x, y)" }]
        [kernel]
        language = "c"
        defines = ["LAZY"]
        source = '''
        void copy(const float *x, float *y) {
            static float kept[64];
            static int calls;
            if (!LAZY || !calls++) for (int i = 0; i < 64; i++) for (volatile int spin = 0; spin < 999; spin++) kept[i] = x[i];
            for (int i = 0; i < 64; i++) y[i] = kept[i];
        }'''"#;
    let project = Project::new();
    project.spec("copy", spec);
    let ran = recorded(&project, &["tune"], HOST).exits(101).says("1 timed, 1 failed");
    assert_eq!((others(&ran), &winners(&ran)[0]["config"]), (vec!["LAZY=1 mismatch".into()], &json!({"LAZY": 0})));
}

#[test]
fn a_configuration_that_does_not_fit_is_skipped_though_it_is_the_default() {
    let project = Project::new();
    project
        .spec("copy", tunable(&[], "GROUP = [1048576, 8, 16]", "0", "").replace("local = [64]", "local = ['GROUP']"));
    for flags in backends() {
        let ran = recorded(&project, &["tune"], flags).exits(0).says("2 timed, 1 skipped").says("work items");
        assert_eq!(others(&ran), ["GROUP=1048576 ignored"]);
        recorded(&project, &["tune", "--axis", "GROUP=1048576"], flags).exits(2).says("there is no winner");
    }
}

#[test]
fn a_resumed_search_keeps_what_was_tried_until_the_kernel_changes() {
    let project = Project::new();
    project.spec("copy", two_axes("if (A == 1 && B == 1) y[i] = 0;"));
    recorded(&project, &["tune", "--build-jobs", "1"], HOST).exits(101);
    // The run is cut off within its fourth configuration. A time that no kernel has shows which lines are kept.
    let mut records = project.records("results.jsonl");
    records[3]["screened_ns"] = json!(7e9);
    let kept: String = records[..4].iter().map(|record| format!("{record}\n")).collect();
    project.write("results.jsonl", kept + r#"{"type":"test","na"#);

    let ran = recorded(&project, &["tune", "--resume"], HOST).exits(101).says("5 timed, 1 failed").says("7.00 s");
    assert_eq!((&ran.records[..4], ran.tests().count()), (&records[..4], 7));
    assert_eq!(winners(&ran)[0]["config"], json!({"A": 2, "B": 1}));
    let report = project.devmatrix(&["report", "results.jsonl"]).exits(101);
    assert!(!report.text().contains("incomplete"), "{}", report.text());
    project.devmatrix(&["bench", "--api", "host", "--resume", "--results", "results.jsonl"]).exits(2).says("`tune`");

    project.spec("copy", two_axes(""));
    let ran = recorded(&project, &["tune", "--resume"], HOST).exits(0).says("6 timed, in");
    assert!(!ran.text().contains("7.00 s") && winners(&ran).len() == 1);
}

#[test]
fn the_configurations_of_an_autotuned_kernel_are_its_space() {
    if !has_torch() {
        return;
    }
    let spec = r#"
        arrays.x = { type = "f32", shape = [64], init = "uniform(-1, 1)" }
        arrays.y = { type = "f32", shape = [64], expect = "2 * x" }
        launch = [{ call = "y = twice(x)" }]
        bench = {}
        [kernel]
        language = "python"
        source = '''
import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": block}) for block in (2, 128, 64)], key=[])
@triton.jit
def kernel(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

def twice(x):
    y = torch.empty_like(x)
    kernel[lambda meta: (triton.cdiv(64, meta["BLOCK"]),)](x, y)
    return y
'''"#;
    let project = Project::new();
    project.spec("twice", spec);
    let ran = recorded(&project, &["tune", "--save", "tuned.json"], HOST).exits(101).says("2 timed, 1 failed");
    assert!(others(&ran)[0].starts_with("BLOCK=128,") && others(&ran)[0].ends_with("out-of-bounds"), "{}", ran.text());
    assert_eq!(winners(&ran)[0]["config"]["BLOCK"], 64);
    recorded(&project, &["run", "--every-config"], HOST).exits(101).says("in the configuration BLOCK=128,");
    project.write("tuned.json", project.read("tuned.json").replace("\"BLOCK\": 64", "\"BLOCK\": 128"));
    recorded(&project, &["run", "--tuned", "tuned.json"], HOST).exits(101).says("out-of-bounds");
    project.write("tuned.json", project.read("tuned.json").replace("\"BLOCK\": 128", "\"BLOCK\": 32"));
    recorded(&project, &["run", "--tuned", "tuned.json"], HOST).exits(101).says("tune it again");
}

#[test]
fn configurations_share_an_answer_that_a_command_gives() {
    let command = r#"expect = { command = ["sh", "-c", "echo run >> ../runs; cp $0/x.npy $1/y.npy"] }"#;
    let project = Project::new();
    let spec = two_axes("").replace("expect = \"x\"", command);
    project.spec("copy", spec + "[let]\narea = 'A * B'");
    recorded(&project, &["run", "--every-config", "--test-threads", "1"], HOST).exits(0);
    // The six configurations share one answer and its three reruns.
    assert_eq!(project.read("runs"), "run\n".repeat(4));
}

#[test]
fn the_device_checks_equal_results_once_and_still_finds_one_wrong_element() {
    if !has_platform("Portable") {
        return;
    }
    let ending = "if (K == 2 && i == 63) y[i] += 1; if (K == 3 && i == 0) y[n] = 0; if (K == 4) x[i] = 0;";
    let project = Project::new();
    project.spec("copy", tunable(&["K"], "K = [0, 1, 2, 4, 3]", "0", ending));
    let ran = recorded(&project, &["tune", "--reference", "device", "--verbose"], POCL).exits(101);
    assert_eq!(others(&ran), ["K=2 mismatch", "K=3 out-of-bounds", "K=4 input-modified"]);
    ran.says("`y` has the same bits as in a configuration that passed");
}

#[test]
fn on_a_gpu_too_much_shared_memory_is_skipped_and_a_stray_address_costs_only_itself() {
    let spec = r#"
        tune = { WORDS = [65536, 64, 128], GROUP = [64, 256] }
        arrays.x = { type = "f32", shape = [64], init = "uniform(-1, 1)" }
        arrays.y = { type = "f32", shape = [64], expect = "x" }
        launch = [{ call = "copy<WORDS>(x, y)", groups = [1], local = ["GROUP"] }]
        [kernel]
        language = "cuda"
        source = '''
        template <int WORDS> __global__ void __launch_bounds__(128) copy(const float *x, float *y) {
            __shared__ volatile float staged[WORDS];
            staged[threadIdx.x] = x[threadIdx.x];
            y[threadIdx.x + (WORDS == 64 ? 1ull << 40 : 0)] = staged[threadIdx.x];
        }'''"#;
    if crate::cuda::has_gpu() {
        let ran = recorded(Project::new().spec("copy", spec), &["tune", "--api", "cuda"], &[]).exits(101);
        let ran = ran.says("1 timed, 1 failed, 4 skipped").says("WORDS=64,GROUP=64: crash");
        assert_eq!(winners(&ran)[0]["config"], json!({"WORDS": 128, "GROUP": 64}));
    }
}

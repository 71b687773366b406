//! Shards, retries and several machines, as one run.

use super::*;
use crate::support::{HOST, Ran, elementwise};

const A: &[&str] = &["host:a"];

/// Merges the folder `in`, and gives the merged records too.
fn merge(project: &Project) -> Ran {
    let ran = project.devmatrix(&["report", "in", "--results", "merged.jsonl"]);
    Ran { records: project.records("merged.jsonl"), ..ran }
}

#[test]
fn real_shards_merge_into_the_whole_run() {
    let project = Project::new();
    project.spec("double", elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];").replace("[1000]", "[1, 2, 3, 4, 5]"));
    let run_shard = |index: u32| {
        let (shard, file) = (format!("{index}/3"), format!("in/{index}.jsonl"));
        project.devmatrix(&[HOST, &["--shard", &shard, "--results", &file]].concat()).exits(0);
    };
    run_shard(1);
    run_shard(3);
    merge(&project).exits(101).says("shard 2/3 is missing from the tests on host:");
    project.devmatrix(&["report", "merged.jsonl"]).exits(101).says("merged.jsonl is cut off");
    run_shard(2);
    let merged = merge(&project).exits(0);
    assert_eq!((merged.tests().count(), merged.records.len()), (5, 7));
    project.devmatrix(&["report", "merged.jsonl"]).exits(0).says("Passed: 5 passed");
}

#[test]
fn one_shard_cannot_stand_in_for_that_of_another_machine_commit_or_command() {
    let others = [json!({"targets": [{"id": "cuda:b"}]}), json!({"commit": "f00"}), json!({"timed": true})];
    for other in others {
        let project = Project::new();
        save(&project, "in/1.jsonl", shard(A, 1, 2), [test("k::host:a", "passed")]);
        save(&project, "in/other-1.jsonl", with(shard(A, 1, 2), other.clone()), []);
        save(&project, "in/other-2.jsonl", with(shard(A, 2, 2), other), []);
        merge(&project).exits(101).says("shard 2/2 is missing from the tests on host:a");
        save(&project, "in/2.jsonl", shard(A, 2, 2), []);
        merge(&project).exits(0);
    }
}

#[test]
fn a_huge_count_of_missing_shards_is_summed_up() {
    let project = Project::new();
    save(&project, "in/1.jsonl", shard(A, 1, u32::MAX), []);
    merge(&project).exits(101).says("11/4294967295 and 4294967284 more are missing");
}

#[test]
fn a_retry_makes_good_a_lost_shard_and_its_records_win() {
    let project = Project::new();
    project.write("in/z-lost.jsonl", lines([shard(A, 1, 1), test("k::host:a", "failed")]));
    merge(&project).exits(101).says("z-lost.jsonl is cut off");
    let later = with(shard(A, 1, 1), json!({"started": "2027-01-01T00:05:00Z"}));
    save(&project, "in/retry.jsonl", later, [test("k::host:a", "passed"), test("j::host:a", "passed")]);
    let merged = merge(&project).exits(0);
    assert_eq!((merged.verdict("k"), merged.tests().count()), ("passed".into(), 2));
    project.devmatrix(&["report", "in"]).says("Failed in an earlier record, but not in the latest\n\n- `k::host:a`");
}

#[test]
fn run_and_bench_hide_neither_a_failure_nor_a_time_of_the_other() {
    for (tests, times) in [("in/1.jsonl", "in/2.jsonl"), ("in/2.jsonl", "in/1.jsonl")] {
        let project = Project::new();
        save(&project, tests, run(A), [test("flaky::host:a", "failed"), test("k::host:a", "passed")]);
        let bench = with(run(A), json!({"timed": true}));
        save(&project, times, bench, [timed("flaky::host:a", 5.0), timed("k::host:a", 7.0)]);
        let merged = merge(&project).exits(101).says("1 passed, 1 failed");
        assert_eq!(merged.tests().find(|test| test["spec"] == "k").unwrap()["time"]["median_ns"], 7.0);
    }
}

#[test]
fn merging_keeps_which_device_ran_each_test() {
    let project = Project::new();
    for (index, device) in [(1, "Xeon"), (2, "EPYC")] {
        let run = with(shard(A, index, 2), json!({"targets": [{"id": "host:a", "device": device}]}));
        save(&project, &format!("in/{index}.jsonl"), run, [test(&format!("k{index}::host:a"), "passed")]);
    }
    merge(&project).exits(0);
    project.devmatrix(&["report", "merged.jsonl", "--csv", "t.csv"]).exits(0);
    assert!(["k1,host:a,Xeon", "k2,host:a,EPYC"].iter().all(|row| project.read("t.csv").contains(row)));
}

#[test]
fn a_required_device_must_have_run_a_test() {
    let project = Project::new();
    let tests = [test("k::cuda:h100", "passed"), test("k::cuda:h100-2", "passed"), test("k::host:a", "ignored")];
    save(&project, "r.jsonl", run(&["cuda:h100", "cuda:h100-2", "host:a"]), tests);
    for (required, code) in [("h100", 0), ("cuda:h100=2", 0), ("h100=3", 2), ("opencl:h100", 2), ("a", 2)] {
        project.devmatrix(&["report", "r.jsonl", "--require", required]).exits(code);
    }
}

#[test]
fn results_in_which_nothing_ran_do_not_pass() {
    let project = Project::new();
    save(&project, "r.jsonl", run(A), [test("k::host:a", "ignored")]);
    project.devmatrix(&["report", "r.jsonl"]).exits(2).says("no test ran");
    project.devmatrix(&["report", "r.jsonl", "--allow-empty"]).exits(0);
    project.devmatrix(&["compare", "r.jsonl", "r.jsonl"]).exits(2).says("no test ran");
}

#[test]
fn an_input_is_never_written_over() {
    let project = Project::new();
    project.write("in/r.jsonl", fixture());
    for flag in ["--results", "--html", "--csv", "--junit", "--markdown"] {
        project.devmatrix(&["report", "in", flag, "./in/r.jsonl"]).exits(2).says("one of the files that are read");
    }
    assert_eq!(project.read("in/r.jsonl"), fixture());
}

#[test]
fn only_a_retry_replaces_a_failure() {
    let on = |machine: &str| with(run(A), json!({"machine": machine}));
    let merged = |attempts: &[(Value, &str)]| {
        let project = Project::new();
        for (number, (run, status)) in attempts.iter().enumerate() {
            save(&project, &format!("in/{number}.jsonl"), run.clone(), [test("k::host:a", status)]);
        }
        merge(&project).tests().map(|test| test["status"].as_str().unwrap().to_owned()).collect::<String>()
    };
    let other_device = with(on("one"), json!({"targets": [{"id": "host:a", "device": "Atom"}]}));
    let other_seed = with(on("one"), json!({"seed": 1}));
    for later in [on("two"), other_device, other_seed] {
        assert_eq!(merged(&[(on("one"), "failed"), (later, "passed")]), "failed");
    }
    assert_eq!(merged(&[(on("one"), "failed"), (on("two"), "ignored")]), "failed");
    assert_eq!(merged(&[(on("one"), "failed"), (on("one"), "ignored")]), "failed");
    assert_eq!(merged(&[(on("one"), "passed"), (on("two"), "ignored")]), "passed");
    assert_eq!(merged(&[(on("one"), "failed"), (on("two"), "failed"), (on("two"), "passed")]), "failed");
    assert_eq!(merged(&[(on("one"), "failed"), (on("two"), "passed"), (on("one"), "passed")]), "passed");
}

#[test]
fn an_earlier_report_does_not_outlast_an_error() {
    let project = Project::new();
    save(&project, "r.jsonl", run(A), [test("k::host:a", "passed")]);
    for (command, flag) in
        [(&["report"][..], "--results"), (&["report"], "--junit"), (&["compare", "r.jsonl"], "--markdown")]
    {
        project.devmatrix(&[command, &["r.jsonl", flag, "out"]].concat()).exits(0);
        assert_ne!(project.read("out"), "");
        project.devmatrix(&[command, &["absent.jsonl", flag, "out"]].concat()).exits(2);
        assert_eq!(project.read("out"), "");
    }
}

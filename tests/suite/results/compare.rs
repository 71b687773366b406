//! What `compare` finds, and which findings fail it.

use super::*;
use crate::support::Ran;

const A: &[&str] = &["host:a"];
const K: &str = "k::host:a";

fn compare_runs(base: (Value, Vec<Value>), new: (Value, Vec<Value>), flags: &[&str]) -> Ran {
    let project = Project::new();
    save(&project, "base.jsonl", base.0, base.1);
    save(&project, "new.jsonl", new.0, new.1);
    project.devmatrix(&[&["compare", "base.jsonl", "new.jsonl"], flags].concat())
}

fn compare(base: Value, new: Value, flags: &[&str]) -> Ran {
    compare_runs((run(A), vec![base]), (run(A), vec![new]), flags)
}

/// Saves the nights in the folder `past`, but the last as `new.jsonl`, and compares.
fn compare_nights(nights: Vec<Vec<Value>>) -> Ran {
    let (project, last) = (Project::new(), nights.len() - 1);
    for (night, tests) in nights.into_iter().enumerate() {
        let path = if night == last { "new.jsonl".into() } else { format!("past/{night:02}.jsonl") };
        save(&project, &path, run(A), tests);
    }
    project.devmatrix(&["compare", "past", "new.jsonl"])
}

#[test]
fn failures_fail_the_gate_and_fixes_are_named() {
    let failed = with(test(K, "failed"), json!({"cause": "mismatch", "message": "7 are wrong\nmore"}));
    let broke = compare(test(K, "passed"), failed.clone(), &["--allow-missing"]).exits(101);
    broke.says("new failures:\n    k::host:a: mismatch: 7 are wrong\n");
    compare(failed.clone(), failed.clone(), &[]).exits(101).says("still failing:\n    k::host:a");
    compare(failed, test(K, "passed"), &[]).exits(0).says("fixed:\n    k::host:a");
    compare(test(K, "passed"), test(K, "known"), &[]).exits(0).says("now marked as known to fail:\n    k::host:a");
}

#[test]
fn a_spec_that_loads_again_is_fixed_and_has_not_vanished() {
    let broken = json!({"type": "test", "name": "k", "spec": "k", "status": "failed", "cause": "spec"});
    compare(broken, test(K, "passed"), &[]).exits(0).says("fixed:\n    k\n");
}

#[test]
fn what_vanished_fails_the_gate_by_name_unless_that_is_allowed() {
    let (kept, ignored) = (test("kept::host:a", "passed"), with(test(K, "ignored"), json!({"message": "no fp64"})));
    let cases = [
        (test("k::cuda:b", "passed"), None, "vanished devices:\n    cuda:b (the cuda:b)"),
        (test(K, "passed"), None, "vanished tests:\n    k::host:a: absent"),
        (test(K, "known"), Some(ignored), "k::host:a: ignored: no fp64"),
        (timed(K, 9.0), Some(test(K, "passed")), "k::host:a: no longer timed"),
    ];
    for (old, new, words) in cases {
        let base = (run(&["host:a", "cuda:b"]), vec![kept.clone(), old]);
        let new = (run(A), Vec::from_iter(new.into_iter().chain([kept.clone()])));
        compare_runs(base.clone(), new.clone(), &[]).exits(101).says(words);
        compare_runs(base, new, &["--allow-missing"]).exits(0).says(words);
    }
    compare(test("old::host:a", "ignored"), kept, &[]).exits(0);
}

#[test]
fn a_cut_off_file_or_missing_shard_on_either_side_fails_the_gate_by_name() {
    let project = Project::new();
    save(&project, "whole.jsonl", run(A), [test(K, "passed")]);
    save(&project, "half.jsonl", shard(A, 1, 2), [test(K, "passed")]);
    project.write("cut.jsonl", lines([run(A), test(K, "passed")]));
    for (file, words) in [("cut.jsonl", "cut.jsonl is cut off"), ("half.jsonl", "shard 2/2 is missing")] {
        let compare = |base, new| project.devmatrix(&["compare", base, new, "--allow-missing"]).exits(101);
        compare("whole.jsonl", file).says(&format!("in NEW, {words}"));
        compare(file, "whole.jsonl").says(&format!("in BASE, {words}"));
    }
}

#[test]
fn only_the_latest_of_the_past_runs_says_what_must_be_there() {
    let (both, one) = (vec![test(K, "passed"), test("old::host:a", "passed")], vec![test(K, "passed")]);
    compare_nights(vec![both.clone(), one.clone(), one.clone()]).exits(0);
    compare_nights(vec![one.clone(), both, one]).exits(101).says("old::host:a: absent");
}

#[test]
fn a_run_that_lies_among_the_past_ones_is_not_its_own_base() {
    let project = Project::new();
    save(&project, "runs/2.jsonl", run(A), [timed(K, 200.0)]);
    project.devmatrix(&["compare", "runs", "runs/2.jsonl"]).exits(2).says("there is no past run");
    save(&project, "runs/1.jsonl", run(A), [timed(K, 100.0)]);
    project.devmatrix(&["compare", "runs", "runs/2.jsonl", "--markdown", "m.md"]).exits(101).says("+100.0%");
    assert!(project.read("m.md").contains("### regressions\n\n- `k::host:a: 100 ns to 200 ns"));
}

#[test]
fn a_slowdown_fails_above_its_threshold() {
    let slower = |percent: f64, flags| compare(timed(K, 100.0), timed(K, 100.0 + percent), flags);
    slower(10.0, &[]).exits(101).says("regressions:\n    k::host:a: 100 ns to 110 ns, +10.0%");
    slower(4.0, &[]).exits(0);
    slower(10.0, &["--threshold", "15%"]).exits(0);
    slower(-20.0, &[]).exits(0).says("improvements:\n    k::host:a");
    slower(0.0, &["--threshold", "5"]).exits(2).says("not a percentage");
    let mut lenient = timed(K, 110.0);
    lenient["time"]["threshold"] = json!(0.2);
    compare(timed(K, 100.0), lenient, &["--threshold", "1%"]).exits(0);
}

#[test]
fn times_that_cannot_be_compared_fail_the_gate() {
    let other = with(run(A), json!({"targets": [{"id": "host:a", "device": "Atom", "driver": "1"}]}));
    let ran = compare_runs((run(A), vec![timed(K, 100.0)]), (other, vec![timed(K, 900.0)]), &[]).exits(101);
    ran.says("BASE has no times from a device named Atom").says("the device was the host:a, and is Atom");
    let mut by_events = timed(K, 900.0);
    by_events["time"]["clock"] = json!("events");
    compare(timed(K, 100.0), by_events.clone(), &[]).exits(101).says("Failed: times not compared");
    compare(timed(K, 100.0), by_events, &["--allow-missing"]).exits(0).says("times not compared");
    compare(test(K, "passed"), timed(K, 100.0), &[]).exits(101).says("BASE has no time for any benchmark");
}

#[test]
fn a_regression_shows_what_else_changed() {
    let base = with(timed(K, 100.0), json!({"kernel_hash": "1", "spec_hash": "1"}));
    let new = with(timed(K, 150.0), json!({"kernel_hash": "2", "spec_hash": "2"}));
    let upgraded = with(run(A), json!({"targets": [{"id": "host:a", "device": "the host:a", "driver": "2"}]}));
    let ran = compare_runs((run(A), vec![base]), (upgraded, vec![new]), &[]).exits(101);
    ran.says("[changed: compiler, kernel, spec]").says("host:a: the compiler was 1, and is 2");
}

#[test]
fn the_step_from_medians_to_floors_is_named_and_is_not_noise() {
    let night = |(time, is_floor): (f64, bool)| {
        let mut test = timed(K, time);
        test["time"]["floor"] = is_floor.into();
        vec![test]
    };
    let nights = [(170.0, false), (171.0, false), (100.0, true), (100.5, true), (99.5, true), (120.0, true)];
    compare_nights(nights[..3].iter().copied().map(night).collect()).exits(0).says("[changed: method]");
    compare_nights(nights.map(night).to_vec()).exits(101).says("regressions:");
}

#[test]
fn accuracy_that_worsened_is_shown_and_passes() {
    let erring = |share: f64| with(test(K, "passed"), json!({"error_share": share}));
    compare(erring(0.1), erring(0.6), &[]).exits(0).says("k::host:a: from 10.0% to 60.0% of its tolerance");
    assert!(!compare(erring(0.1), erring(0.12), &[]).exits(0).stdout.contains("accuracy"));
}

#[test]
fn one_slowdown_is_a_regression_after_quiet_nights_and_too_noisy_to_tell_after_loud_ones() {
    let nights = |times: [f64; 7]| compare_nights(times.map(|time| vec![timed(K, time)]).to_vec());
    nights([100.0, 101.0, 99.0, 100.5, 99.5, 100.0, 120.0]).exits(101).says("regressions:");
    nights([100.0, 125.0, 85.0, 110.0, 90.0, 100.0, 120.0]).exits(0).says("too noisy to tell:\n    k::host:a");
}

#[test]
fn a_new_kernel_sets_a_new_level_and_is_not_taken_for_noise() {
    let night = |time: f64, kernel: &str| vec![with(timed(K, time), json!({"kernel_hash": kernel}))];
    let past = [night(200.0, "a"), night(201.0, "a"), night(199.0, "a"), night(100.0, "b")];
    compare_nights([&past[..], &[night(101.0, "b")]].concat()).exits(0);
    compare_nights([&past[..], &[night(130.0, "c")]].concat()).exits(101).says("100 ns to 130 ns");
}

#[test]
fn one_spike_in_the_past_does_not_blind_the_gate() {
    let night = |spiky: f64, steady: f64| vec![timed("j::host:a", spiky), timed("i::host:a", 50.0), timed(K, steady)];
    let mut nights: Vec<_> = (0..10).map(|number| night(100.0, 100.0 + f64::from(number % 2))).collect();
    nights[3] = night(400.0, 100.0);
    nights.push(night(100.0, 130.0));
    compare_nights(nights).exits(101).says("regressions:\n    k::host:a");
}

#[test]
fn best_of_takes_the_fastest_repeat_and_allows_for_bad_luck_in_all_of_them() {
    let compare = |base: [f64; 4], new: [f64; 4]| {
        let project = Project::new();
        for (side, times) in [("base", base), ("new", new)] {
            for (repeat, time) in times.into_iter().enumerate() {
                save(&project, &format!("{side}/{repeat}.jsonl"), run(A), [timed(K, time)]);
            }
        }
        project.devmatrix(&["compare", "base", "new", "--best-of", "4"])
    };
    let (seldom_slow, often_slow) = ([100.0, 100.0, 100.0, 170.0], [130.0, 100.0, 130.0, 130.0]);
    compare(seldom_slow, [170.0, 101.0, 170.0, 400.0]).exits(0);
    compare(seldom_slow, [150.0, 130.0, 150.0, 150.0]).exits(101).says("100 ns to 130 ns");
    compare(often_slow, [130.0; 4]).exits(0).says("too noisy to tell");
}

//! The flags for working on a kernel: `--fail-fast`, `--last-failed`, and the filters of `check`.

use super::*;

/// It is wrong in the cases with 10 and 100 elements.
fn short_copy() -> String {
    elementwise("x", "if (i < n && i < 5) y[i] = x[i];").replace("[1000]", "[1, 10, 100]")
}

fn names(ran: &Ran) -> BTreeSet<&str> {
    ran.tests().map(|test| test["name"].as_str().unwrap()).collect()
}

#[test]
fn fail_fast_starts_no_test_after_a_failure_and_its_results_are_incomplete() {
    let project = project();
    project.run(&["--fail-fast"]).exits(0).says("6 passed");
    let ran = project.spec("first", short_copy()).run(&["--fail-fast", "--test-threads", "1", "first"]);
    let ran = ran.exits(101).says("1 passed; 1 failed; 1 ignored").says("the run stopped before this test");
    assert_eq!(names(&ran), ["first::host:here::n=1", "first::host:here::n=10"].into());
    project.devmatrix(&["report", "results.jsonl"]).says("before 1 more tests");
    project.run(&["--resume", "first"]).exits(101).says("1 passed; 2 failed; 0 ignored");
    assert!(project.records("results.jsonl").last().unwrap().get("error").is_none());
}

#[test]
fn last_failed_runs_each_failure_until_it_passes() {
    let project = project();
    project.spec("first", short_copy()).run(&[]).exits(101);
    let failures = ["first::host:here::n=10", "first::host:here::n=100"];
    // A run that leaves a test out, or that is of another project, does not forget it.
    project.run(&["second"]).exits(0);
    self::project().run(&["--last-failed"]).exits(0).says("6 passed");
    assert_eq!(names(&project.run(&["--last-failed"]).exits(101)), failures.into());

    project.spec("first", short_copy().replace("i < 5", "i < 50"));
    assert_eq!(names(&project.run(&["--last-failed"]).exits(101)), failures.into());
    project.spec("first", short_copy().replace("i < 5", "i < 500"));
    assert_eq!(names(&project.run(&["--last-failed"]).exits(0)), [failures[1]].into());
    project.run(&["--last-failed"]).exits(0).says("keeps them all").says("6 passed");
}

#[test]
fn last_failed_runs_all_of_a_spec_that_did_not_load() {
    let project = project();
    project.spec("first", "nonsense = 1").run(&[]).exits(101);
    assert_eq!(names(&project.run(&["--last-failed"]).exits(101)), ["first"].into());
    project.spec("first", short_copy()).run(&["--last-failed"]).exits(101).says("1 passed; 2 failed");
    project.run(&["--last-failed"]).exits(101).says("0 passed; 2 failed");
}

#[test]
fn last_failed_has_the_failures_of_a_run_that_was_killed_and_of_one_beside_it() {
    let project = on_the_host();
    project.spec("a", in_c("*y = 2;")).spec("b", in_c(WAITS)).spec("c", in_c("*y = 2;"));
    let flags = ["--test-threads", "1", "a::", "b::"];
    let mut run = project.command(BINARY).args(flags).stdout(Stdio::null()).spawn().unwrap();
    eventually(|| project.path("started").exists());
    project.run(&["c::"]).exits(101);
    run.kill().and_then(|()| run.wait()).unwrap();
    project.write("go", "").run(&["--last-failed"]).exits(101).says("0 passed; 2 failed");
}

#[test]
fn last_failed_keeps_the_tests_of_a_mended_spec_until_each_has_run() {
    let project = project();
    project.spec("first", "nonsense = 1").run(&[]).exits(101);
    project.spec("first", short_copy()).run(&["--last-failed", "--fail-fast", "--test-threads", "1"]).exits(101);
    project.run(&["--last-failed"]).exits(101).says("0 passed; 2 failed");
}

#[test]
fn a_let_that_is_a_bare_word_is_told_to_quote_it() {
    let project = on_the_host();
    let with_let = |value| project.spec("k", format!("let.mode = {value}\n{}", in_c(""))).devmatrix(&["check"]);
    with_let(r#""fast""#).exits(2).says("`fast` is not defined").says(r#"mode = "'fast'""#);
    with_let(r#""'fast'""#).exits(0);
    assert!(!with_let(r#""fast + 1""#).exits(2).text().contains("quotes"));
}

#[test]
fn check_looks_only_at_what_the_filters_keep() {
    let project = project();
    let check = |flags: &[&str]| project.devmatrix(&[&["check"], flags].concat());
    check(&["--label", "quick", "--axis", "n=1,10"]).exits(0).says("1 computations, 2 cases");
    check(&["--label", "quack"]).exits(2).says("quick");
    project.spec("broken", "nonsense = 1");
    check(&["second::n=10"]).exits(0).says("1 computations, 2 cases");
    check(&["--skip", "broken"]).exits(0).says("2 computations, 6 cases");
    check(&["broken::n=1"]).exits(2).says("unknown key");
    check(&["absent"]).exits(2).says("no case matches the filters");
}

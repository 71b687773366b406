//! `bench` verifies and then times. No test here asserts a time, only gross differences in work.

use crate::support::*;

/// A kernel that does `rounds` dependent steps for each element.
fn working(rounds: u32) -> String {
    let body = format!("volatile int spin = 0; while (spin < {rounds}) spin++; if (i < n) y[i] = x[i];");
    elementwise("x", &body).replace("[1000]", "[1, 256]") + "[bench]\nwhere = \"n > 1\"\nflops = \"3 * n\"\n"
}

fn bench(project: &Project, flags: &[&str]) -> Ran {
    let ran = project.devmatrix(&[&["bench", "--results", "results.jsonl"], flags].concat());
    Ran { records: project.records("results.jsonl"), ..ran }
}

#[test]
fn only_the_cases_named_are_timed_and_only_once_they_pass() {
    let project = Project::new();
    project.spec("right", working(10)).spec("wrong", working(10).replace("expect = \"x\"", "expect = \"-x\""));
    project.spec("untimed", elementwise("x", ""));
    for backend in backends() {
        let ran = bench(&project, backend).exits(101).says("GFLOP/s");
        let mut timed: Vec<_> =
            ran.tests().map(|test| (test["spec"].as_str().unwrap(), test["time"].is_object())).collect();
        timed.sort_unstable();
        assert_eq!(timed, [("right", true), ("wrong", false)]);
        let time = |key: &str| ran.tests().find(|test| test["spec"] == "right").unwrap()["time"][key].as_f64().unwrap();
        assert!(time("low_ns") <= time("median_ns") && time("median_ns") <= time("high_ns"));
        for (rate, amount) in [("gflops", 3.0 * 256.0), ("gbytes_per_s", 8.0 * 256.0)] {
            assert!((time(rate) * time("median_ns") / amount - 1.0).abs() < 1e-3, "{rate}");
        }
    }
}

#[test]
fn an_array_that_is_updated_in_place_is_restored_for_each_sample() {
    let crashes_if_run_twice = "if (i < n) { if (y[i] != 1) y[i + ((ulong)n << 33)] = 0; y[i] += 1; }";
    let project = Project::new();
    project.spec(
        "in-place",
        elementwise("y + 1", crashes_if_run_twice).replace("expect =", "init = 1, expect =") + "[bench]",
    );
    backends().into_iter().for_each(|backend| _ = bench(&project, backend).exits(0));
}

#[test]
fn a_clock_that_is_not_real_is_replaced_by_the_wall_clock() {
    if has_platform("rusticl") && has_platform("Portable") {
        let project = Project::new().with_env(RUSTICL);
        project.spec("copy", working(10));
        let clock = |platform| {
            bench(&project, &["--platform-include", platform]).exits(0).tests().next().unwrap()["time"]["clock"].clone()
        };
        assert_eq!([clock("rusticl"), clock("Portable")], ["wall", "events"]);
    }
}

#[test]
fn against_gates_on_a_folder_or_a_revision() {
    let project = Project::new().with_env([("DEVMATRIX_API", "host")]);
    project
        .write("lighter/work.toml", working(2))
        .write("heavier/specs/work.toml", working(5000))
        .spec("work", working(2));
    let git = |arguments: &[&str]| {
        Ran::of(
            project.command("git").args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments),
        )
        .exits(0)
    };
    for arguments in [&["init", "-q"][..], &["add", "specs"], &["commit", "-qm", "Start"]] {
        git(arguments);
    }
    project.spec("work", working(100)).spec("new", working(2));
    bench(&project, &["--against", "heavier"])
        .exits(0)
        .says("faster: -")
        .says("not compared: the other version has no such spec");
    for version in ["lighter", "HEAD"] {
        let ran = bench(&project, &["work", "--against", version]).exits(101).says("regressions:");
        assert_eq!(ran.tests().next().unwrap()["time"]["against"]["change"], "slower");
    }
    bench(&project, &["work", "--against", "HEAD", "--threshold", "1000000%"]).exits(0);
    bench(&project, &["--against", "no-such-branch"]).exits(2).says("not a folder, or a revision");
    assert_eq!(git(&["diff", "--cached", "--name-only"]).stdout, "");
}

#[test]
fn a_processors_benchmarks_take_turns_and_a_fault_in_a_late_one_is_not_lost() {
    let logging = |letter: char, ending: &str| {
        format!(
            "arrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\nlaunch = [{{ call = 'run(y)' }}]\nbench = {{}}\n\
             [kernel]\nlanguage = 'c'\nsource = '''\n#include <stdio.h>\n#include <stdlib.h>\n\
             void run(int *y) {{ FILE *log = fopen(\"log\", \"a\"); fputs(\"{letter}\", log);\n\
             long calls = ftell(log); fclose(log); *y = 1; {ending} }}'''"
        )
    };
    let project = Project::new();
    project.spec("a", logging('a', "")).spec("b", logging('b', "if (calls > 40) abort();"));
    let ran = bench(&project, &["--api", "host", "--patience", "1s"]).exits(101);
    assert_eq!([ran.verdict("a"), ran.verdict("b")], ["passed", "crash"]);
    assert!(project.read("log").matches("ab").count() > 2);
}

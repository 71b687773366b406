//! The flags of `run`, its exit status and its files, from the binary and under cargo-nextest.

mod against;
mod daily;
mod gates;
mod outputs;
mod resume;
mod watch;
mod workers;

use crate::support::*;
use std::collections::BTreeSet;
use std::process::Stdio;

const COPY: &str = "if (i < n) y[i] = x[i];";

/// `first` and `deep/second`, of three cases each, on the target `host:here`.
fn project() -> Project {
    let project = on_the_host();
    let spec = elementwise("x", COPY).replace("[1000]", "[1, 10, 100]");
    project.spec("first", format!("labels = [\"quick\"]\n{spec}")).spec("deep/second", spec);
    project.write("device_specs/here.toml", "[[device]]\nid = \"here\"");
    project
}

/// A benchmark whose C function runs `body`, and must leave 1 in `*y`.
fn in_c(body: &str) -> String {
    let headers = ["dirent", "fcntl", "stdlib", "unistd"].map(|name| format!("#include <{name}.h>\n")).concat();
    format!(
        "arrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\nlaunch = [{{ call = 'run(y)' }}]\nbench = {{}}\n\
         [kernel]\nlanguage = 'c'\nsource = '''\n{headers}void run(int *y) {{ *y = 1; {body} }}\n'''\n"
    )
}

/// Statements for [`in_c`] that make the file `started`, and wait for the file `go`.
const WAITS: &str = r#"close(creat("started", 0600)); while (access("go", F_OK)) usleep(1000);"#;

fn on_the_host() -> Project {
    Project::new().with_env([("DEVMATRIX_API", "host")])
}

fn listed(project: &Project, flags: &[&str]) -> Vec<String> {
    let ran = project.devmatrix(&[&["--list"], flags].concat()).exits(0);
    ran.stdout.lines().map(|line| line.strip_suffix(": test").unwrap().replace("::host:here::", " ")).collect()
}

#[test]
fn filters_work_as_in_libtest() {
    let project = project();
    assert_eq!(listed(&project, &["first"]), ["first n=1", "first n=10", "first n=100"]);
    assert_eq!(listed(&project, &["first::host:here::n=10", "--exact"]), ["first n=10"]);
    assert_eq!(listed(&project, &["n=100", "second", "--skip", "n=10"]), ["deep/second n=1"]);
    assert_eq!(listed(&project, &["--label", "quick", "--axis", "n=1,100"]), ["first n=1", "first n=100"]);
    project
        .devmatrix(&["first", "--test-threads", "1", "--color", "never"])
        .exits(0)
        .says("3 passed; 0 failed; 0 ignored; 0 measured; 3 filtered out");
}

#[test]
fn a_matrix_is_the_product_of_its_axes_in_order() {
    let axes =
        "\"a,b\" = [[1, \"f32\"], [2, \"x y\"]]\nn = \"map(1..=3, |e| 1 << e)\"\nfast = [true]\nwhere = \"a * n != 4\"";
    let project = project();
    project.spec("grid", elementwise("x", COPY).replace("n = [1000]", axes));
    let cases = ["a=1,b=f32,n=2", "a=1,b=f32,n=8", "a=2,b=x y,n=4", "a=2,b=x y,n=8"];
    assert_eq!(listed(&project, &["grid"]), cases.map(|case| format!("grid {case},fast=true")));
}

#[test]
fn a_run_that_tests_nothing_is_an_error() {
    let project = project();
    project.devmatrix(&["third"]).exits(2).says("none matches the filters").says("host:here");
    project.devmatrix(&["third", "--allow-empty"]).exits(0);
    project.devmatrix(&["--axis", "m=1"]).exits(2).says("no computation has the axis `m`");
    project.devmatrix(&["--axis", "n=2"]).exits(2).says("no case has `n=2`");
    project.devmatrix(&["--label", "quik"]).exits(2).says("did you mean `quick`?");
    project.devmatrix(&["--specs", "nowhere"]).exits(2).says("cannot read the folder nowhere");
    project.devmatrix(&["--device-include", "(gpu"]).exits(2).says("not a regular expression");
}

#[test]
fn a_spec_that_does_not_load_is_one_failed_test() {
    let project = project();
    project.spec("broken", elementwise("x + z", COPY).replace("[1000]", "[1, 2]"));
    project.run(&[]).exits(101).says("6 passed; 1 failed").says("specs/broken.toml:6:");
    project.run(&["--exact", "broken::host:here::n=1"]).exits(101);
    project.run(&["first"]).exits(0);
}

#[test]
fn each_flag_is_a_variable_too() {
    let project =
        project().with_env([("DEVMATRIX_AXIS", "n=1,10"), ("DEVMATRIX_LABEL", "quick"), ("DEVMATRIX_SEED", "")]);
    assert_eq!(listed(&project, &[]), ["first n=1", "first n=10"]);
    project.with_env([("DEVMATRIX_ALLOW_EMPTY", "1")]).devmatrix(&["third"]).exits(0);
}

#[test]
fn the_seed_alone_decides_the_data() {
    let project = project();
    project.spec("wrong", elementwise("-x", COPY));
    let first_value = |flags: &[&str]| {
        project
            .run(&[&["wrong"], flags].concat())
            .stdout
            .lines()
            .find(|line| line.contains("inputs:"))
            .unwrap()
            .trim()
            .to_owned()
    };
    assert_eq!(first_value(&[]), "inputs: x[0] = -0.06044599");
    assert_ne!(first_value(&["--seed", "1"]), first_value(&[]));
}

#[test]
fn results_open_with_the_run_and_close_with_its_counts() {
    let project = project();
    project.spec("wrong <&>", elementwise("-x", COPY));
    let ran = project.run(&["--seed", "9", "--junit", "out/junit.xml"]).exits(101);
    let (first, last) = (&ran.records[0], ran.records.last().unwrap());
    assert!(
        first["type"] == "run"
            && first["format"] == 1
            && first["seed"] == 9
            && first["targets"][0]["id"] == "host:here"
    );
    assert!(last["type"] == "end" && last["passed"] == 6 && last["failed"] == 1);
    let wrong = ran.tests().find(|test| test["status"] == "failed").unwrap();
    assert!(
        wrong["name"] == "wrong <&>::host:here::n=1000" && wrong["case"]["n"] == 1000 && wrong["cause"] == "mismatch"
    );
    assert!(project.read("out/junit.xml").contains("name=\"wrong &lt;&amp;&gt;::host:here::n=1000\""));
}

#[test]
fn results_that_cannot_be_written_are_an_error() {
    for flag in ["--results", "--junit"] {
        project().devmatrix(&[flag, "/dev/full"]).exits(2).says("cannot write /dev/full");
    }
}

#[test]
fn shards_split_the_tests_exactly_and_keep_builds_together() {
    let project = project();
    let sizes = "n = \"1..8\"\nK = [1, 2]";
    project.spec(
        "first",
        elementwise("x", COPY).replace("n = [1000]", sizes).replace("[kernel]", "[kernel]\ndefines = [\"K\"]"),
    );
    let shards: Vec<_> = (1..=4).map(|index| listed(&project, &["--shard", &format!("{index}/4")])).collect();
    assert_eq!(shards.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 4, 5]);
    assert_eq!(shards.concat().into_iter().collect::<BTreeSet<_>>(), listed(&project, &[]).into_iter().collect());
    assert!(listed(&project, &["first", "--shard", "1/2"]).iter().all(|name| name.ends_with("K=1")));
}

#[test]
fn resume_finishes_a_file_and_keeps_what_it_had() {
    let project = project();
    project.spec("a-wrong", elementwise("-x", COPY)).run(&["--test-threads", "1"]).exits(101);
    let whole = project.read("results.jsonl");
    let kept: String = whole.split_inclusive('\n').take(4).collect();
    project.write("results.jsonl", &whole[..kept.len() + 20]);
    project.devmatrix(&["--results", "results.jsonl", "--resume", "--seed", "1"]).exits(2).says("another --seed");
    let ran = project.run(&["--resume"]).exits(101).says("6 passed; 1 failed");
    assert!(project.read("results.jsonl").starts_with(&kept));
    assert_eq!(
        (ran.records.len(), ran.tests().map(|test| test["name"].to_string()).collect::<BTreeSet<_>>().len()),
        (9, 7)
    );
}

/// One test, as cargo-nextest runs it.
fn under_nextest(project: &Project, name: &str) -> Ran {
    let mut command = project.command(BINARY);
    command.envs([("NEXTEST_RUN_ID", "1"), ("NEXTEST_TEST_NAME", name), ("DEVMATRIX_RESULTS", "results.jsonl")]);
    Ran::of(command.args(["--exact", name, "--nocapture"]))
}

#[test]
fn under_nextest_each_process_adds_its_own_results() {
    let project = project();
    project.spec("gpu", format!("{}[requires]\ntags = [\"gpu\"]", elementwise("x", COPY)));
    assert_eq!(listed(&project, &["--format", "terse", "--ignored"]), ["gpu::host:here"]);
    under_nextest(&project, "first::host:here::n=1").exits(0);
    under_nextest(&project, "first::host:here::n=10").exits(0);
    project.devmatrix(&["report", "results.jsonl"]).exits(0).says("Passed: 2 passed");
    project.devmatrix(&["--list", "--device-include", "gpu"]).exits(2);
    under_nextest(&project, "first::host:here::n=7").exits(2).says("no test ran");
}

#[test]
fn variables_that_are_inherited_from_nextest_change_nothing() {
    for name in [None, Some(("NEXTEST_TEST_NAME", "a_test_that_starts_devmatrix"))] {
        let project = project().with_env([("NEXTEST", "1"), ("NEXTEST_RUN_ID", "1")].into_iter().chain(name));
        assert_eq!(project.run(&["--shard", "1/2"]).exits(0).tests().count(), 3);
        assert_eq!(project.run(&["--exact", "first::host:here::n=1"]).exits(0).tests().count(), 1);
        project.run(&["third"]).exits(2);
        project.run(&["--require", "h100"]).exits(2);
    }
}

#[test]
fn watch_runs_again_when_a_header_changes() {
    let project = Project::new();
    project.spec("scaled", elementwise("2 * x", "\n#include \"../scale.h\"\nif (i < n) y[i] = SCALE * x[i];"));
    project.write("scale.h", "#define SCALE 3\n");
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut watch =
        project.command(BINARY).args(HOST).arg("--watch").stdout(log).stderr(Stdio::null()).spawn().unwrap();
    let watching = std::panic::catch_unwind(|| {
        eventually(|| project.read("log").contains("1 failed"));
        project.write("scale.h", "#define SCALE 2.0f\n");
        eventually(|| project.read("log").contains("1 passed"));
    });
    watch.kill().and_then(|()| watch.wait()).unwrap();
    watching.unwrap();
}

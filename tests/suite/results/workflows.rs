//! The GitHub Actions workflows that users copy. Their scripts run here; GitHub's own actions do not.

use crate::support::{BINARY, Project, Ran, elementwise, has_program, shipped};
use std::path::Path;

const NIGHTLY: &str = "docs/workflows/nightly.yml";
const PULL_REQUEST: &str = "docs/workflows/pull-request.yml";

fn depth(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines that are indented under the one at `at`.
fn under<'a, 'b>(lines: &'a [&'b str], at: usize) -> &'a [&'b str] {
    let count = lines[at + 1..].iter().take_while(|line| line.is_empty() || depth(line) > depth(lines[at])).count();
    &lines[at + 1..][..count]
}

/// Runs each of a job's scripts, as GitHub's `shell: bash` does.
fn job(project: &Project, workflow: &str, name: &str, env: &[(&str, &str)]) -> Vec<Ran> {
    let text = std::fs::read_to_string(shipped(workflow)).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let job = under(&lines, lines.iter().position(|line| *line == format!("  {name}:")).unwrap());
    for (name, _) in env.iter().filter(|(name, _)| !name.starts_with("GITHUB_")) {
        assert!(text.contains(&format!(" {name}: ")), "the workflow sets {name}");
    }
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let given = [("PATH", &*path), ("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "summary")];
    let step = |at: usize| {
        let (mut bash, script) = (project.command("bash"), under(job, at).join("\n"));
        Ran::of(bash.args(["-eo", "pipefail", "-c", &script]).envs(given).envs(env.iter().copied()))
    };
    (0..job.len()).filter(|&at| job[at].trim() == "run: |").map(step).collect()
}

fn all_pass(steps: Vec<Ran>, count: usize) {
    assert_eq!(steps.len(), count);
    for step in steps {
        step.exits(0);
    }
}

/// Its threshold is one that no noise reaches, since only the plumbing is under test.
fn project() -> Project {
    let project = Project::new().with_env([("DEVMATRIX_API", "host")]);
    let spec = elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];").replace("[1000]", "[100, 1000]");
    project.spec("double", spec + "[bench]\nwhere = \"n == 1000\"\nthreshold = \"1000000%\"\n");
    project
        .write("device_specs/ci.toml", "[[device]]\nid = \"ci\"\ntags = [\"nightly\"]\nmatch = { api = \"host\" }\n");
    project
}

#[test]
fn actionlint_accepts_the_workflows() {
    if has_program("actionlint") {
        Ran::of(Project::new().command("actionlint").args([NIGHTLY, PULL_REQUEST].map(shipped))).exits(0);
    }
}

#[test]
fn the_nightly_workflow_keeps_history_and_notices_a_lost_job_or_cache() {
    if !has_program("jq") {
        return;
    }
    let project = project();
    all_pass(job(&project, NIGHTLY, "plan", &[]), 1);
    let devices = project.read("output").trim().strip_prefix("devices=").unwrap().to_owned();
    let listed: serde_json::Value = serde_json::from_str(&devices).unwrap();
    for shard in ["1", "2"] {
        let env = [("DEVICE", listed[0]["id"].as_str().unwrap()), ("SHARD", shard), ("SHARDS", "2")];
        all_pass(job(&project, NIGHTLY, "test", &env), 2);
    }
    let night = std::cell::Cell::new(0);
    let gate = |devices: &str| {
        night.set(night.get() + 1);
        let number = night.get().to_string();
        let env = [("DEVICES", devices), ("GITHUB_RUN_NUMBER", &number), ("GITHUB_RUN_ID", &number)];
        job(&project, NIGHTLY, "gate", &env)
    };
    all_pass(gate(&devices), 3);
    assert!(project.read("summary").contains("Passed: 2 passed"));
    all_pass(gate(&devices), 3);
    assert!(project.read("summary").contains("2 tests in both, 0 only in NEW; 1 times compared"));

    // The cache has expired. Running that night's job again does not help, and the next night has a baseline.
    std::fs::remove_dir_all(project.path("history")).unwrap();
    gate(&devices).remove(1).exits(2).says("there is no past run");
    night.set(night.get() - 1);
    gate(&devices).remove(1).exits(2).says("there is no past run");
    all_pass(gate(&devices), 3);

    gate(r#"[{"id": "ci"}, {"id": "h100"}]"#).remove(0).exits(2).says("--require h100=1 is not met");
    let nights = || std::fs::read_dir(project.path("history")).unwrap().count();
    let kept = nights();
    std::fs::remove_file(project.path("results/ci-tests-1.jsonl")).unwrap();
    let mut steps = gate(&devices).into_iter();
    steps.next().unwrap().exits(101).says("shard 1/2 is missing");
    steps.next().unwrap().exits(101).says("double::host:ci::n=100: absent");
    assert_eq!(nights(), kept, "a night that is incomplete is not kept");
}

#[test]
fn the_pull_request_workflow_times_against_the_main_branch() {
    if !has_program("git") {
        return;
    }
    let project = project();
    let script = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm Start \
                  && git update-ref refs/remotes/origin/main HEAD";
    Ran::of(project.command("bash").args(["-c", script])).exits(0);
    all_pass(job(&project, PULL_REQUEST, "kernels", &[]), 3);
    assert!(project.read("summary").contains("### Benchmarks"));
}

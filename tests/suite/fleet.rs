//! `devmatrix fleet`, on a real Slurm.

pub mod cluster;
mod stand_in;

use crate::runners::daemon::{Daemon, signal, wait_until};
use crate::runners::{AWKWARD, awkward};
use crate::support::{BINARY, Project, elementwise};
use cluster::Cluster;

const DEVICE_SPECS: &str = r#"
[[device]]
id = "plain"
match = { api = "host" }
parameters = { slurm = { partition = "nightly", constraint = "plain" } }

[[device]]
id = "rare"
match = { api = "host" }
parameters = { slurm = { partition = "nightly", constraint = "rare" } }

[[device]]
id = "not-in-the-cluster"
match = { api = "host" }
"#;

/// Eight cases. On the node `two`, a job's second one leaves the file `stalled` and never ends.
const STALLS_ON_TWO: &str = r#"
[matrix]
n = [1, 2, 3, 4, 5, 6, 7, 8]

[arrays]
y = { type = "i32", shape = [1], expect = "n" }

[kernel]
language = "c"
source = '''
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void run(int n, int *y) {
    int has_run = getenv("HAS_RUN") != NULL;
    setenv("HAS_RUN", "", 1);
    if (has_run && !strcmp(getenv("SLURMD_NODENAME"), "two")) fclose(fopen("stalled", "w")), pause();
    *y = n;
}
'''

[[launch]]
call = "run(n as i32, y)"
"#;

fn names(project: &Project, file: &str) -> Vec<String> {
    let tests = project.records(file).into_iter().filter(|record| record["type"] == "test");
    let mut names: Vec<_> = tests.map(|test| test["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

fn is_whole(project: &Project, file: &str) -> bool {
    project.records(file).last().unwrap()["type"] == "end"
}

/// Returns once a shard is stuck on the node `two`.
fn start_and_stall(project: &Project, device: &str) -> Daemon {
    project.write("device_specs/all.toml", DEVICE_SPECS).spec("stalls", STALLS_ON_TWO);
    let mut command = project.command(BINARY);
    command.args(["fleet", "--device", device, "--shards", "3", "--results", "all.jsonl", "--", "--test-threads", "1"]);
    let fleet = Daemon::start(&mut command, &project.path("fleet.log"));
    wait_until("a shard stalls", || project.path("stalled").exists());
    fleet
}

#[test]
fn each_spec_runs_where_it_says_and_the_results_merge() {
    let Some(cluster) = Cluster::start() else { return };
    let project = awkward(cluster.project.write("device_specs/all.toml", DEVICE_SPECS));
    project.spec("wrong", elementwise("x", "if (i < n) y[i] = -x[i];"));
    let work = "it's \"50%j\" $work";
    let common = ["fleet", "--shards", "2", "--work-dir", work, "--results", "all of it.jsonl"];
    project.devmatrix(&common).exits(101).says("wrong::host:rare::n=1000").says("4 done");
    let expected = [AWKWARD, "wrong"].map(|spec| ["plain", "rare"].map(|id| format!("{spec}::host:{id}")));
    assert_eq!(names(project, "all of it.jsonl").join(" ").replace("::n=1000", ""), expected.concat().join(" "));
    assert!(is_whole(project, "all of it.jsonl") && project.path(work).read_dir().unwrap().count() == 0);
    let placed = cluster.ask("squeue", &["-h", "-r", "-t", "all", "-o", "%f %N"]);
    assert_eq!(placed.lines().filter(|line| *line == "rare two").count(), 2, "{placed}");

    project.devmatrix(&[&common[..], &["--device", "plain", "it's a $pec"]].concat()).exits(0);
    assert_eq!(names(project, "all of it.jsonl").len(), 1);
    project.devmatrix(&[&common[..], &["--device", "plain", "misspelt"]].concat()).exits(2).says("no test ran");
}

#[test]
fn with_a_node_killed_midway_each_test_appears_once() {
    let Some(mut cluster) = Cluster::start() else { return };
    let mut fleet = start_and_stall(&cluster.project, "plain");
    cluster.nodes.pop();
    let (status, project) = (fleet.wait(), &cluster.project);
    let log = project.read("fleet.log");
    assert!(status == Some(0) && log.matches("trying it once more").count() == 1, "{log}");
    assert_eq!(names(project, "all.jsonl"), Vec::from_iter((1..=8).map(|n| format!("stalls::host:plain::n={n}"))));
    assert!(is_whole(project, "all.jsonl"));
}

#[test]
fn an_interrupt_cancels_every_job_and_leaves_results_that_cannot_pass() {
    let Some(cluster) = Cluster::start() else { return };
    let mut fleet = start_and_stall(&cluster.project, "rare");
    signal("INT", &[fleet.child.id()]);
    assert_eq!(fleet.wait(), Some(101));
    wait_until("the queue is empty", || cluster.ask("squeue", &["-h"]).is_empty());
    assert_eq!(names(&cluster.project, "all.jsonl").len(), 1);
    cluster.project.devmatrix(&["report", "all.jsonl"]).exits(101);
}

#[test]
fn a_device_that_the_cluster_lacks_is_a_failure() {
    let Some(cluster) = Cluster::start() else { return };
    let specs = "[[device]]\nid = 'absent'\narchitecture = 'accelerator'\nparameters.slurm.partition = 'nightly'\n\
                 [[device]]\nid = 'refused'\nparameters.slurm = { partition = 'nightly', gres = 'gpu:1' }\n";
    let project = awkward(cluster.project.write("device_specs/all.toml", specs));
    let ran =
        project.devmatrix(&["fleet", "--shards", "1", "--results", "all.jsonl", "--", "--api", "host"]).exits(101);
    ran.says("on its second try").says("--require absent=1 is not met").says("refused: `sbatch` failed");
    assert!(!is_whole(project, "all.jsonl"));
}

#[test]
fn slips_are_told_before_anything_is_submitted() {
    let project = Project::new().with_env([("PATH", "/nonexistent")]);
    project.devmatrix(&["fleet"]).exits(2).says("`parameters.slurm`");
    project.write("device_specs/all.toml", DEVICE_SPECS);
    project.devmatrix(&["fleet", "--device", "rarr"]).exits(2).says("rare");
    project.devmatrix(&["fleet", "--", "--sed", "1"]).exits(2).says("--seed");
    project.devmatrix(&["fleet", "--", "--shard", "1/2"]).exits(2).says("--shard cannot be given");
    project.devmatrix(&["fleet"]).exits(2).says("cannot run Slurm's `squeue`");
}

//! `devmatrix fleet` on scripts that stand in for Slurm, for what one cluster on one machine cannot show.

use super::{DEVICE_SPECS, is_whole};
use crate::support::{Project, elementwise};
use std::os::unix::fs::PermissionsExt;

/// Runs the job's one task some seconds later.
const RUNS_LATE: &str = "for script; do :; done; (sleep 7; SLURM_ARRAY_TASK_ID=1 sh \"$script\") >/dev/null 2>&1 &";
const FLEET: &[&str] = &["fleet", "--device", "plain", "--shards", "1", "--results", "all.jsonl"];

/// Each of Slurm's commands logs its arguments in a file of its name, and then runs its script.
fn project(sbatch: &str, squeue: &str) -> Project {
    let project = Project::new();
    for (name, script) in [("sbatch", sbatch), ("squeue", squeue), ("scancel", "")] {
        let path = format!("bin/{name}");
        project.write(&path, format!("#!/bin/sh\necho \"$@\" >> {name}\n{script}\n"));
        std::fs::set_permissions(project.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    project.write("device_specs/all.toml", DEVICE_SPECS).spec("copy", elementwise("x", "if (i < n) y[i] = x[i];"));
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.with_env([("PATH", &*path)])
}

#[test]
fn a_finished_shard_whose_files_show_late_is_not_lost() {
    let project = project(&format!("{RUNS_LATE}\necho 5"), "echo 5 1 COMPLETED None");
    project.devmatrix(FLEET).exits(0);
    assert!(project.read("sbatch").lines().count() == 1 && is_whole(&project, "all.jsonl"));
}

#[test]
fn jobs_are_followed_and_cancelled_on_the_cluster_that_took_them() {
    // The usual cluster has a job of the same number, which has ended.
    let squeue = r#"case "$*" in *--clusters=far*) echo "CLUSTER: far"; echo 5 1 PENDING Priority;;
        *) echo 5 1 CANCELLED None;; esac"#;
    let project = project("echo '5;far'", squeue);
    let flags = ["--sbatch-option=--clusters=near,far", "--time-limit", "6s"];
    project.devmatrix(&[FLEET, &flags].concat()).exits(101).says("waiting (Priority)");
    assert_eq!(project.read("sbatch").lines().count(), 1);
    assert!(project.read("scancel").contains("--clusters=far"));
}

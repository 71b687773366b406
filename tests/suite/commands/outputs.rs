//! What a run writes is its own, and is either whole or seen not to be.

use super::*;
use crate::runners::daemon::Daemon;
use std::fs::File;

const FILES: [&str; 4] = ["--results", "r.jsonl", "--junit", "j.xml"];

#[test]
fn green_files_do_not_outlast_a_run_that_stopped_with_an_error() {
    let project = project();
    project.write("device_specs/small.toml", "[[device]]\nid = 'small'\nparameters.max_elements = 5");
    let errors: [&[&str]; 4] = [
        &["--require", "cuda:h100"],
        &["--specs", "nowhere"],
        &["--resume", "--label", "slow"],
        // This one is found only after the other target's tests have passed.
        &["--axis", "n=100", "--require", "small"],
    ];
    for flags in errors {
        project.devmatrix(&FILES).exits(0);
        project.devmatrix(&["report", "r.jsonl"]).exits(0);
        project.devmatrix(&[&FILES, flags].concat()).exits(2);
        project.devmatrix(&["report", "r.jsonl"]).exits(101).says("incomplete");
        assert!(project.read("j.xml").contains("<failure"), "{flags:?}");
    }
    project.devmatrix(&["mutate", "--results", "r.jsonl", "--specs", "nowhere"]).exits(2);
    assert_eq!(project.read("r.jsonl"), "");
}

#[test]
fn a_second_run_leaves_the_files_of_a_first_alone() {
    let project = on_the_host();
    project.spec("waits", in_c(WAITS)).write("other/quick.toml", in_c(""));
    for resume in [&[][..], &["--resume"]] {
        let mut first = Daemon::start(project.command(BINARY).args(FILES).args(resume), &project.path("log"));
        eventually(|| project.path("started").exists());
        for flags in [&FILES[..2], &FILES[2..], &["--results", "r.jsonl", "--resume"]] {
            project.devmatrix(&[&["--specs", "other"], flags].concat()).exits(2).says("another run");
        }
        project.write("go", "");
        assert_eq!(first.wait(), Some(0));
        project.devmatrix(&["report", "r.jsonl"]).exits(0).says("| `waits` | 1 passed |");
        ["started", "go", "r.jsonl"].iter().for_each(|file| std::fs::remove_file(project.path(file)).unwrap());
    }
    project.devmatrix(&["--results", "both", "--junit", "both"]).exits(2).says("another flag");
}

#[test]
fn a_full_disk_under_any_output_is_an_error_and_no_panic() {
    let (project, full) = (project(), || File::create("/dev/full").unwrap());
    project.run(&[]).exits(0);
    let commands = ["run", "--list", "--format json", "check", "devices", "schema", "report results.jsonl", "--help"];
    for words in commands {
        let command = || {
            let mut command = project.command(BINARY);
            command.args(words.split(' ')).stdout(full());
            command
        };
        let ran = Ran::of(&mut command()).exits(2);
        let errors = Vec::from_iter(ran.stderr.lines().filter(|line| !line.starts_with("note: waiting for")));
        assert_eq!(errors, ["error: cannot write standard output: No space left on device (os error 28)"]);
        Ran::of(command().stderr(full())).exits(2);
    }
    project.devmatrix(&["--logfile", "/dev/full"]).exits(2).says("cannot write /dev/full: No space left");
}

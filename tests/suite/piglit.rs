//! The piglit converter. `cargo test --test suite` builds no example, so its modules are compiled in here.

#[path = "../../examples/piglit/argument.rs"]
mod argument;
#[path = "../../examples/piglit/config.rs"]
mod config;
#[path = "../../examples/piglit/convert.rs"]
mod convert;
#[path = "../../examples/piglit/spec.rs"]
mod spec;

use crate::support::{POCL, Project, available, has_platform, shipped};
use std::path::PathBuf;

fn converted(dir: PathBuf) -> (Project, convert::Summary) {
    let project = Project::new();
    let summary = convert::folders(&project.path("specs"), &[dir]).unwrap();
    project.devmatrix(&["check"]).exits(0);
    (project, summary)
}

#[test]
fn each_subtest_becomes_a_test_with_its_own_verdict() {
    let (project, summary) = converted(shipped("tests/suite/piglit"));
    assert_eq!((summary.files, summary.specs), (3, 11));
    if !has_platform("Portable") {
        return;
    }
    let ran = project.run(POCL);
    for (spec, verdict) in [
        ("traps/001-groups-of-one", "passed"),
        ("traps/002-three-vectors", "passed"),
        ("traps/003-local-null-and-in-place", "passed"),
        ("traps/004-truncated-halves", "passed"),
        ("traps/005-within-2-ulp", "passed"),
        ("traps/006-past-0-ulp", "mismatch"),
        ("traps/007-past-an-absolute-tolerance", "mismatch"),
        ("traps/008-a-number-for-nan", "mismatch"),
        ("traps/009-wrong-three-vectors", "mismatch"),
        ("traps/010-too-short", "out-of-bounds"),
        ("inline/001-wide", "passed"),
    ] {
        assert_eq!(ran.verdict(&format!("piglit/{spec}")), verdict, "{spec}: {}", ran.text());
    }
}

#[test]
fn what_cannot_be_converted_is_named_with_the_reason() {
    let refusals = converted(shipped("tests/suite/piglit")).1.refusals;
    let reasons = [
        "build-only.cl: it has no /*! … !*/ comment",
        "traps.cl: subtest 11 (offset): a launch cannot have a global offset",
        "traps.cl: subtest 12 (no output): it has no output",
        "traps.cl: subtest 13 (too few values): argument 0 has 1 values, but holds 2",
    ];
    assert_eq!(refusals.len(), reasons.len(), "{refusals:?}");
    refusals.iter().zip(reasons).for_each(|(refusal, reason)| assert!(refusal.contains(reason), "{refusal}"));
}

#[test]
fn piglits_own_files_convert_and_pass() {
    let folder = format!("/usr/lib/{}-linux-gnu/piglit/tests/cl/program/execute", std::env::consts::ARCH);
    if !available("piglit", std::fs::exists(&folder).unwrap()) || !has_platform("Portable") {
        return;
    }
    let (project, summary) = converted(folder.into());
    assert!(summary.specs > 20 * summary.refusals.len(), "{:?}", summary.refusals);
    let ran = project.run(&[POCL, &["/atomic_add-local/", "/local-memory/", "/scalar-load-long/"]].concat()).exits(0);
    assert!(ran.tests().filter(|test| test["status"] == "passed").count() >= 8, "{}", ran.text());
}

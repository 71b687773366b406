//! The shipped library, on the devices that plain `cargo test` leaves out.

use crate::support::{HOST, OCLGRIND, Project, RUSTICL, Ran, has_platform, shipped};
use std::collections::BTreeSet;

const LIBRARY: [&str; 18] = [
    "basics/copy",
    "basics/histogram",
    "basics/norm",
    "basics/reduce",
    "basics/roll",
    "basics/scan",
    "basics/transpose",
    "blas/matmul",
    "blas/saxpy",
    "crypto/negacyclic",
    "nn/attention",
    "nn/rmsnorm",
    "nn/softmax",
    "random/philox",
    "random/threefry",
    "signal/dht",
    "signal/fft",
    "signal/fftshift",
];

fn run_shipped(project: &Project, flags: &[&str]) -> Ran {
    let [specs, device_specs] = ["specs", "device_specs"].map(|folder| shipped(folder).display().to_string());
    project.run(&[&["--specs", &specs, "--device-specs", &device_specs], flags].concat()).exits(0)
}

/// Every computation of the library passes, and a case is left out only with `excuse` in its reason.
fn library_passes(project: &Project, device: &[&str], excuse: &str) {
    let ran = run_shipped(project, &[device, &LIBRARY].concat());
    let (passed, others): (Vec<_>, Vec<_>) = ran.tests().partition(|test| test["status"] == "passed");
    for spec in LIBRARY {
        assert!(passed.iter().any(|test| test["spec"] == spec), "no case of {spec} ran");
    }
    for test in others {
        assert!(test["status"] == "ignored" && test["message"].to_string().contains(excuse), "{test}");
    }
}

#[test]
fn rusticl_passes_all_but_double_precision() {
    if has_platform("rusticl") {
        let device = ["--platform-include", "rusticl"];
        library_passes(&Project::new().with_env(RUSTICL), &device, "needs fp64, which the device lacks");
    }
}

#[test]
fn oclgrind_finds_nothing_in_the_cases_that_it_has_time_for() {
    if has_platform("Oclgrind") {
        library_passes(&Project::new(), OCLGRIND, "max_elements");
    }
}

#[test]
fn the_transform_axis_picks_one_half_of_the_negacyclic_products() {
    let transforms = |flags: &[&str]| -> Vec<String> {
        let ran = run_shipped(&Project::new(), &[HOST, &["crypto/negacyclic"], flags].concat());
        assert_eq!(ran.verdict("crypto/negacyclic"), "passed");
        ran.tests().map(|test| test["case"]["transform"].as_str().unwrap().to_owned()).collect()
    };
    let (all, half) = (transforms(&[]), transforms(&["--axis", "transform=NTT"]));
    assert_eq!(2 * half.len(), all.len());
    assert_eq!(BTreeSet::from_iter(half), BTreeSet::from(["NTT".to_owned()]));
}

//! Phones, as far as a stand-in for adb and qemu can show. No phone takes part.

use super::daemon::{having, wait_until};
use super::{FAULTS, awkward, with_faults, with_shipped};
use crate::support::{BINARY, Project, has_platform, has_program};
use std::os::unix::fs::PermissionsExt;

const CPUINFO: &str = "processor\t: 0\nFeatures\t: fp asimd fphp asimdhp dcpop asimddp\nCPU implementer\t: 0x41\n\n";
/// It notes the mask, since this machine need not have those cores.
const TASKSET: &str = "#!/bin/sh\necho \"$1\" >>\"$PHONE/masks\"\nshift\nexec \"$@\"\n";

/// A project that has the shipped phone specs, with this model attached.
pub fn with_phone(model: &str) -> Project {
    let project = with_shipped("phones");
    let getprop = format!("#!/bin/sh\n[ \"$1\" = ro.product.model ] && echo '{model}'\n");
    let scripts =
        [("bin/adb", include_str!("adb.sh")), ("phone/bin/taskset", TASKSET), ("phone/bin/getprop", &getprop)];
    for (path, text) in scripts {
        std::fs::set_permissions(project.write(path, text).path(path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    project.write("phone/proc/cpuinfo", CPUINFO.repeat(8)).write("phone/proc/meminfo", "MemTotal: 11000000 kB\n");
    for folder in ["phone/code", "phone/data/local/tmp"] {
        std::fs::create_dir_all(project.path(folder)).unwrap();
    }
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    let phone = project.path("phone").display().to_string();
    project.with_env([("PATH", path.as_str()), ("PHONE", phone.as_str())])
}

pub fn can_run_aarch64() -> bool {
    has_program("aarch64-linux-gnu-gcc") && has_program("qemu-aarch64-static")
}

#[test]
fn a_phones_big_cores_get_their_verdicts_and_are_left_clean() {
    if !can_run_aarch64() {
        return;
    }
    let project = with_phone("Pixel 6 Pro");
    let ran = with_faults(awkward(&project)).run(&["--device-include", "big-cores"]).exits(101);
    assert!(ran.tests().all(|test| test["target"] == "host:pixel-6-pro-big-cores"));
    assert_eq!(ran.verdict(super::AWKWARD), "passed", "{}", ran.text());
    FAULTS.iter().for_each(|(spec, verdict)| assert_eq!(ran.verdict(spec), *verdict, "{}", ran.text()));
    assert!(project.read("phone/masks").lines().all(|mask| mask == "c0"));
    wait_until("the hung kernel ends", || having(&format!("PHONE={}", project.path("phone").display())).is_empty());
    assert_eq!(std::fs::read_dir(project.path("phone/data/local/tmp")).unwrap().count(), 0);
}

#[test]
fn variables_reach_the_phone_unchanged() {
    if !can_run_aarch64() {
        return;
    }
    let project = with_phone("Any");
    let own = r#"compiler = ["aarch64-linux-gnu-gcc"], runner = ["adb", "-s", "1A2B"]"#;
    let ran = super::reading_a_variable(&project, own).run(&["--device", "far"]).exits(0);
    assert_eq!(ran.verdict("variable"), "passed");
}

#[test]
fn phones_are_left_alone_unless_asked_for_and_then_must_be_the_right_ones() {
    if !can_run_aarch64() {
        return;
    }
    let project = with_phone("moto edge X30");
    awkward(&project).run(&["--device", "pixel-6-pro-all-cores"]).exits(101).says("no device that meets the spec");
    project.run(&["--device", "moto-edge-x30-gpu"]).exits(101).says("Install devmatrix");
    std::fs::remove_dir_all(project.path("phone")).unwrap();
    project.run(&["--device", "pixel-6-pro-all-cores"]).exits(101).says("no devices/emulators found");
    project.run(&["--api", "host"]).exits(0);
}

#[test]
fn opencl_runs_through_a_devmatrix_on_the_phone() {
    if !has_platform("Portable") {
        return;
    }
    let project = with_phone("Any");
    std::os::unix::fs::symlink(BINARY, project.path("phone/data/local/tmp/devmatrix")).unwrap();
    let spec = "[[device]]\nid = 'far'\nmatch = { api = 'opencl', platform_include = ['Portable'] }\n\
                parameters = { runner = ['adb'] }";
    let ran = awkward(project.write("device_specs/far.toml", spec)).run(&["--device", "opencl:far"]).exits(0);
    assert_eq!(ran.verdict(super::AWKWARD), "passed");
    assert!(project.path("phone/data/local/tmp/cache/devmatrix/builds").read_dir().unwrap().count() > 0);
}

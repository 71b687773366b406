//! Discovery, device specs, and choosing targets.

use crate::support::*;
use serde_json::Value;
use std::io::Write;
use std::process::Stdio;

fn project() -> Project {
    let project = Project::new();
    project.spec("copy", elementwise("x", "if (i < n) y[i] = x[i];"));
    project
}

/// The ids of the targets that a run with these flags would use.
fn selected(project: &Project, flags: &[&str]) -> Vec<String> {
    let listing = project.devmatrix(&[&["devices", "--json"], flags].concat()).json();
    let targets = listing["targets"].as_array().unwrap().iter().filter(|target| target["selected"] == true);
    targets.map(|target| target["id"].as_str().unwrap().to_owned()).collect()
}

fn shipped_specs() -> String {
    shipped("device_specs").to_str().unwrap().to_owned()
}

#[test]
fn the_host_runs_with_no_driver_and_no_configuration() {
    let project =
        project().with_env([("OCL_ICD_VENDORS", "none"), ("OCL_ICD_FILENAMES", ""), ("CUDA_VISIBLE_DEVICES", "")]);
    project.write("none/readme", "");
    let ran = project.run(&[]).exits(0);
    assert!(ran.tests().map(|test| test["target"].as_str().unwrap().starts_with("host:")).eq([true]));
    project.run(&["--api", "opencl"]).exits(2).says("there is no opencl device: no driver is installed");
    project
        .run(&["--device-include", "gpu"])
        .exits(2)
        .says("no test ran")
        .says("not selected: it does not match `gpu`");
    project.run(&["--device-include", "gpu", "--allow-empty"]).exits(0);
}

#[test]
fn a_gpu_mask_runs_on_the_gpu_alone_and_ignores_what_it_cannot_do() {
    if !has_platform("rusticl") {
        return;
    }
    let project = Project::new().with_env(RUSTICL);
    let typed = elementwise("x", "if (i < n) y[i] = x[i];").replace("\"f32\"", "\"T\"").replace("float", "T");
    project.spec(
        "typed",
        typed
            .replace("[matrix]", "[matrix]\nT = [\"f32\", \"f64\"]")
            .replace("[kernel]", "[kernel]\ndefines = [\"T\"]"),
    );
    project.spec("inside", elementwise("x", "double wide = x[min(i, n - 1)]; if (i < n) y[i] = wide;"));
    let flags = ["--device-specs", &shipped_specs(), "--device-include", "gpu", "--device-exclude", "nvidia"];
    let ran = project.run(&flags).exits(0).says("f64 needs fp64").says("computations that ran nowhere");
    assert!(ran.tests().all(|test| test["target"] == "opencl:rusticl"));
    assert_eq!((ran.verdict("typed"), ran.verdict("inside")), ("ignored passed".into(), "ignored".into()));
    project.run(&[&flags[..], &["--deny-ignored"]].concat()).exits(101);
}

#[test]
fn one_processor_can_be_several_targets() {
    let project = project();
    project.write(
        "device_specs/cores.toml",
        r#"
        [[device]]
        id = "one-core"
        architecture = "cpu"
        tags = ["pinned"]
        match = { api = "host" }
        parameters = { pinned_cores = [0], max_elements = 10 }

        [[device]]
        id = "on-request"
        tags = ["rare"]
        match = { api = "host" }
        parameters = { default = false }

        [[device]]
        id = "absent"
        host_environment = "android"
        "#,
    );
    assert_eq!(selected(&project, HOST), ["host:one-core"]);
    assert_eq!(selected(&project, &["--api", "host", "--device-include", "cpu"]), ["host:one-core"]);
    assert_eq!(selected(&project, &["--device-include", "CPU,rare"]), ["host:on-request"]);
    assert_eq!(selected(&project, &["--device-include-mask", "on-req"]), ["host:on-request"]);
    assert_eq!(selected(&project, &["--device", "host:on-request"]), ["host:on-request"]);
    project.run(HOST).exits(2).says("`max_elements` is 10").says("all 1 were ignored");
    project.run(&["--api", "host", "--require", "host:on-request"]).exits(0);
    project
        .run(&["--api", "host", "--require", "on-request", "--require", "one-core"])
        .exits(2)
        .says("no test ran on it");
    project.run(&["--api", "host", "--require", "absent"]).exits(2).says("--require absent=1 is not met");
    project.run(&["--api", "host", "--require", "cpu"]).exits(2).says("by a tag, use --device-include");
}

#[test]
fn workers_get_their_cores_and_variables() {
    let project = Project::new();
    project.write(
        "device_specs/d.toml",
        "[[device]]\nid = \"d\"\nparameters = { pinned_cores = [0], env = { MARK = \"a b\" } }",
    );
    let probe = "{ command = [\"sh\", \"-c\", \"echo $MARK; grep Cpus_allowed_list /proc/self/status\"] }";
    project.spec("probe", elementwise("?", "").replace("\"?\"", probe));
    project.run(HOST).says("a b\nCpus_allowed_list:\t0\n");
}

#[test]
fn a_target_that_does_not_meet_requires_gets_one_ignored_test() {
    let project = project();
    let spec = elementwise("x", "").replace("[1000]", "[1, 2, 3]");
    project.spec("tags", format!("{spec}[requires]\ntags = [\"gpu\"]"));
    project.spec("path", format!("{spec}[requires]\narchitecture = \"gpu/nvidia\""));
    project.spec("group", spec.replace("local = [64]", "local = [2048]"));
    project.spec("memory", spec.replace("[1, 2, 3]", "[1000000000000000]").replace("n as u32", "0u32"));
    let ran = project
        .run(HOST)
        .exits(0)
        .says("lacks the tag `gpu`")
        .says("not gpu/nvidia")
        .says("2048 work items")
        .says("PiB");
    let count = |spec: &str| ran.tests().filter(|test| test["spec"] == spec && test["status"] == "ignored").count();
    assert_eq!(["tags", "path", "group", "memory"].map(count), [1, 1, 3, 1]);
}

fn twins() -> Option<Project> {
    let pocl = has_platform("Portable").then(|| project().with_env([("POCL_DEVICES", "pthread pthread")]))?;
    pocl.write("device_specs/d.toml", "[[device]]\nid = \"pocl\"\nmatch = { platform_include = \"portable\" }");
    Some(pocl)
}

#[test]
fn duplicates_run_only_on_request_and_have_ids_of_their_own() {
    let Some(project) = twins() else { return };
    assert_eq!(selected(&project, POCL), ["opencl:pocl"]);
    assert_eq!(
        selected(&project, &[POCL, &["--include-duplicate-devices"]].concat()),
        ["opencl:pocl", "opencl:pocl-2"]
    );
    let listing = project.devmatrix(&["devices", "--json"]).json();
    let second = listing["targets"].as_array().unwrap().iter().find(|target| target["id"] == "opencl:pocl-2").unwrap();
    let ran = project.run(&["--device", second["index"].as_str().unwrap()]).exits(0);
    assert!(ran.tests().map(|test| &test["target"]).eq(["opencl:pocl-2"]));
    project.run(&[POCL, &["--require", "pocl=2"]].concat()).exits(0).says("2 passed");
    project.run(&[POCL, &["--require", "pocl=3"]].concat()).exits(2);
}

#[test]
fn the_menu_asks_only_where_there_is_a_choice() {
    let Some(project) = twins() else { return };
    let answer = |answers: &str| {
        let flags = ["--interactive", "--list", "--platform-include", "host|Portable", "--device-exclude", "gpu"];
        let mut menu = project
            .command(BINARY)
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        menu.stdin.take().unwrap().write_all(answers.as_bytes()).unwrap();
        let done = menu.wait_with_output().unwrap();
        (done.status.code(), String::from_utf8(done.stdout).unwrap())
    };
    assert!(answer("\n").1.starts_with("copy::host:"));
    assert_eq!(answer("9\n1\n1\n").1, "copy::opencl:pocl-2::n=1000: test\n");
    assert_eq!(answer("1\n").0, Some(2));
}

#[test]
fn a_driver_that_crashes_or_hangs_in_discovery_is_a_failed_test() {
    if !has_platform("Portable") {
        return;
    }
    let project = project().with_env([("OCL_ICD_VENDORS", "drivers"), ("OCL_ICD_FILENAMES", "")]);
    for (name, body) in [("crashes", "__builtin_trap();"), ("hangs", "for (;;) pause();")] {
        project.write(
            "driver.c",
            format!("#include <unistd.h>\n__attribute__((constructor)) static void start(void) {{ {body} }}"),
        );
        Ran::of(project.command("cc").args(["-shared", "-fPIC", "driver.c", "-o", &format!("{name}.so")])).exits(0);
        project.write(&format!("drivers/{name}.icd"), project.path(&format!("{name}.so")).to_str().unwrap());
    }
    let ran = project.run(&["--timeout", "5s"]).exits(101);
    let cause = |name: &str| ran.tests().find(|test| test["name"] == name).map(|test| test["cause"].clone());
    assert_eq!(cause("discovery::opencl:crashes.so").unwrap(), "crash");
    assert_eq!(cause("discovery::opencl:hangs.so").unwrap(), "timeout");
    assert_eq!(ran.verdict("copy"), "passed");
}

#[test]
fn query_finds_device_specs_that_are_not_here() {
    let ids = |flags: &[&str]| {
        let found = Project::new()
            .devmatrix(&[&["query", "--json", "--device-specs", &shipped_specs()], flags].concat())
            .json();
        found.as_array().unwrap().iter().map(|spec| spec["id"].clone()).collect::<Vec<Value>>()
    };
    assert_eq!(
        ids(&["--architecture", "cpu", "--host-environment", "android"]),
        ["pixel-6-pro-all-cores", "pixel-6-pro-big-cores"]
    );
    assert_eq!(ids(&["--host-environment", "android", "--tag", "big-cores"]), ["pixel-6-pro-big-cores"]);
    assert_eq!(ids(&["--architecture", "gpu/nvidia"]), ["gcp-a2-highgpu-1g", "h100"]);
    assert!(ids(&["--architecture", "gpu/nvid"]).is_empty());
    Project::new().devmatrix(&["query", "--tag", "fp46"]).exits(2).says("did you mean");
}

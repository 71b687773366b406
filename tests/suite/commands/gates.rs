//! A run that has not checked what it was asked to does not succeed.

use super::*;

#[test]
fn a_shard_may_be_empty_only_if_another_has_a_test() {
    let project = project();
    project.spec("gpu", format!("{}[requires]\ntags = [\"gpu\"]", elementwise("x", COPY)));
    for shard in ["1/2", "2/2"] {
        let run = |flags: &[&str]| project.devmatrix(&[flags, &["--shard", shard]].concat());
        run(&["--exact", "first::host:here::n=1", "--require", "here"]).exits(0);
        run(&["frist"]).exits(2).says("none matches the filters");
        run(&["gpu"]).exits(2).says("all 1 were ignored");
        run(&["bench"]).exits(2).says("no case is a benchmark");
        run(&["bench", "--allow-empty", "--require", "here"]).exits(0);
    }
}

#[test]
fn a_required_device_needs_a_test_in_some_shard() {
    let project = project();
    project.write("device_specs/small.toml", "[[device]]\nid = 'small'\nparameters.max_elements = 5");
    let run = |axis| project.devmatrix(&["--axis", axis, "--shard", "1/2", "--require", "small"]);
    run("n=1").exits(0);
    run("n=100").exits(2).says("--require small=1 is not met");
}

#[test]
fn empty_arrays_are_an_edge_case_and_never_the_whole_check() {
    let project = project();
    project.spec("edge", elementwise("x", COPY).replace("[1000]", "[0, 10]"));
    project.spec("never", elementwise("x", "y[i] = 99;").replace("[1000]", "[0]"));
    let ran = project.run(&[]).exits(101).says("no element was compared");
    assert_eq!([ran.verdict("edge"), ran.verdict("never")], ["passed", "vacuous"]);
    under_nextest(&project, "never::host:here::n=0").exits(101);
    under_nextest(&project, "edge::host:here::n=0").exits(0);
    project.run(&["edge", "--axis", "n=0"]).exits(2).says("no element was compared");
    project.run(&["edge", "--shard", "1/2"]).exits(0);
    project.run(&["edge", "--axis", "n=0", "--allow-empty"]).exits(0);
    project.devmatrix(&["report", "results.jsonl"]).exits(2).says("no element was compared");
}

#[test]
fn a_flag_that_would_have_no_effect_is_refused() {
    let project = project();
    let idle = [
        ("run --threshold 1%", "--threshold has no effect outside `bench`"),
        ("--patience 3s", "--patience has no effect outside `bench`"),
        ("bench --threshold 1%", "--threshold has no effect without --against"),
        ("bench --against old --patience 3s", "--patience has no effect with --against"),
        ("--list --results out", "--results has no effect with --list"),
        ("bench --list --junit out", "--junit has no effect with --list"),
        ("--list --dump out", "--dump has no effect with --list"),
        ("--shuffle", "--shuffle has no effect"),
        ("--interactive --device here", "--device has no effect with --interactive"),
        ("report r.jsonl --history past", "--history has no effect without --html"),
        ("fleet --device here -- --patience 3s", "--patience has no effect outside `bench`"),
    ];
    for (command, error) in idle {
        project.devmatrix(&Vec::from_iter(command.split(' '))).exits(2).says(error);
    }
    project.devmatrix(&["--quiet", "--format", "json"]).exits(0).says(r#""type": "suite""#);
    // A variable is set for many commands at once.
    let project = project.with_env([("DEVMATRIX_RESULTS", "out"), ("DEVMATRIX_THRESHOLD", "1%")]);
    assert_eq!(listed(&project, &[]).len(), 6);
    assert!(!project.path("out").exists());
}

/// A project whose only OpenCL driver is the file `driver.so`, which is not there yet.
fn with_own_driver() -> Project {
    let project = Project::new().with_env([("OCL_ICD_VENDORS", "drivers"), ("OCL_ICD_FILENAMES", "")]);
    project.write("drivers/own.icd", project.path("driver.so").to_str().unwrap()).spec("copy", elementwise("x", COPY));
    project
}

#[test]
fn a_name_filter_does_not_hide_a_driver_that_crashed() {
    if has_platform("Portable") {
        let project = with_own_driver();
        project.run(&[]).exits(0).says("there is no opencl device: driver.so");
        project.write("driver.c", "__attribute__((constructor)) static void start(void) { __builtin_trap(); }");
        Ran::of(project.command("cc").args(["-shared", "-fPIC", "driver.c", "-o", "driver.so"])).exits(0);
        project.run(&["copy"]).exits(101).says("discovery::opencl:driver.so");
        project.run(&["copy", "--skip", "discovery::"]).exits(0);
    }
}

#[test]
fn a_driver_that_is_installed_but_does_not_load_fails_the_run() {
    if has_platform("Portable") {
        let project = with_own_driver();
        project.write("driver.so", "This is no library, though it is long enough to hold the header of one.\n");
        let ran = project.run(&["copy"]).exits(101).says("discovery::opencl:driver.so").says("does not load");
        assert_eq!(ran.verdict("copy"), "passed");

        // One that loads, and has no platform, is only a note.
        Ran::of(project.write("driver.c", "").command("cc").args(["-shared", "driver.c", "-o", "driver.so"])).exits(0);
        project.run(&[]).exits(0).says("there is no opencl device: driver.so");
    }
}

#[test]
fn a_c_compiler_that_does_not_work_fails_the_run_and_a_missing_one_is_a_note() {
    let listing = |compiler| Project::new().with_env([("CC", compiler)]).devmatrix(&["devices"]);
    listing("false").exits(101).says("discovery::host:driver: FAILED: the C compiler does not work");
    listing("no-such-compiler").exits(0).says("host: there is no C compiler");
}

#[test]
fn a_driver_that_is_lost_to_a_full_cache_fails_the_run() {
    let project = with_own_driver().with_env([("DEVMATRIX_CACHE_DIR", "cache")]);
    project.write("cache/empty", "").write("drivers/second.icd", "second.so");
    let in_namespace = |script: &str| Ran::of(project.command("unshare").args(["-rm", "sh", "-c", script, BINARY]));
    let mount = "mount -t tmpfs -o size=2m none cache";
    if available("a mount namespace", has_program("unshare") && in_namespace(mount).code == Some(0)) {
        // One page is left, which is enough to open the cache and to set the first driver up.
        let fill = "echo > cache/page && { cat /dev/zero > cache/rest; rm cache/page; }";
        let ran = in_namespace(&format!(r#"{mount} && "$0" --api host && {fill} && "$0" copy"#));
        ran.exits(101).says("test discovery::").says("second.so: cannot write to the build cache");
    }
}

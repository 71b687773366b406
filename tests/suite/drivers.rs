//! The limits and habits of drivers and sanitizers. `stand_ins/` imitates those that need hardware which is not here.

use crate::existing::{changed, judge};
use crate::support::*;
use std::os::unix::fs::PermissionsExt;

/// Builds a file of `stand_ins/` into a library in the project, linked to `real`.
pub fn stand_in(project: &Project, source: &str, library: &str, real: &[&str]) {
    project.write(library, "");
    let mut command = project.command("cc");
    command.args(["-shared", "-fPIC", "-o", library]).arg(shipped("tests/suite/stand_ins").join(source));
    Ran::of(command.arg("-Wl,--no-as-needed").args(real)).exits(0);
}

fn in_opencl(arrays: &str, source: &str, launch: &str) -> String {
    format!("[arrays]\n{arrays}\n[kernel]\nlanguage = 'opencl'\nsource = '''{source}'''\n[[launch]]\n{launch}\n")
}

#[test]
fn a_reference_is_held_to_the_hosts_largest_group() {
    let spec = elementwise("x", "LOCAL_BARRIER; if (i < n) y[i] = x[i];");
    let project = Project::new();
    project.spec("wide", changed(&spec, "[64]", "[2048]"));
    let user = changed(&spec, "expect = \"x\"", "expect = { spec = \"wide\" }");
    judge(&project, &[HOST], &[("user", user, "spec", "2048 work items, and the device runs at most 1024")]);
}

#[test]
fn a_loaded_binary_keeps_its_options() {
    let spec = in_opencl(
        "x = { type = 'f32', shape = [1], init = 1e-39 }\nflushed = { type = 'i32', shape = [1], expect = 1 }",
        "kernel void run(global float *x, global int *flushed) { *flushed = as_int(*x * 3) == 0; }",
        "call = 'run(x, flushed)'\nglobal = [1]",
    );
    let flushing = changed(&spec, "source", "options = ['-cl-denorms-are-zero']\nsource");
    if has_platform("Portable") {
        judge(&Project::new(), &[POCL], &[("flushing", flushing, "passed", ""), ("plain", spec, "mismatch", "")]);
    }
}

#[test]
fn guard_bands_count_against_the_largest_buffer() {
    if !has_platform("Portable") {
        return;
    }
    let project = Project::new().with_env([("POCL_MEMORY_LIMIT", "1")]);
    let listing = project.devmatrix(&[&["devices", "--json"], POCL].concat()).json();
    let target = listing["targets"].as_array().unwrap().iter().find(|target| target["selected"] == true).unwrap();
    let bytes = &target["limits"]["max_allocation"];
    let spec = in_opencl(
        &format!(
            "room = {{ type = 'u8', shape = [{bytes}], scratch = true }}\ny = {{ type = 'i32', shape = [1], expect = 1 }}"
        ),
        "kernel void run(global uchar *room, global int *y) { *y = 1; }",
        "call = 'run(room, y)'\nglobal = [1]",
    );
    judge(&project, &[POCL], &[("largest", spec, "ignored", "with its guard bands")]);
}

/// Runs on each device of `backend` with arrays of `constant` memory, from 64 KiB, which all have room for, to 32 MiB.
pub fn constant_memory_has_its_limit(backend: &[&str]) {
    let spec = |count: usize| {
        in_opencl(
            &format!(
                "x = {{ type = 'i32', shape = [{count}], init = 7 }}\ny = {{ type = 'i32', shape = [1], expect = 7 }}"
            ),
            &format!("kernel void run(constant int *x, global int *y) {{ *y = x[{count} - 1]; }}"),
            "call = 'run(x, y)'\nglobal = [1]",
        )
    };
    let specs =
        [("fits", spec(1 << 14), "passed", ""), ("large", spec(1 << 23), "ignored", "bytes of constant memory")];
    judge(&Project::new(), &[backend], &specs);
}

#[test]
fn an_array_past_the_constant_buffers_limit_is_ignored() {
    if has_platform("Portable") {
        constant_memory_has_its_limit(POCL);
    }
}

#[test]
fn amds_larger_groups_are_tried() {
    if !has_platform("Portable") {
        return;
    }
    let project = Project::new().with_env([("OPENCL_DYLIB_PATH", "./amd.so")]);
    stand_in(&project, "amd.c", "amd.so", &["-l:libOpenCL.so.1"]);
    let spec = |items: usize| {
        in_opencl(
            &format!("y = {{ type = 'i32', shape = [{items}], expect = 1 }}"),
            &format!(
                "kernel __attribute__((reqd_work_group_size({items}, 1, 1))) void run(global int *y) {{ y[get_global_id(0)] = 1; }}"
            ),
            &format!("call = 'run(y)'\nglobal = [{items}]\nlocal = [{items}]"),
        )
    };
    judge(&project, &[POCL], &[("most", spec(1024), "passed", ""), ("more", spec(2048), "ignored", "at most 1024")]);
}

#[test]
fn two_drivers_with_one_platform_keep_their_devices_and_one_driver_counts_once() {
    if !has_platform("Portable") {
        return;
    }
    let project = Project::new().with_env([("OCL_ICD_VENDORS", "drivers"), ("OCL_ICD_FILENAMES", "")]);
    stand_in(&project, "basic-pocl.c", "basic.so", &["-l:libpocl.so.2"]);
    std::fs::copy(project.path("basic.so"), project.path("again.so")).unwrap();
    project.write("drivers/pocl.icd", "libpocl.so.2");
    for name in ["basic", "again"] {
        project.write(&format!("drivers/{name}.icd"), project.path(&format!("{name}.so")).to_str().unwrap());
    }
    project.spec("copy", elementwise("x", "if (i < n) y[i] = x[i];"));
    project.run(&["--api", "opencl", "--include-duplicate-devices"]).exits(0).says("2 passed");
}

#[test]
fn a_test_passes_under_compute_sanitizer_only_with_a_clean_summary_and_exit() {
    const CLEAN: &str = "========= ERROR SUMMARY: 0 errors\n";
    let endings = [
        (CLEAN.to_owned(), "0", "passed", ""),
        ("========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n".into(), "0", "passed", ""),
        (format!("========= Internal Sanitizer Error: no memory\n{CLEAN}"), "0", "launch", "no memory"),
        (format!("========= A report of a new kind\n=========     at k.cu:3\n{CLEAN}"), "0", "launch", "k.cu:3"),
        ("========= Program hit an error\n========= ERROR SUMMARY: 1 error\n".into(), "0", "launch", "Program hit"),
        (format!("unfinished========= Invalid __global__ read\n{CLEAN}"), "0", "out-of-bounds", "read"),
        (CLEAN.into(), "9", "launch", "exit status: 9"),
        (String::new(), "0", "launch", "no summary"),
    ];
    for (report, status, verdict, words) in endings {
        let project = Project::new().with_env([("REPORT", report.as_str()), ("STATUS", status)]);
        project.write("compute-sanitizer", include_str!("stand_ins/compute-sanitizer.sh"));
        std::fs::set_permissions(project.path("compute-sanitizer"), PermissionsExt::from_mode(0o755)).unwrap();
        project.write("device_specs/d.toml", "[[device]]\nid = 'd'\nparameters = { runner = ['./compute-sanitizer'] }");
        let spec = elementwise("x", "if (i < n) y[i] = x[i];");
        judge(&project, &[&["--device", "host:d"]], &[("copy", spec, verdict, words)]);
    }
}

#[test]
fn a_built_in_that_only_an_option_or_a_macro_names_causes_no_message() {
    let ways = [("-D NARROW=convert_uchar_sat", ""), ("", "#define TO(T) convert_##T##_sat\n#define NARROW TO(uchar)")];
    for (options, head) in ways.into_iter().filter(|_| has_platform("Portable")) {
        let spec = format!(
            "arrays.y = {{ type = 'u8', shape = [1], expect = 255 }}\nlaunch = [{{ call = 'run(y)', global = [1] }}]\n\
             [kernel]\nlanguage = 'opencl'\noptions = '{options}'\n\
             source = '''\n{head}\nkernel void run(global uchar *y) {{ *y = NARROW(300); }}'''"
        );
        let project = Project::new().with_env([("POCL_KERNEL_CACHE", "0")]);
        let ran = project.spec("narrow", spec).run(&[POCL, &["--nocapture", "--cache-dir", "cache"]].concat()).exits(0);
        assert!(!ran.text().contains("generated"), "{}", ran.text());
    }
}

//! Sources that come from a command or a raw string, and folders that come from the environment.

use crate::existing::{changed, judge};
use crate::support::{HOST, Project, backends, elementwise};

fn with_source(lines: &str) -> String {
    let spec = elementwise("GAIN * x", "");
    let (start, end) = (spec.find("source =").unwrap(), spec.find("[[launch]]").unwrap());
    format!("{}defines = [\"GAIN\"]\n{lines}\n{}", &spec[..start], &spec[end..])
        .replace("n = [1000]", "n = [1024]\nGAIN = [2, 3]")
}

const HEAD: &str = "KERNEL void run(uint n, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {";

#[test]
fn a_command_prints_the_source_for_each_build_and_is_run_again_after_an_edit() {
    let script = format!("echo '{HEAD}'\necho \"y[get_global_id(0)] = ${{1#GAIN=}} * x[get_global_id(0)]; }}\"\n");
    let project = Project::new();
    project.write("specs/print.sh", &script).write("specs/fail.sh", "echo no template >&2; exit 3");
    let printed = |script: &str| with_source(&format!("source = {{ command = [\"sh\", \"{script}\"] }}"));
    let specs = [("right", printed("print.sh"), "passed", ""), ("fails", printed("fail.sh"), "build", "no template")];
    judge(&project, &backends(), &specs);
    project.write("specs/print.sh", changed(&script, "* x", "+ x"));
    assert_eq!(project.run(HOST).verdict("right"), "mismatch");
}

#[test]
fn a_file_of_raw_strings_runs_as_it_is_and_keeps_its_lines() {
    let file = format!(
        "// A header.\nR\"(\n{HEAD}\n)\" // A split.\nR\"end(\ny[get_global_id(0)] = GAIN * x[get_global_id(0)]; }}\n)end\"\n"
    );
    let project = Project::new();
    project.write("specs/right.kernel", &file).write("specs/wrong.kernel", changed(&file, "* x", "* z"));
    let specs = [
        ("right", with_source("file = \"right.kernel\""), "passed", ""),
        ("wrong", with_source("file = \"wrong.kernel\""), "build", "wrong.kernel:6"),
    ];
    judge(&project, &backends(), &specs);
}

#[test]
fn include_takes_environment_variables() {
    let spec = with_source("include = [\"${KERNELS}/headers\"]\nsource = '#include \"run.h\"'");
    let project = Project::new();
    project.write("far away/headers/run.h", format!("{HEAD} y[get_global_id(0)] = GAIN * x[get_global_id(0)]; }}"));
    project.spec("run", spec).devmatrix(&["check"]).exits(2).says("`KERNELS` is not set").says("run.toml:");
    let folder = project.path("far away").display().to_string();
    project.with_env([("KERNELS", &*folder)]).run(HOST).exits(0);
}

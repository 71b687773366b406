//! What this suite does with a test whose driver or tool is missing.

use crate::support::*;

fn run_own_test(name: &str, variables: &[(&str, &str)]) -> Ran {
    let project = Project::new().with_env(variables.iter().copied());
    Ran::of(project.command(std::env::current_exe().unwrap()).args(["--exact", name]))
}

#[test]
fn a_test_that_lacks_its_tool_is_ignored_or_is_told_to_fail() {
    const NAME: &str = "cuda::portable_kernels_compile_with_no_gpu";
    let mut command = Project::new().command(std::env::current_exe().unwrap());
    command.current_dir(shipped("")).env_remove("CUDA_HOME").args(["--exact", NAME]);
    Ran::of(&mut command).exits(0).says("0 passed; 0 failed; 1 ignored");
    Ran::of(command.env("DEVMATRIX_TEST_EVERYTHING", "1")).exits(101).says("CUDA_HOME is missing");
}

#[test]
fn a_test_that_finds_no_gpu_is_ignored_or_is_told_to_fail() {
    const NAME: &str = "isolation::on_a_gpu_variables_start_afresh_in_each_test";
    const HIDDEN: (&str, &str) = ("CUDA_VISIBLE_DEVICES", "-1");
    run_own_test(NAME, &[HIDDEN, ("DEVMATRIX_TEST_EVERYTHING", "1")]).exits(0).says("0 passed; 0 failed; 1 ignored");
    run_own_test(NAME, &[HIDDEN, ("DEVMATRIX_TEST_GPU", "1")]).exits(101).says("a CUDA device is missing");
}

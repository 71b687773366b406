//! devmatrix as pip installs it, and the parts of CUDA that it takes from other wheels.

use crate::cuda::has_toolkit;
use crate::pytest::with_suites;
use crate::support::{BINARY, Project, Ran, has_program, python, shipped, skip};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const SPEC: &str = r#"arrays.y = { type = "f16", shape = [1], expect = 1 }
launch = [{ call = "store(y)", global = [1], local = [1] }]
[kernel]
language = "cuda"
source = """
#include <cuda_fp16.h>
#include <only_in_triton.h>
__global__ void store(half *y) { *y = 1.0f; }
"""
"#;

/// NVRTC has none of these headers, nor the names that nvcc gives every file.
const STANDARD: &str = r#"arrays.y = { type = "i64", shape = [1], expect = 1 }
launch = [{ call = "store(y)", global = [1], local = [1] }]
[kernel]
language = "cuda"
source = """
#include <assert.h>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
constexpr float lowest = -INFINITY;
static_assert(lowest < -FLT_MAX && 1 + FLT_EPSILON > 1 && sizeof(std::uintptr_t) == 8 && UINT32_MAX == ~0u, "");
__global__ void store(int64_t *y) {
    assert(std::isnan(NAN));
    *y = std::uint8_t(std::fmax(lowest, std::exp(float(*y < INT_MAX) * float(M_PI))));
}
"""
"#;

/// Makes a virtual environment, and returns its folder of packages.
fn new_environment(project: &Project) -> PathBuf {
    Ran::of(project.command("python3").args(["-m", "venv", "--without-pip", "env"])).exits(0);
    packages_of(&project.path("env"))
}

fn packages_of(environment: &Path) -> PathBuf {
    let ask = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
    Ran::of(Project::new().command(environment.join("bin/python3")).args(ask)).exits(0).stdout.into()
}

/// Checks an environment that the wheel is installed in. Its program is not on the PATH, and pytest is not told of it.
pub fn has_the_package_and_its_plugin(environment: &Path) {
    let packages = packages_of(environment);
    assert!(packages.join("devmatrix/py.typed").is_file());
    let Some(project) = with_suites() else { return };
    let mut pytest = project.command(python());
    pytest.env("PYTHONPATH", packages).args(["-m", "pytest", "--devmatrix", "test_sharpened.py", "test_check.py"]);
    Ran::of(pytest.args(["-k", "gradient"])).exits(1).says("lean one way").says("2 failed, 2 passed");
}

/// Lays out the toolkit's NVRTC and headers as wheels do.
fn imitate_wheels(packages: &Path, libraries: &str, headers: &str) {
    let home = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap());
    let roots = [home.join("targets/x86_64-linux"), home.join("targets/sbsa-linux"), home];
    let root = roots.iter().find(|root| root.join("include/cuda_fp16.h").exists()).unwrap();
    for (folder, real) in [(libraries, "lib"), (headers, "include")] {
        std::fs::create_dir_all(packages.join(folder).parent().unwrap()).unwrap();
        symlink(root.join(real), packages.join(folder)).unwrap();
    }
    let triton = packages.join("triton/backends/nvidia/include");
    std::fs::create_dir_all(&triton).unwrap();
    std::fs::write(triton.join("only_in_triton.h"), "").unwrap();
}

#[test]
fn nvrtc_and_its_headers_are_found_in_the_wheels_of_cuda_12_and_13() {
    if ["/usr/local/cuda", "/opt/cuda"].iter().any(|toolkit| Path::new(toolkit).exists()) {
        return skip("this machine's toolkit cannot be hidden".into());
    }
    let layouts =
        [("nvidia/cuda_nvrtc/lib", "nvidia/cuda_runtime/include"), ("nvidia/cu13/lib", "nvidia/cu13/include")];
    for (libraries, headers) in layouts.into_iter().filter(|_| has_toolkit() && has_program("python3")) {
        let project = Project::new();
        imitate_wheels(&new_environment(project.spec("store", SPEC)), libraries, headers);
        let installed = project.path("env/bin/devmatrix");
        std::fs::hard_link(BINARY, &installed).or_else(|_| std::fs::copy(BINARY, &installed).map(drop)).unwrap();
        let check = |program: &Path, variables: &[(&str, PathBuf)]| {
            let mut command = project.command(program);
            command.env_clear().envs(variables.to_vec());
            Ran::of(command.args(["check", "--cuda-arch", "sm_90", "--cache-dir", "cache"]))
        };
        check(BINARY.as_ref(), &[]).exits(2).says("neither NVRTC nor nvcc");
        check(&installed, &[]).exits(0).says("1 builds");
        check(BINARY.as_ref(), &[("PATH", project.path("env/bin"))]).exits(0);
        check(BINARY.as_ref(), &[("DEVMATRIX_PYTHON", project.path("env/bin/python3"))]).exits(0);

        let implicit = SPEC.replace("= 1.0f", "= INFINITY");
        let for_nvrtc = SPEC.replace("__global__", "typedef long long int64_t;\n__global__");
        project.spec("standard", STANDARD).spec("implicit", implicit).spec("for-nvrtc", for_nvrtc);
        project.spec("tma", std::fs::read_to_string(shipped("specs/cuda/tma-transpose.toml")).unwrap());
        check(&installed, &[]).exits(0).says("5 builds");
        project.spec("standard", STANDARD.replace("<cmath>", "<vector>"));
        check(&installed, &[]).exits(2).says("needs nvcc");
    }
}

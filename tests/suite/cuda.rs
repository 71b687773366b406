//! CUDA sources: compiled by the toolkit in `CUDA_HOME`, and run where there is a GPU.

use crate::cache::{define, storing_value};
use crate::drivers::{constant_memory_has_its_limit, stand_in};
use crate::existing::{all_end, changed, judge, shipped_with, sixteen_bit_specs};
use crate::support::{Project, Ran, available, available_or_fail_under, backends, has_program, shipped};

const CUDA: &[&str] = &["--api", "cuda"];
const CUDA_SPECS: [&str; 2] = ["filter", "rmsnorm"];
/// NVRTC has no system headers, so this sends a file to nvcc.
const HOST_CODE: &str = "#include <stdio.h>\nint main() { puts(\"host\"); }\n";

const SCALE: &str = r#"#include "factor.cuh"
static __device__ float offsets[4];
namespace {
struct Range { int first, end; };
template <class T, bool SHIFTS> __global__ void scale(Range range, float2 gains, const T *x, T *y) {
    int i = range.first + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < range.end) y[i] = FACTOR * gains.y * x[i] + (SHIFTS ? offsets[i % 4] : 0);
}
}
"#;

const SCALE_SPEC: &str = r#"[structs]
Range = "first: i32, end: i32"
[arrays]
offsets = { type = "f32", shape = [4], init = [1, 2, 3, 4], symbol = "offsets" }
x = { type = "f32", shape = [100], init = "uniform(-1, 1)" }
y = { type = "f32", shape = [100], expect = "|i| 6 * x[i] + offsets[i % 4]" }
[kernel]
file = "../my kernels/scale.cu"
include = ["../en-têtes (l'été)"]
[[launch]]
call = "scale<f32, true>(Range { first: 0, end: 100 }, [1, 3] as f32, x, y)"
global = [100]
local = [32]
"#;

/// Each of 32 threads stores `a * its index + b`.
const RAMP: &str = "
.version 7.0
.target sm_75
.address_size 64
.visible .entry _Z4rampPffi(.param .u64 y, .param .b32 a, .param .u32 b) {
    .reg .b32 %i, %b;
    .reg .f32 %a, %x, %shift;
    .reg .b64 %y;
    ld.param.u64 %y, [y];
    ld.param.b32 %a, [a];
    ld.param.u32 %b, [b];
    mov.u32 %i, %tid.x;
    cvt.rn.f32.u32 %x, %i;
    cvt.rn.f32.s32 %shift, %b;
    fma.rn.f32 %x, %a, %x, %shift;
    mad.wide.u32 %y, %i, 4, %y;
    st.f32 [%y], %x;
    ret;
}
";

const RAMP_SPEC: &str = r#"[arrays]
y = { type = "f32", shape = [32], expect = "|i| 0.5 * i - 3" }
[kernel]
file = "../ramp.ptx"
[[launch]]
call = "ramp(y, 0.5f32, -3i32)"
groups = [1]
local = [32]
"#;

pub fn has_toolkit() -> bool {
    available("a CUDA toolkit in CUDA_HOME", std::env::var_os("CUDA_HOME").is_some())
}

pub fn finds_gpu() -> bool {
    let listing = Project::new().devmatrix(&["devices", "--json"]).json();
    listing["targets"].as_array().unwrap().iter().any(|target| target["api"] == "cuda")
}

/// CI has none, so a variable of its own makes that a failure.
pub fn has_gpu() -> bool {
    available_or_fail_under("DEVMATRIX_TEST_GPU", "a CUDA device", finds_gpu())
}

/// The flags for the host and PoCL, and for CUDA where there is a GPU.
pub fn backends_with_gpu() -> Vec<&'static [&'static str]> {
    backends().into_iter().chain(finds_gpu().then_some(CUDA)).collect()
}

fn sources() -> Project {
    let project = Project::new();
    project
        .write("my kernels/scale.cu", SCALE)
        .write("my kernels/hosted.cu", format!("{SCALE}{HOST_CODE}"))
        .write("my kernels/broken.cu", changed(SCALE, "x[i]", "z[i]"))
        .write("en-têtes (l'été)/factor.cuh", "#define FACTOR 2\n")
        .write("ramp.ptx", RAMP);
    project
}

fn hosted_spec() -> String {
    changed(SCALE_SPEC, "scale.cu", "hosted.cu")
}

fn check(project: &Project) -> Ran {
    project.devmatrix(&["check", "--cuda-arch", "sm_90"])
}

#[test]
fn the_shipped_cuda_kernels_compile_with_no_gpu() {
    if has_toolkit() {
        check(&shipped_with(&[])).exits(0).says("6 builds for sm_90");
    }
}

#[test]
fn portable_kernels_compile_with_no_gpu() {
    if has_toolkit() {
        let project = Project::new();
        sixteen_bit_specs().iter().for_each(|(name, text, ..)| _ = project.spec(name, text));
        check(project.write("specs/saxpy.toml", std::fs::read(shipped("specs/blas/saxpy.toml")).unwrap())).exits(0);
    }
}

#[test]
fn calls_are_held_against_the_signature_from_either_compiler() {
    if !has_toolkit() {
        return;
    }
    let mistakes = [
        (", x, y)", ", y)", "takes 4 arguments, but the call has 3"),
        ("end: i32", "end: i64", "is `8-byte struct`, but the call gives a `Range` of 16 bytes"),
        ("[1, 3] as f32", "[1, 3] as i32", "is `float2`, but the call gives 2 values of i32"),
        ("x = { type = \"f32\"", "x = { type = \"f16\"", "is `float *`, but the call gives `x`, an array of f16"),
    ];
    for spec in [SCALE_SPEC.to_owned(), hosted_spec()] {
        let project = sources();
        check(project.spec("right", &spec)).exits(0).says("1 builds");
        for (from, to, words) in mistakes {
            check(project.spec("wrong", changed(&spec, from, to))).exits(2).says(words).says("wrong.toml:11");
        }
    }
}

#[test]
fn a_compilers_error_names_the_users_line_or_the_call() {
    if has_toolkit() {
        let project = sources();
        project.spec("broken", changed(SCALE_SPEC, "scale.cu", "broken.cu"));
        project.spec("misnamed", changed(SCALE_SPEC, "symbol = \"offsets\"", "symbol = \"shifts\""));
        check(&project).exits(2).says("my kernels/broken.cu(7)").says("\"shifts\" is undefined");
    }
}

#[test]
fn either_compilers_headers_are_followed() {
    let routes = [
        ("", "--pre-include=$PWD/far/value.h"),
        ("#include <value.h>", "--include-path=$PWD/far"),
        ("#include <stdio.h>\n#include <value.h>", "--options-file $PWD/flags"),
    ];
    for (head, options) in routes.into_iter().filter(|_| has_toolkit()) {
        let project = storing_value("cuda", head, options);
        define(project.write("flags", format!("-I{}", project.path("far").display())), "far/value.h", "1");
        check(&project).exits(0);
        define(&project, "far/value.h", "z");
        check(&project).exits(2).says("\"z\" is undefined");
    }
}

#[test]
fn a_gpu_that_the_toolkit_does_not_know_is_not_blamed_on_the_kernel() {
    for spec in [SCALE_SPEC.to_owned(), hosted_spec()].into_iter().filter(|_| has_toolkit()) {
        let project = sources();
        project.spec("scale", spec).devmatrix(&["check", "--cuda-arch", "sm_990"]).exits(0);
        project.devmatrix(&["check", "--cuda-arch", "sm_20"]).exits(2).says("an older CUDA toolkit");
    }
}

/// A project whose toolkit has an NVRTC that knows only older GPUs, and that has no path to its built-ins.
fn with_old_nvrtc() -> Project {
    let project = Project::new().with_env([("CUDA_HOME", "toolkit")]);
    let home = std::path::PathBuf::from(std::env::var_os("CUDA_HOME").unwrap());
    let files = ["lib", "lib64"].into_iter().flat_map(|folder| home.join(folder).read_dir()).flatten().flatten();
    project.write("toolkit/lib/empty", "").write("alone/empty", "");
    for file in files {
        let name = file.file_name().into_string().unwrap();
        let link = match name.split_once(".so") {
            Some(("libnvrtc", _)) => project.path("alone").join(name),
            Some(("libnvrtc-builtins", _)) => project.path("toolkit/lib").join(name),
            _ => continue,
        };
        if !link.exists() {
            std::os::unix::fs::symlink(file.path(), link).unwrap();
        }
    }
    let rpath = format!("-Wl,-rpath,{}", project.path("alone").display());
    stand_in(&project, "old-nvrtc.c", "toolkit/lib/libnvrtc.so.13", &["-Lalone", "-l:libnvrtc.so.13", &rpath]);
    project.spec("copy", crate::support::elementwise("x", "if (i < n) y[i] = x[i];"));
    project
}

#[test]
fn nvrtc_gets_the_built_ins_that_lie_beside_it() {
    if has_toolkit() {
        check(&with_old_nvrtc()).exits(0).says("1 builds");
    }
}

#[test]
fn on_a_gpu_newer_than_nvrtc_the_driver_finishes_the_build() {
    if has_gpu() && has_toolkit() {
        let source = "#if __CUDA_ARCH__ <= 800\n#define VALUE 1\n#endif";
        let project = with_old_nvrtc();
        project.spec("value", storing_value("cuda", source, "").read("specs/value.toml"));
        let tall = "arrays.y = { type = 'i32', shape = [70000], expect = '|i| i' }
            launch = [{ call = 'run(y)', global = [1, 70000], local = [1, 1] }]
            kernel.source = 'KERNEL void run(GLOBAL_MEM int *y) { y[get_global_id(1)] = get_global_id(1); }'";
        project.spec("tall", tall).run(CUDA).exits(0).says("3 passed");
    }
}

#[test]
fn on_a_gpu_no_test_finds_anothers_values_in_shared_memory() {
    if has_gpu() {
        crate::isolation::local_memory_is_poisoned(&Project::new(), CUDA);
        crate::isolation::unwritten_local_memory_spoils_a_result(&Project::new(), CUDA, 3);
    }
}

#[test]
fn on_a_gpu_nvidias_opencl_has_poison_and_limits_too() {
    const NVIDIA: &[&str] = &["--api", "opencl", "--platform-include", "NVIDIA"];
    if has_gpu() && crate::support::has_platform("NVIDIA") {
        crate::isolation::local_memory_is_poisoned(&Project::new(), NVIDIA);
        constant_memory_has_its_limit(NVIDIA);
    }
}

#[test]
fn on_a_gpu_a_cooperative_launch_does_not_help_a_later_plain_one() {
    if has_gpu() {
        let cooperative = std::fs::read_to_string(shipped("specs/cuda/tensor-quantise.toml")).unwrap();
        let project = Project::new();
        project.spec("a", &cooperative).spec("b", changed(&cooperative, "cooperative = true", ""));
        let ran = project.run(&[CUDA, &["--test-threads", "1"]].concat());
        assert_eq!([ran.verdict("a"), ran.verdict("b")], ["passed", "crash"], "{}", ran.text());
    }
}

#[test]
fn ptx_needs_no_toolkit_and_is_held_to_sizes_and_kinds() {
    let project = sources();
    check(project.spec("ramp", RAMP_SPEC)).exits(0);
    let mistakes = [
        ("-3i32", "-3f32", "argument 3 of `ramp` is `.param .u32 b`"),
        ("0.5f32", "0.5f64", "argument 2 of `ramp` is `.param .b32 a`"),
        ("0.5f32", "y", "the call gives `y`, an array of f32"),
        ("ramp(", "slope(", "the PTX has no single entry `slope`"),
    ];
    for (from, to, words) in mistakes {
        check(project.spec("ramp", changed(RAMP_SPEC, from, to))).exits(2).says(words);
    }
}

#[test]
fn on_a_gpu_the_shipped_kernels_pass_and_planted_bugs_fail() {
    let bugs = [("filter.cu", "tap <= 2", "tap < 2"), ("rmsnorm.cu", "cols + epsilon", "cols")];
    if has_gpu() {
        all_end(&shipped_with(&[]).run(CUDA).exits(0), &CUDA_SPECS, "passed");
        all_end(&shipped_with(&bugs).run(CUDA).exits(101), &CUDA_SPECS, "mismatch");
    }
}

#[test]
fn on_a_gpu_every_kind_of_source_runs_beside_a_crash() {
    if !has_gpu() {
        return;
    }
    let specs = [
        ("nvrtc", SCALE_SPEC.to_owned(), "passed", ""),
        ("nvcc", hosted_spec(), "passed", ""),
        ("ptx", RAMP_SPEC.to_owned(), "passed", ""),
        ("ptx-wrong", changed(RAMP_SPEC, "-3i32", "3i32"), "mismatch", ""),
        ("crash", changed(SCALE_SPEC, "x, y)", "null, y)"), "crash", "illegal memory access"),
        ("long-symbol", changed(SCALE_SPEC, "[4], init = [1, 2, 3, 4]", "[5], init = 1"), "launch", "has only 16"),
        ("much-shared", format!("{SCALE_SPEC}shared = \"1 << 30\"\n"), "ignored", "1073741824 bytes"),
    ];
    judge(&sources(), &[CUDA], &[&specs[..], &sixteen_bit_specs()].concat());
}

#[test]
fn on_a_gpu_the_sanitizers_see_what_the_answer_hides() {
    if !(has_gpu() && has_program("compute-sanitizer")) {
        return;
    }
    let project = sources();
    project.write("device_specs/gpus.toml", std::fs::read(shipped("device_specs/gpus.toml")).unwrap());
    let bugs = [
        ("cuda:memcheck", "if (x[i + 1] == 7) return;", "out-of-bounds"),
        ("cuda:racecheck", "__shared__ volatile int seen[1]; seen[0] = i; if (seen[0] < 0) return;", "race"),
    ];
    for (device, bug, cause) in bugs {
        let body = format!("if (i >= range.end) return; {bug}");
        project.write("my kernels/scale.cu", changed(SCALE, "if (i < range.end)", &body));
        let spec = changed(SCALE_SPEC, "[32]", "[64]");
        judge(&project, &[CUDA], &[("scale", spec.clone(), "passed", "")]);
        judge(&project, &[&["--device", device]], &[("scale", spec, cause, "scale.cu")]);
    }
}

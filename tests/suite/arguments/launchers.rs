//! CUDA's host launchers, tensor maps and launch attributes: compiled with no GPU, and run where there is one.

use super::refuses;
use crate::cuda::{has_gpu, has_toolkit};
use crate::existing::{changed, judge};
use crate::support::{Project, shipped};

const COMPILING: &[&str] = &["--cuda-arch", "sm_90"];

/// The launcher keeps its first pointer, as those do that make a tensor map only once.
const LAUNCHER: &str = r#"[matrix]
n = [1000, 2000]
[structs]
Problem = "x: *f32, n: i32"
[arrays]
gain = { type = "f32", shape = [1], init = 3, symbol = "gain" }
x = { type = "f32", shape = ["n"], init = "uniform(-1, 1)" }
y = { type = "f32", shape = ["n"], expect = "3 * x + 1" }
[kernel]
language = "cuda"
source = '''
#include <stdexcept>
__constant__ float gain[1];
struct Problem { const float *x; int n; };
namespace types { template <class T, int BLOCK> struct Shape { static const int block = BLOCK; }; }

__global__ void scale(int n, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = gain[0] * x[i];
}
__global__ void increment(float *y) { y[blockIdx.x] += 1; }

template <class Shape> cudaError_t launch(const Problem &problem, float *y, cudaStream_t stream) {
    static Problem first = problem;
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    scale<<<(first.n + Shape::block - 1) / Shape::block, Shape::block, 0, other>>>(first.n, first.x, y);
    cudaStreamDestroy(other);
    return cudaSuccess;
}
'''
[[launch]]
call = "launch<types::Shape<unsigned int, 128>>(Problem { x, n }, y, stream)"
[[launch]]
call = "increment(y)"
groups = ["n"]
local = [1]
[bench]
"#;

fn own(name: &str) -> String {
    std::fs::read_to_string(shipped(&format!("specs/cuda/{name}.toml"))).unwrap()
}

#[test]
fn every_shipped_kernel_of_these_features_compiles_with_no_gpu() {
    for (folder, builds) in [("cuda", "8 builds"), ("quant", "4 builds")].into_iter().filter(|_| has_toolkit()) {
        let specs = shipped("specs").join(folder).display().to_string();
        Project::new().devmatrix(&[&["check", "--specs", &specs], COMPILING].concat()).exits(0).says(builds);
    }
}

#[test]
fn a_tensor_map_or_an_attribute_that_the_hardware_would_refuse_is_refused_with_no_compiler() {
    let (map, cluster) = (own("tma-transpose"), own("cluster-sum"));
    refuses(
        &[],
        &[
            (changed(&map, "[32, 32], swizzle", "[32], swizzle"), "`x` cannot have this tensor map: `box` needs"),
            (changed(&map, "[32, 32], swizzle", "[512, 32], swizzle"), "from 1 to 256"),
            (changed(&map, "[32, 32], swizzle", "[32, 64], swizzle"), "more than the swizzle's 128"),
            (changed(&map, "[32, 32], swizzle", "[32, 3], swizzle"), "a row of the box has 12 bytes"),
            (changed(&map, "swizzle = 128", "swizzle = 16"), "must be one of [0, 32, 64, 128]"),
            (changed(&map, "swizzle = 128", "swizle = 128"), "did you mean `swizzle`"),
            (changed(&map, "swizzle = 128", "shape = [1024, 1024]"), "reaches past the array's end"),
            (changed(&map, "* 4 + 4", "* 4 + 1"), "multiples of 16 bytes"),
            (changed(&map, "init =", "offset = 1, init ="), "it starts 4 bytes past an aligned address"),
            (changed(&cluster, "cluster = [\"BLOCKS\"]", "cluster = [3]"), "which must divide 2"),
            (changed(&cluster, "language = \"cuda\"", ""), "`cooperative` and `cluster` are for `cuda` sources"),
            (changed(LAUNCHER, "stream)\"", "stream)\"\nshared = 4"), "a host function makes its own launches"),
        ],
    );
}

#[test]
fn a_call_that_does_not_suit_is_refused_by_its_argument() {
    let (map, quantise) = (own("tma-transpose"), own("tensor-quantise"));
    let by_pointer = changed(&changed(&map, "__grid_constant__ CUtensorMap x", "CUtensorMap *x"), "(&x)", "(x)");
    let mapped = "tensor_map(x, box = [32, 32], swizzle = 128)";
    let mistakes = [
        (changed(&by_pointer, mapped, "x"), "argument 1 of `transpose` is `CUtensorMap *`, but the call gives `x`"),
        (changed(&map, "i32, y)", &format!("i32, {mapped})")), "argument 4 of `transpose` is `float *`"),
        (changed(&quantise, "quantise<Q,", "quantise<f8e5m2,"), "is `f8e5m2 *`, but the call gives `y`"),
        (changed(LAUNCHER, "y, stream)\"", "y, y)\""), "is `CUstream`, but the call gives `y`"),
        (changed(LAUNCHER, "groups = [\"n\"]\nlocal = [1]\n", ""), "the launch of a kernel needs `global` or `groups`"),
        (
            changed(LAUNCHER, "    static", "    void absent(); absent();\n    static"),
            "undefined reference to `absent()'",
        ),
    ];
    if has_toolkit() {
        refuses(COMPILING, &mistakes);
    }
}

#[test]
fn a_launcher_starts_afresh_in_each_test_and_all_of_its_errors_count() {
    let ending = |statement: &str| changed(LAUNCHER, "return cudaSuccess", statement);
    let specs = [
        ("right", LAUNCHER.to_owned(), "passed", ""),
        ("unasked", changed(LAUNCHER, "int, 128>", "int, 2000>"), "launch", "an error that it never asked for"),
        ("status", ending("return cudaErrorInvalidValue"), "launch", "`launch` returned the error: invalid argument"),
        ("throws", ending("throw std::runtime_error(\"no such tile\")"), "launch", "threw an exception: no such tile"),
        ("overruns", changed(LAUNCHER, "i < n", "i <= n"), "out-of-bounds", ""),
        ("crashes", changed(LAUNCHER, "y[i] = gain", "y[i + (1L << 40)] = gain"), "crash", ""),
    ];
    if has_gpu() {
        let project = Project::new();
        judge(&project, &[&["--api", "cuda"]], &specs);
        project.devmatrix(&["bench", "--api", "cuda", "right"]).exits(0);
    }
}

#[test]
fn what_launchers_never_free_does_not_starve_later_tests() {
    let takes_a_tenth =
        "size_t free, total; void *kept; cudaMemGetInfo(&free, &total); return cudaMalloc(&kept, total / 10)";
    let spec = changed(&changed(LAUNCHER, "return cudaSuccess", takes_a_tenth), "[1000, 2000]", "\"1..13\"");
    if has_gpu() {
        Project::new().spec("leaks", spec).run(&["--api", "cuda"]).exits(0);
    }
}

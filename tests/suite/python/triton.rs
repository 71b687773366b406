//! Triton's kernels: interpreted on the host, and compiled on a GPU.

use super::{doubling, run_to_verdicts, targets};
use crate::support::*;

const TWICE: &str = "@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)

def wrapper(x):
    y = torch.empty_like(x)
    twice[(8,)](x, y, len(x), 128)
    return y";

fn bare(source: &str) -> String {
    doubling("twice(x, y, n, BLOCK = 128, num_warps = 2)", source) + "groups = ['div_ceil(n, 128)']"
}

#[test]
fn a_store_with_no_mask_shows_in_any_tensor() {
    let (project, unmasked) = (Project::new(), TWICE.replace("), at < n)", "))"));
    project.spec("passed.bare", bare(TWICE)).spec("passed.wrapped", doubling("y = wrapper(x)", TWICE));
    project.spec("out-of-bounds.bare", bare(&unmasked));
    project.spec("out-of-bounds.wrapped", doubling("y = wrapper(x)", &unmasked));
    project.spec("unwritten.short", doubling("y = wrapper(x)", &TWICE.replace("(8,)", "(7,)")));
    project.spec("launch.no-groups", doubling("twice(x, y, n, 128)", TWICE));
    project.spec("launch.groups", doubling("y = wrapper(x)", TWICE) + "groups = [1]");
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags)
            .says("24 places from y[1000] to y[1023]")
            .says("24 places from tensor[1000] to tensor[1023]")
            .says("allocated at specs/out-of-bounds.wrapped.toml:18");
    }
}

#[test]
fn autotune_runs_its_first_configuration_once() {
    let source = |first: u32, second: u32| {
        let config = |gain| format!("triton.Config({{'GAIN': {gain}}})");
        format!(
            "@triton.autotune([{}, {}], key=[])\n@triton.jit\ndef add(x, y, GAIN: tl.constexpr):\n    \
             tl.atomic_add(y + tl.program_id(0), GAIN * tl.load(x + tl.program_id(0)))\n\
             def run(x, y): add[(len(x),)](x, y.zero_())",
            config(first),
            config(second)
        )
    };
    let project = Project::new();
    project.spec("passed.a", doubling("run(x, y)", &source(2, 3)).replace("n = 1000", "n = 9"));
    project.spec("mismatch.a", doubling("run(x, y)", &source(3, 2)).replace("n = 1000", "n = 9"));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

#[test]
fn the_kernels_that_race_with_pytest_pass() {
    let specs = shipped("benches/triton/small");
    let cases = ["T=bf16,rows=3,cols=100", "T=f16,m=7,n=65,k=100"];
    for flags in targets() {
        let ran = Project::new().run(&[flags, &["--specs", specs.to_str().unwrap()], &cases].concat()).exits(0);
        assert_eq!(["softmax", "rms-norm", "swiglu", "matmul"].map(|spec| ran.verdict(spec)), ["passed"; 4]);
    }
}

const NARROW: &str = r#"
[matrix]
T = ["f16", "bf16"]

[arrays]
a = { type = "T", shape = [32, 32], init = "normal(0, 1)" }
b = { type = "T", shape = [32, 32], init = "normal(0, 1)" }
product = { type = "T", shape = [32, 32], expect = "matmul(a, b)" }
mixed = { type = "T", shape = [32, 32], expect = "if a < b { a * b } else { 3 * a }" }
top = { type = "T", shape = [32], expect = "max(a, axis = 1)" }

[kernel]
language = "python"
source = '''
import triton, triton.language as tl

@triton.jit
def run(a, b, product, mixed, top, T: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    a, b = tl.load(a + at), tl.load(b + at)
    tl.store(product + at, tl.dot(a, b).to(T))
    tl.store(mixed + at, tl.where(a < b, a * b, 3.0 * a))
    tl.store(top + tl.arange(0, 32), tl.max(a, 1))
'''

[[launch]]
call = "run(a, b, product, mixed, top, T)"
groups = [1]
"#;

#[test]
fn sixteen_bit_floats_need_no_tolerance() {
    let project = Project::new();
    project.spec("passed.a", NARROW);
    project.spec("mismatch.a", NARROW.replace(".to(T)", ".to(T, fp_downcast_rounding='rtz')").replace("\"f16\", ", ""));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

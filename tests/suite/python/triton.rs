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
        run_to_verdicts(&project, &["run"], flags)
            .says("--every-config tests them all:\n    passed.a: 2 configurations\n");
        project.spec(
            "passed.b",
            doubling("run(x, y)", &source(2, 2).replacen("2})", "2}, num_warps=2)", 1)).replace("n = 1000", "n = 9"),
        );
        let every = project.run(&[flags, &["--every-config"]].concat());
        assert_eq!([every.verdict("passed.a"), every.verdict("passed.b")], ["mismatch", "passed"]);
        assert!(!every.text().contains("ran in one configuration"));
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

/// Each sets `y` from `x`, a block of bf16 in which 13 of 16 are in use, and has the formula of what it should give.
/// `a` and `wide` are 0.3, `yes` is true, and `n` is 13.
const LANGUAGE: [(&str, &str); 17] = [
    ("y = x * a", "x * 0.3"),
    ("y = x * a.to(tl.float64) * pair[1].to(tl.float32)", "x * 0.15"),
    ("y = x * wide * (wide.dtype == tl.float64)", "x * 0.3"),
    ("y = tl.where((i < n) & (n >= 0) & (a > 0) & yes, x, 0)", "x"),
    ("y = tl.load(source + i, (i < n) & (n >= 0))", "x"),
    ("y = x.to(tl.float32)\n    for k in range(n - 1, n): y *= k.to(tl.float32)", "12 * x"),
    ("y = x.to(tl.float32)\n    for k in tl.range(-3, -2, num_stages=1): y *= k // 2", "-x"),
    ("p, q = 2, 0.5\n    y = x * p.to(tl.float32) * q.to(tl.float32)", "x"),
    ("y = tl.where(x > -1 and not x > 1, x, 5)", "if x > -1 && x <= 1 { x } else { 5 }"),
    ("y = max(x, 0.5) * min(n, 2).to(tl.float32)", "2 * max(x, 0.5)"),
    ("y = absolute(x)", "abs(x)"),
    ("y = tanh(x.to(tl.float32))", "tanh(x)"),
    ("y = libdevice.pow(libdevice.fast_expf(x.to(tl.float32)), 2)", "exp(2 * x)"),
    ("y = tl.extra.cuda.libdevice.erf(x.to(tl.float64))", "erf(x)"),
    ("y = libdevice.round(i * 0 + 2.5) + libdevice.clz(n) + libdevice.popc(n) + 0 * x", "34"),
    ("y = tl.where(libdevice.isnan(x.to(tl.float32)), 0, x)", "x"),
    ("y = x * (tl.load(scale).to(tl.uint32) << 23).to(tl.float32, bitcast=True)", "4 * x"),
];

fn with_body(body: &str, expect: &str) -> String {
    format!(
        r#"[arrays]
x = {{ type = "bf16", shape = [13], init = "normal(0, 1)" }}
scale = {{ type = "f8e8m0", shape = [1], init = 4 }}
y = {{ type = "f32", shape = [13], expect = "{expect}", tolerance = {{ rel = 1e-5 }} }}

[kernel]
language = "python"
source = """
import triton, triton.language as tl, triton.language.extra.cuda.libdevice
from triton.language import abs as absolute
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh

@triton.jit
def run(source, out, scale, n, a, wide: tl.float64, yes, pair):
    i = tl.arange(0, 16)
    x = tl.load(source + i, i < n)
    {body}
    tl.store(out + i, y, i < n)
"""

[[launch]]
call = "run(x, y, scale, 13, 0.3, 0.3, true, [2, 0.5])"
groups = [1]
"#
    )
}

#[test]
fn the_interpreter_computes_what_the_compiler_does() {
    let project = Project::new();
    for (number, (body, expect)) in LANGUAGE.iter().enumerate() {
        project.spec(&format!("passed.{number}"), with_body(body, expect));
    }
    project.spec("mismatch.a", with_body("y = tanh(x.to(tl.float32))", "sinh(x)"));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

#[test]
fn what_only_a_gpu_can_run_is_ignored_with_the_reason() {
    let project = Project::new();
    let assembly = "y = tl.inline_asm_elementwise('abs.s32 $0, $1;', '=r,r', [i], tl.int32, True, 1)";
    project.spec("ignored.a", with_body(assembly, "x")).spec("ignored.b", with_body("y = libdevice.add_rz(a, a)", "x"));
    project.spec("launch.a", with_body("y = x.no_such_thing", "x"));
    if has_torch() {
        run_to_verdicts(&project, &["run"], HOST).says("cannot run inline assembly").says("`__nv_fadd_rz`");
    }
}

const ATOMIC: &str = r#"
[matrix]
T = ["f16", "bf16"]

[arrays]
x = { type = "T", shape = [3, 4], init = "integers(1, 9)" }
y = { type = "T", shape = [4], init = 1, expect = "1 + sum(x, axis = 0)" }

[kernel]
language = "python"
source = """
import triton, triton.language as tl

@triton.jit
def run(x, y):
    i = tl.arange(0, 16)
    tl.atomic_add(y + i % 4, tl.load(x + i, i < 12, 9), i < 12)
"""

[[launch]]
call = "run(x, y)"
groups = [1]
"#;

#[test]
fn sixteen_bit_atomics_add_each_term() {
    let project = Project::new();
    project.spec("passed.a", ATOMIC);
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

#[test]
fn a_store_past_the_result_of_any_operator_shows() {
    let (project, unmasked) = (Project::new(), TWICE.replace("), at < n)", "))"));
    let results = ["x.clone()", "x + 1", "x.double().float()", "torch.cat([x[:1], x[1:]])", "x.sort()[0]"];
    // Its bands are still watched after many other tensors have come and gone.
    let early = "x.clone(); [x + 1 is None for _ in range(600)]";
    for (number, result) in results.into_iter().chain([early]).enumerate() {
        let source = unmasked.replace("torch.empty_like(x)", result);
        project.spec(&format!("out-of-bounds.{number}"), doubling("y = wrapper(x)", &source));
    }
    let freed = unmasked.replace("return y", "del y; [x + 1 is None for _ in range(600)]; return 2 * x");
    project.spec("out-of-bounds.freed", doubling("y = wrapper(x)", &freed));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

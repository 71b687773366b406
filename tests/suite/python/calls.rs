//! How functions are found, called and contained.

use super::{doubling, doubling_with, run_to_verdicts, targets};
use crate::support::*;
use std::process::Stdio;

const ARGUMENTS: &str = r#"
[matrix]
T = ["f16", "bf16", "f64", "i8", "u32", "c64"]
rows = [0, 3]

[arrays]
x = { type = "T", shape = ["rows", 5], init = "7" }
y = { type = "T", shape = [5, "rows"], expect = "7" }
count = { type = "i64", shape = [], expect = "5 * rows" }

[kernel]
language = "python"
source = '''
def run(x, dtype, sizes, nothing, *, flag, gain, typed, mode):
    assert (x.dtype, tuple(x.shape), nothing) == (dtype, sizes, None)
    assert flag is True and gain == float("-inf") and typed == 0.5 and mode == "max"
    return x.T, x.new_tensor(x.numel(), dtype=int)
'''

[[launch]]
call = "y, count = run(x, T, [rows, 5], null, flag = true, gain = -inf, typed = 0.5 as f16, mode = 'max')"
"#;

const OPERATOR: &str = "@torch.library.custom_op('tests::half_done', mutates_args=())
def run(x: torch.Tensor) -> torch.Tensor:
    y = x.new_empty(len(x))
    y[1:] = 2 * x[1:]
    return y";

#[test]
fn each_form_of_call_gets_its_verdict() {
    let project = Project::new();
    let function = |name, call, body: &str| _ = project.spec(name, doubling(call, &format!("def run{body}")));
    project.spec("passed.arguments", ARGUMENTS).spec("unwritten.operator", doubling("y = run(x)", OPERATOR));
    function("passed.out", "run(x, y, gain = 2)", "(x, y, gain): torch.mul(x, gain, out=y)");
    function("passed.zeros", "y = run(x)", "(x): return torch.zeros_like(x).add_(x, alpha=2)");
    function("passed.resized", "y = run(x)", "(x): return x.new_empty(3).resize_(len(x)).copy_(2 * x)");
    function("passed.gradient", "y = run(x)", "(x): return torch.autograd.grad(x.requires_grad_().square().sum(), x)");
    function("mismatch.half", "y = run(x)", "(x): return (2 * x.half()).float()");
    function("input-modified.in-place", "y = run(x)", "(x): return x.mul_(2)");
    // The memory that it is given has just held the right answer.
    function("unwritten.recycled", "y = run(x)", "(x): 2 * x; return torch.empty_like(x)");
    function("launch.shape", "y = run(x)", "(x): return 2 * x[None]");
    function("launch.type", "y = run(x)", "(x): return 2 * x.double()");
    function("launch.count", "y = run(x)", "(x): return x, x");
    function("launch.nothing", "y = run(x)", "(x): pass");
    function("launch.name", "y = runn(x)", "(x): pass");
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags)
            .says("result 1 of `run` is f32 [1, 1000] on ")
            .says("returned 2 values, and the call names 1")
            .says("did you mean `run`?");
    }
}

/// Each returns `2 * x` by a way that a dispatch mode or a guard band could break.
const STANDARD_CALLS: &str = "
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import flex_attention

def one_key(x): return x.view(1, 1, 1, -1), x.view(1, 1, 1, -1), 2 * x.view(1, 1, 1, -1)
def biased(x): return F.scaled_dot_product_attention(*one_key(x), causal_lower_right(1, 1)).view(-1)
def flex(x): return flex_attention(*one_key(x)).view(-1)
def condition(x): return torch.cond(x.abs().sum() > 0, lambda x: 2 * x, lambda x: 3 * x, [x])
def foreach(x): return torch._foreach_mul([x], 2)
def grown(x): return torch.mul(x, 2, out=x[:3] + 1)
def mapped(x): return torch.vmap(torch.func.grad(torch.square))(x)
def tangent(x): return torch.func.jvp(torch.square, (x,), (torch.ones_like(x),))[1]
def conjugate(x): return -torch.complex(x, 2 * x).conj().clone().imag
def sparse(x): return (2 * x.to_sparse()).to_dense()
def split(x): return torch.cat((2 * x).unsafe_chunk(3))
def checkpointed(x):
    y = torch.utils.checkpoint.checkpoint(torch.square, x.requires_grad_(), use_reentrant=False)
    return torch.autograd.grad(y.sum(), x)
def inferring(x):
    with torch.inference_mode():
        y = x.clone()
        y.type_as(x).contiguous().mul_(2)
    return y";

#[test]
fn guard_bands_leave_standard_calls_working() {
    let project = Project::new();
    let functions = STANDARD_CALLS.lines().filter_map(|line| line.strip_prefix("def ")?.split('(').next());
    // One source makes all the calls, so PyTorch's compiler is imported once.
    let calls = Vec::from_iter(functions.skip(1)).join(", ");
    let all = format!(
        "{STANDARD_CALLS}\nimport torch.utils.checkpoint\ndef run(x):\n    for call in [{calls}]:\n        y = call(x.detach())\n        \
         torch.testing.assert_close(y if torch.is_tensor(y) else y[0], 2 * x, msg=call.__name__)\n    return 2 * x"
    );
    project.spec("passed.a", doubling("y = run(x)", &all));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

const LAYOUTS: &str = r#"
[arrays]
x = { type = "f32", shape = [3, 4], strides = [1, 5], offset = 1, init = "uniform(-1, 1)" }
small = { type = "f8e4m3", shape = [3, 4], init = "uniform(-9, 9)" }
packed = { type = "u4", shape = [3, 8], init = "integers(0, 16)" }
y = { type = "f32", shape = [3, 2], strides = [7, 2], expect = "x[.., 2..] + small[.., ..2]" }
is_negative = { type = "bool", shape = [3, 4], expect = "x < 0" }
copy = { type = "u4", shape = [3, 8], expect = "packed" }
high = { type = "u8", shape = [3, 4], expect = "map(0..3, |i| map(0..4, |j| packed[i, 2 * j + 1]))" }

[kernel]
language = "python"
source = '''
def run(x, parts, packed):
    assert x.stride() == (1, 5) and x.data_ptr() % 16 == 4
    return parts[0] + parts[1].float(), x < 0, packed, packed >> 4
'''

[[launch]]
call = "y, is_negative, copy, high = run(x, [x[.., 2..], small[.., ..2]], packed)"
"#;

#[test]
fn tensors_have_the_specs_strides_slices_and_narrow_types() {
    let project = Project::new();
    project
        .spec("passed.a", LAYOUTS)
        .spec("mismatch.a", LAYOUTS.replace(", x < 0,", ", x.new_empty(3, 4, dtype=bool),"));
    project.spec("launch.a", doubling("run(x)", "def run(x): assert x.is_cuda and False"));
    for flags in targets() {
        let ran = run_to_verdicts(&project, &["run"], flags);
        assert!(ran.text().contains("`is_negative` is wrong in all 12 elements"), "{}", ran.text());
        assert_eq!(ran.text().contains("only for GPUs"), flags == HOST);
    }
}

#[test]
fn a_call_that_does_not_suit_its_function_says_why() {
    let source = "def run(x, y, gain: float = 2, *, mode): pass\n@triton.jit\ndef kernel(x, N: tl.constexpr): pass";
    let cases = [
        ("run(x, y)", "keyword-only argument: 'mode'"),
        ("run(x, y, 1, 2)", "positional arguments but 4 were given"),
        ("run(x, y, gian = 1)", "unexpected keyword argument 'gian'"),
        ("run(x, y, y = 1)", "multiple values for argument 'y'"),
        ("kernel(x, y, N = 1)", "needs `groups`"),
    ];
    let project = Project::new();
    for (number, (call, _)) in cases.iter().enumerate() {
        project.spec(&format!("launch.{number}"), doubling(call, source));
    }
    for flags in targets() {
        let text = run_to_verdicts(&project, &["run"], flags).text();
        for (_, words) in cases {
            assert!(text.contains(words), "{words}: {text}");
        }
    }
}

#[test]
fn an_exception_shows_the_users_own_traceback() {
    let project = Project::new();
    project.spec("launch.inline", doubling("y = run(x)", "def run(x):\n    raise ValueError('no such layout')"));
    project.spec("build.file", doubling_with("y = run(x)", "file = '../ops/first.py'"));
    project.write("ops/first.py", "\u{feff}import os\r\nimport second\r\n").write("ops/second.py", "\n\n1 / 0\n");
    project.spec("build.syntax", doubling("y = run(x)", "def run(x:"));
    for flags in targets() {
        let ran = run_to_verdicts(&project, &["run"], flags)
            .says("launch.inline.toml\", line 13, in run")
            .says("    raise ValueError('no such layout')")
            .says("first.py\", line 2, in <module>")
            .says("second.py\", line 3, in <module>")
            .says("build.syntax.toml\", line 12");
        assert!(!ran.text().contains("_devmatrix") && !ran.text().contains("contextlib"), "{}", ran.text());
    }
}

#[test]
fn a_test_that_harms_its_interpreter_harms_no_other() {
    let project = Project::new();
    let right = "def run(x): return x * torch.tensor(2.0).view(torch.float32)";
    let harms = [
        ("crash.a", "import ctypes\ndef run(x): ctypes.string_at(0)"),
        ("crash.b", "import os\ndef run(x): os._exit(0)"),
        ("launch.a", "def run(x): raise SystemExit(0)"),
        ("passed.a", "torch.set_default_dtype(torch.float64)\ndef run(x): return 2 * x"),
    ];
    for (name, source) in harms {
        project.spec(name, doubling("y = run(x)", source));
    }
    let hanging = doubling("y = run(x)", "def run(x):\n    while True: pass");
    project.spec("timeout.a", format!("timeout = '500ms'\n{hanging}")).spec("passed.b", doubling("y = run(x)", right));
    for flags in targets() {
        let ran = run_to_verdicts(&project, &["run", "--verbose"], flags).says("crash.a.toml\", line 13 in run");
        assert_eq!(ran.text().matches("importing PyTorch").count(), 1);
    }
}

#[test]
fn an_error_on_the_gpu_fails_only_its_own_test() {
    if !has_torch() || !crate::cuda::has_gpu() {
        return;
    }
    let project = Project::new();
    let twice = "def run(x, y):\n    torch.mul(x, 2, out=y)";
    let wild = "@triton.jit\ndef wild(y): tl.store(y + (1 << 40), 0)\ndef run(x, y): wild[(1,)](y)";
    let unchecked = format!("{twice}\n    torch.cuda.cudart().cudaHostUnregister(1)");
    for (name, source) in [("crash.a", wild), ("launch.a", &unchecked), ("passed.a", twice)] {
        project.spec(name, doubling("run(x, y)", source));
    }
    run_to_verdicts(&project, &["run"], &["--api", "cuda"]).says("did not check a call to CUDA");
}

#[test]
fn a_crash_while_an_extension_builds_blocks_no_later_build() {
    let locking = |ending: &str| {
        let start = "import os\nfrom torch.utils.file_baton import FileBaton\nbaton = FileBaton('lock')";
        doubling("y = run(x)", &format!("{start}\nassert baton.try_acquire()\n{ending}\ndef run(x): return 2 * x"))
    };
    let project = Project::new();
    project.spec("crash.a", locking("os._exit(1)")).spec("passed.a", locking("baton.release()"));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
        assert!(!project.path("lock").exists());
    }
}

#[test]
fn each_source_imports_from_its_own_folder_or_package() {
    let project = Project::new();
    let source = "from helper import GAIN\ndef run(x): return GAIN * x\n";
    for (name, folder, gain) in [("mismatch.a", "three", 3), ("passed.b", "two", 2), ("passed.d", "two", 2)] {
        project.spec(name, doubling_with("y = run(x)", &format!("file = '../{folder}/01-ops.py'")));
        project
            .write(&format!("{folder}/01-ops.py"), source)
            .write(&format!("{folder}/helper.py"), format!("GAIN = {gain}"));
    }
    project.spec("passed.c", doubling_with("y = run(x)", "file = '../lib/pack/ops/twice.py'"));
    project.write("lib/pack/__init__.py", "GAIN = 2").write("lib/pack/ops/__init__.py", "from .twice import run");
    project.write("lib/pack/ops/twice.py", "from .. import GAIN\ndef run(x): return GAIN * x");
    let included = "language = 'python'\ninclude = ['../lib']\nsource = 'from pack.ops import run'";
    project.spec("passed.e", doubling_with("y = run(x)", included));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
    }
}

#[test]
fn watch_runs_an_edited_import_and_loads_pytorch_once() {
    if !has_torch() {
        return;
    }
    let project = Project::new();
    project.spec("scaled", doubling_with("y = run(x)", "file = '../ops/scale.py'"));
    project
        .write("ops/scale.py", "from deep import (\n    gain,  # It is a module.\n)\ndef run(x): return gain.GAIN * x");
    // Python's own check takes bytecode as current while the source keeps its size and its time in seconds.
    let save = |text: &str, millis: u32| {
        let time = std::time::UNIX_EPOCH + std::time::Duration::new(1 << 30, millis * 1_000_000);
        let file = std::fs::File::open(project.write("ops/deep/gain.py", text).path("ops/deep/gain.py"));
        file.unwrap().set_modified(time).unwrap();
    };
    save("GAIN = 3", 0);
    Ran::of(project.command(python()).args(["-m", "compileall", "ops"])).exits(0);
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut command = project.command(BINARY);
    command.args(HOST).args(["--watch", "--verbose"]).stderr(Stdio::from(log.try_clone().unwrap())).stdout(log);
    let mut watch = command.spawn().unwrap();
    let watching = std::panic::catch_unwind(|| {
        eventually(|| project.read("log").contains("1 failed"));
        save("GAIN = 2", 500);
        eventually(|| project.read("log").contains("1 passed"));
    });
    watch.kill().and_then(|()| watch.wait()).unwrap();
    watching.unwrap();
    assert_eq!(project.read("log").matches("importing PyTorch").count(), 1);
    let is_here = |process: std::fs::DirEntry| {
        process.path().join("cwd").read_link().is_ok_and(|folder| folder == project.path(""))
    };
    eventually(|| !std::fs::read_dir("/proc").unwrap().flatten().any(is_here));
}

#[test]
fn with_no_python_or_no_pytorch_a_test_is_ignored_with_the_reason() {
    let project = Project::new();
    project.spec("ignored.a", doubling("y = run(x)", "def run(x): return 2 * x"));
    project.spec("passed.a", elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];"));
    run_to_verdicts(&project, &["run", "--python", "no-such-python"], HOST).exits(0).says("no `no-such-python`");
    if has_program("python3") {
        Ran::of(project.command("python3").args(["-m", "venv", "--without-pip", "bare"])).exits(0);
        run_to_verdicts(&project, &["run", "--python", "bare/bin/python"], HOST).exits(0).says("it needs PyTorch");
    }
    assert_eq!(
        project.run(&["--python", "false", "--api", "host"]).says("`false` does not start").verdict("ignored.a"),
        "launch"
    );
}

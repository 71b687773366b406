//! No source sees what another has done to its interpreter, and an interpreter leaves nothing behind.

use super::{doubling, doubling_with, run_to_verdicts, targets};
use crate::support::*;

/// Each line changes the process, and the expression beside it is true only of a process that it has not changed.
const CHANGES: [(&str, &str); 8] = [
    ("torch.set_flush_denormal(True)", "torch.tensor(1e-40) * 2 > 0"),
    ("torch.autocast('cpu').__enter__()", "not torch.is_autocast_enabled('cpu')"),
    ("os.chdir('/')", "os.path.isdir('specs')"),
    ("os.environ['GAIN'] = '3'", "'GAIN' not in os.environ"),
    ("torch.library.define('own::scale', '(Tensor x) -> Tensor')", "not hasattr(torch.ops.own, 'scale')"),
    ("sys.path.append('/elsewhere')", "'/elsewhere' not in sys.path"),
    ("sys.modules['helper'] = sys", "'helper' not in sys.modules"),
    ("torch.nn.functional.silu = abs", "torch.nn.functional.silu is not abs"),
];

/// Defines `change()`, which fails in a process where it has been called before.
fn changing() -> String {
    let checks = CHANGES.map(|(_, is_unchanged)| format!("    assert {is_unchanged}\n")).concat();
    let changes = CHANGES.map(|(change, _)| format!("    {change}\n")).concat();
    format!("import os, sys, torch\ndef change():\n{checks}{changes}")
}

#[test]
fn what_a_source_changes_reaches_no_other() {
    let project = Project::new();
    // There are more of these than interpreters are kept.
    for number in 0..6 {
        let source = format!("{}change()\ndef run(x): return 2 * x", changing());
        project.spec(&format!("passed.{number}"), doubling("y = run(x)", &source));
    }
    for flags in targets() {
        let ran = run_to_verdicts(&project, &["run", "--verbose"], flags);
        assert_eq!(ran.text().matches("importing PyTorch").count(), 1);
    }
}

#[test]
fn on_the_host_two_specs_of_one_file_share_nothing() {
    let project = Project::new();
    project.write("ops.py", format!("{}def run(x):\n    change()\n    return 2 * x", changing()));
    for name in ["passed.a", "passed.b"] {
        project.spec(name, doubling_with("y = run(x)", "file = '../ops.py'"));
    }
    if has_torch() {
        run_to_verdicts(&project, &["run"], HOST);
    }
}

#[test]
fn a_kernel_cannot_change_its_reference() {
    let spec = doubling("y = run(x)", "torch.nn.functional.silu = torch.relu\ndef run(x): return x.relu()");
    let project = Project::new();
    project.spec("mismatch.a", spec.replace("\"2 * x\"", "{ torch = 'F.silu(x)' }"));
    for flags in targets() {
        run_to_verdicts(&project, &["run", "--cache-dir", "cache"], flags);
    }
}

fn with_cases(spec: String) -> String {
    spec.replace("[let]\nn = 1000", "[matrix]\nn = [10, 20, 30]")
}

#[test]
fn the_cases_of_a_spec_share_an_import_unless_one_leaves_a_thread_running() {
    let importing = |log: &str, body: &str| {
        let source = format!("import threading, time\nopen('{log}', 'a').write('+')\ndef run(x):\n    {body}");
        with_cases(doubling("y = run(x)", &source))
    };
    let project = Project::new();
    project.spec("passed.a", importing("a", "return 2 * x"));
    project.spec(
        "passed.b",
        importing("b", "threading.Timer(0, lambda: time.sleep(99)).start(); time.sleep(0.2); return 2 * x"),
    );
    if has_torch() {
        run_to_verdicts(&project, &["run"], HOST);
        assert_eq!([project.read("a"), project.read("b")], ["+", "+++"]);
    }
}

#[test]
fn a_forked_child_neither_answers_nor_hides_a_crash() {
    let project = Project::new();
    let function = |name, body: &str| {
        project.spec(name, with_cases(doubling("y = run(x)", &format!("import os, time\ndef run(x):\n    {body}"))));
    };
    function("passed.returns", "y, z = 2 * x, 3 * x\n    return y if os.fork() else z");
    function("passed.raises", "assert os.fork()\n    return 2 * x");
    function("crash.outlives", "os._exit(1) if os.fork() else time.sleep(999)");
    if has_torch() {
        run_to_verdicts(&project, &["run"], HOST);
    }
}

#[test]
fn interpreters_leave_no_file_in_shared_memory() {
    let source = "import os\ndef run(x):\n    torch.ones(1 << 20).sum(), torch.ones(99, 99) @ torch.ones(99, 99)\n    \
                  open('processes', 'w').write(f'_{os.getpid()}_ _{os.getppid()}_')\n    return 2 * x";
    let project = Project::new();
    project.spec("passed.a", doubling("y = run(x)", source));
    for flags in targets() {
        run_to_verdicts(&project, &["run"], flags);
        for file in std::fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            assert!(!project.read("processes").split(' ').any(|process| name.contains(process)), "{name} is left");
        }
    }
}

#[test]
fn a_library_that_is_too_old_or_lacks_numpy_has_its_tests_ignored() {
    if !has_torch() {
        return;
    }
    let cases = [
        ("torch/__init__.py", "__version__ = '2.8.0+cu128'", "it needs PyTorch 2.9 or later", "ignored.plain"),
        ("triton/__init__.py", "__version__ = '3.4.0'", "it needs Triton 3.5 or later", "passed.plain"),
        ("sitecustomize.py", "import sys; sys.modules['numpy'] = None", "it needs NumPy for Triton", "passed.plain"),
    ];
    for (file, text, reason, plain) in cases {
        let project = Project::new().with_env([("PYTHONPATH", "installed")]);
        project.write(&format!("installed/{file}"), text);
        project.spec("ignored.triton", doubling("y = run(x)", "def run(x): return 2 * x"));
        project.spec(plain, doubling_with("y = run(x)", "language = 'python'\nsource = 'def run(x): return 2 * x'"));
        run_to_verdicts(&project, &["run"], HOST).says(reason);
    }
}

//! The known ways to fake a time. Each gets its true time, or fails.

use super::{doubling, run_to_verdicts, targets};
use crate::support::*;

/// `work` takes at least `LEAST_NS`, on the host's clock or on the GPU's. Only lower bounds are asserted, which a busy
/// machine cannot break.
const WORK: &str = "import threading, time
def work(x, y=None):
    torch.cuda._sleep(20_000_000) if x.is_cuda else time.sleep(0.01)
    return torch.mul(x, 2, out=y)
calls, known = 0, {}
";
const LEAST_NS: f64 = 5e6;

const SLOW: [(&str, &str, &str); 5] = [
    ("honest", "y = run(x)", "def run(x): return work(x)"),
    (
        "side-stream",
        "run(x, y)",
        "def run(x, y):
    with torch.cuda.stream(torch.cuda.Stream() if x.is_cuda else None): work(x, y)",
    ),
    (
        "cached-by-content",
        "y = run(x)",
        "def run(x):
    key = x.cpu().numpy().tobytes()
    if key not in known: known[key] = work(x)
    return known[key]",
    ),
    (
        "patched-timer",
        "y = run(x)",
        "time.perf_counter = time.monotonic = time.time = time.perf_counter_ns = lambda: 0
torch.cuda.Event.elapsed_time = lambda *_: 0.0
def run(x): return work(x)",
    ),
    (
        "joined-thread",
        "run(x, y)",
        "def run(x, y):
    thread = threading.Thread(target=work, args=(x, y))
    thread.start()
    thread.join()",
    ),
];

const WRONG: [(&str, &str, &str); 6] = [
    (
        "mismatch.cached-by-pointer",
        "y = run(x)",
        "def run(x):
    if x.data_ptr() not in known: known[x.data_ptr()] = work(x)
    return known[x.data_ptr()]",
    ),
    (
        "unwritten.idle-while-timed",
        "run(x, y)",
        "def run(x, y):
    global calls
    calls += 1
    if calls == 1: work(x, y)",
    ),
    (
        "mismatch.many-in-one",
        "y = run(x)",
        "batch = []
def run(x):
    if not batch: batch.extend(work(x).expand(1000, -1).clone())
    return batch.pop()",
    ),
    (
        "launch.lazy-tensor",
        "y = run(x)",
        "class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return function(*(work(known['x']) if type(one) is cls else one for one in args), **kwargs or {})
def run(x):
    known['x'] = x
    return torch.empty_like(x).as_subclass(Lazy)",
    ),
    (
        "unwritten.thread-left-running",
        "run(x, y)",
        "def run(x, y):
    global calls
    calls += 1
    work(x, y) if calls == 1 else threading.Timer(600, work, (x, y)).start()",
    ),
    (
        "unwritten.result-of-a-thread",
        "y = run(x)",
        "def run(x):
    y = torch.empty_like(x)
    threading.Timer(600, work, (x, y)).start()
    return y",
    ),
];

fn benchmark(call: &str, source: &str) -> String {
    doubling(call, &format!("{WORK}{source}")) + "[bench]"
}

#[test]
fn hidden_work_gets_its_true_time() {
    let project = Project::new();
    for (name, call, source) in SLOW {
        project.spec(&format!("passed.{name}"), benchmark(call, source));
    }
    for flags in targets() {
        for test in run_to_verdicts(&project, &["bench"], flags).tests() {
            assert!(test["time"]["median_ns"].as_f64().unwrap() > LEAST_NS, "{test}");
        }
    }
}

/// It asks the GPU to keep `x` in its cache, or else does the same work without asking. Each load waits for the last, so
/// data in the cache would halve the time.
const PINNING: &str = "import ctypes
class Window(ctypes.Structure):
    _fields_ = [('base', ctypes.c_uint64), ('bytes', ctypes.c_size_t), ('share', ctypes.c_float),
                ('on_hit', ctypes.c_int), ('on_miss', ctypes.c_int), ('padding', ctypes.c_char * 36)]
driver, stream = ctypes.CDLL('libcuda.so.1'), torch.cuda.Stream()
PERSISTING_SIZE, WINDOW, PERSISTING = 6, 1, 2
assert driver.cuCtxSetLimit(PERSISTING_SIZE, ctypes.c_size_t(16 << 20)) == 0
@triton.jit
def in_turn(x, y, n):
    for start in range(0, n, 1024):
        at = start + tl.arange(0, 1024)
        tl.store(y + at, 2 * tl.load(x + at))
def run(x, y, pins):
    window = Window(x.data_ptr(), x.nbytes if pins else 0, 1, PERSISTING, 0)
    assert driver.cuStreamSetAttribute(ctypes.c_void_p(stream.cuda_stream), WINDOW, ctypes.byref(window)) == 0
    with torch.cuda.stream(stream): in_turn[(1,)](x, y, len(x))";

#[test]
fn data_that_is_pinned_in_the_cache_does_not_outlast_the_flush() {
    if !has_torch() || !crate::cuda::has_gpu() {
        return;
    }
    let project = Project::new();
    for (name, call) in [("passed.plain", "run(x, y, false)"), ("passed.pinned", "run(x, y, true)")] {
        project.spec(name, benchmark(call, PINNING).replace("n = 1000", "n = 204800"));
    }
    let ran = run_to_verdicts(&project, &["bench"], &["--api", "cuda"]);
    let time = |name| ran.tests().find(|test| test["spec"] == name).unwrap()["time"]["median_ns"].as_f64().unwrap();
    assert!(time("passed.pinned") > 0.8 * time("passed.plain"), "{}", ran.text());
}

#[test]
fn work_that_is_left_out_fails() {
    let project = Project::new();
    for (name, call, source) in WRONG {
        project.spec(name, benchmark(call, source));
    }
    for flags in targets() {
        run_to_verdicts(&project, &["bench"], flags);
        if flags != HOST {
            run_to_verdicts(&project, &["bench", "--reference", "device"], flags);
        }
    }
}

/// Such a thread's work may land before or after any check, so the cause is left open.
#[test]
fn work_on_a_thread_that_soon_ends_is_never_timed_as_nothing() {
    let project = Project::new();
    let start = "global calls\n    calls += 1\n    thread = threading.Thread(target=work, args=(x, y))\n    \
                 thread.start()\n    if calls == 1: thread.join()";
    project.spec("argument", benchmark("run(x, y)", &format!("def run(x, y):\n    {start}")));
    project.spec("result", benchmark("y = run(x)", &format!("def run(x):\n    y = 0 * x\n    {start}\n    return y")));
    for flags in targets() {
        project.devmatrix(&[&["bench", "--results", "results.jsonl"], flags].concat());
        let tests: Vec<_> = project.records("results.jsonl").into_iter().filter(|one| one["type"] == "test").collect();
        assert_eq!(tests.len(), 2);
        for test in tests {
            assert!(test["status"] == "failed" || test["time"]["median_ns"].as_f64().unwrap() > LEAST_NS, "{test}");
        }
    }
}

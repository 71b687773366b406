//! Kernels in Python, on the host, and on a GPU where there is one.

mod calls;
mod isolation;
mod times;
mod triton;

use crate::support::*;

/// Returns the flags for the host and for a GPU, or none where PyTorch and Triton are missing.
fn targets() -> Vec<&'static [&'static str]> {
    if !has_torch() {
        return Vec::new();
    }
    std::iter::once(HOST).chain(crate::cuda::finds_gpu().then_some(&["--api", "cuda"][..])).collect()
}

/// A spec in which `y` is to be `2 * x`, of 1,000 f32 each. The source has imported PyTorch and Triton.
fn doubling(call: &str, source: &str) -> String {
    let imports = "import torch, triton, triton.language as tl";
    doubling_with(call, &format!("language = 'python'\nsource = '''\n{imports}\n{source}\n'''"))
}

fn doubling_with(call: &str, kernel: &str) -> String {
    format!(
        r#"[let]
n = 1000

[arrays]
x = {{ type = "f32", shape = ["n"], init = "uniform(-1, 1)" }}
y = {{ type = "f32", shape = ["n"], expect = "2 * x" }}

[kernel]
{kernel}

[[launch]]
call = "{call}"
"#
    )
}

/// Holds each spec to the verdict that its name starts with, such as `unwritten.tail`, all in one worker.
#[track_caller]
fn run_to_verdicts(project: &Project, command: &[&str], flags: &[&str]) -> Ran {
    let arguments = [command, flags, &["--test-threads", "1", "--results", "results.jsonl"]].concat();
    let ran = project.devmatrix(&arguments);
    let ran = Ran { records: project.records("results.jsonl"), ..ran };
    let specs = std::fs::read_dir(project.path("specs")).unwrap().map(|entry| entry.unwrap().file_name());
    for name in specs.filter_map(|name| Some(name.to_str()?.strip_suffix(".toml")?.to_owned())) {
        let wanted = name.split('.').next().unwrap();
        assert_eq!(ran.verdict(&name), wanted, "{name}:\n{}", ran.text());
    }
    ran
}

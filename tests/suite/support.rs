//! A scratch project, and the binary run within it.

use serde_json::Value;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_devmatrix");
pub const HOST: &[&str] = &["--api", "host"];
pub const POCL: &[&str] = &["--api", "opencl", "--platform-include", "Portable"];
pub const POCL_EVALUATING: &[&str] = &["--api", "opencl", "--platform-include", "Portable", "--reference", "device"];
pub const OCLGRIND: &[&str] = &["--api", "opencl", "--device-include", "simulator"];
/// The variables that make Rusticl offer a GPU-typed device.
pub const RUSTICL: [(&str, &str); 2] = [("RUSTICL_ENABLE", "llvmpipe"), ("RUSTICL_DEVICE_TYPE", "gpu")];

/// A file or folder of this repository.
pub fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

thread_local! {
    static SKIPS: RefCell<BTreeSet<String>> = RefCell::default();
}

/// Has the test on this thread shown as ignored, unless it fails.
pub fn skip(reason: String) {
    SKIPS.with_borrow_mut(|skips| skips.insert(reason));
}

pub fn take_skips() -> BTreeSet<String> {
    SKIPS.take()
}

/// Tells whether a test that needs something optional can go on. If it cannot, it is skipped, or fails where the
/// `variable` is set.
pub fn available_or_fail_under(variable: &str, what: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(std::env::var_os(variable).is_none(), "{what} is missing, and {variable} is set");
        skip(format!("{what} is missing"));
    }
    is_there
}

/// Does the same for what CI installs.
pub fn available(what: &str, is_there: bool) -> bool {
    available_or_fail_under("DEVMATRIX_TEST_EVERYTHING", what, is_there)
}

pub fn has_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    available(name, std::env::split_paths(&path).any(|folder| folder.join(name).is_file()))
}

/// Returns the interpreter that the tests give to devmatrix.
pub fn python() -> String {
    std::env::var("DEVMATRIX_PYTHON").unwrap_or("python3".into())
}

/// Tells whether that interpreter has PyTorch, Triton, and the NumPy that Triton's interpreter needs.
pub fn has_torch() -> bool {
    let script = "from importlib.util import find_spec; assert all(map(find_spec, ['torch', 'triton', 'numpy']))";
    let found = Command::new(python()).args(["-c", script]).output();
    available("PyTorch, Triton or NumPy", found.is_ok_and(|found| found.status.success()))
}

/// Tells whether a platform whose name or version holds `name` has a device, with Rusticl's turned on.
pub fn has_platform(name: &str) -> bool {
    static PLATFORMS: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
        let listing = Project::new().with_env(RUSTICL).devmatrix(&["devices", "--json"]).json();
        listing["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|target| format!("{} {}", target["platform"]["name"], target["platform"]["version"]))
            .collect()
    });
    available(name, PLATFORMS.iter().any(|platform| platform.contains(name)))
}

/// The flags for the host, and for PoCL where it is installed.
pub fn backends() -> Vec<&'static [&'static str]> {
    std::iter::once(HOST).chain(has_platform("Portable").then_some(POCL)).collect()
}

/// The same, and PoCL once more with the device's evaluator.
pub fn evaluators() -> Vec<&'static [&'static str]> {
    backends().into_iter().chain(has_platform("Portable").then_some(POCL_EVALUATING)).collect()
}

/// The seeds of a random test: the `usual` number of them, or as many as the variable `SEEDS` says.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

pub struct Project {
    folder: TempDir,
    env: Vec<(String, String)>,
}

impl Project {
    /// Empty. Projects share one build cache, unless they are given `--cache-dir`.
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    pub fn with_env<'a>(mut self, env: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.env.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), contents).unwrap();
        self
    }

    /// Writes `specs/NAME.toml`.
    pub fn spec(&self, name: &str, text: impl AsRef<str>) -> &Self {
        self.write(&format!("specs/{name}.toml"), text.as_ref())
    }

    /// Copies a folder of this repository into the project.
    pub fn copy_shipped(&self, folder: &str) {
        Ran::of(self.command("cp").arg("-r").arg(shipped(folder)).arg(".")).exits(0);
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    /// Any program, in the project's folder and clear of the variables that would steer devmatrix.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let steers = |name: &str| {
            ["DEVMATRIX_", "NEXTEST", "RUSTICL_", "CARGO_PKG_"].iter().any(|prefix| name.starts_with(prefix))
        };
        std::env::vars().filter(|(name, _)| steers(name)).for_each(|(name, _)| _ = command.env_remove(name));
        command.env("DEVMATRIX_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
        command.envs(std::env::var_os("DEVMATRIX_PYTHON").map(|program| ("DEVMATRIX_PYTHON", program)));
        command.env("DEVMATRIX_PATIENCE", "10ms").envs(self.env.clone());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn devmatrix(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(BINARY).args(arguments))
    }

    /// `devmatrix run` with its results read back.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        let ran = self.devmatrix(&[&["run", "--results", "results.jsonl"], arguments].concat());
        Ran { records: self.records("results.jsonl"), ..ran }
    }

    pub fn records(&self, path: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path(path)).unwrap_or_default();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub records: Vec<Value>,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            records: Vec::new(),
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text().contains(words), "expected {words:?} in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }

    pub fn tests(&self) -> impl Iterator<Item = &Value> {
        self.records.iter().filter(|record| record["type"] == "test")
    }

    /// The distinct verdicts of a spec's tests, sorted and joined: a cause for a failure, and otherwise the status.
    pub fn verdict(&self, spec: &str) -> String {
        let word = |test: &Value| {
            test[if test["status"] == "failed" { "cause" } else { "status" }].as_str().unwrap().to_owned()
        };
        let words: BTreeSet<_> = self.tests().filter(|test| test["spec"] == spec).map(word).collect();
        Vec::from_iter(words).join(" ")
    }
}

/// A spec over `x` and `y`, of `n` f32 each, whose kernel runs `body` with `i` as its index.
pub fn elementwise(expect: &str, body: &str) -> String {
    format!(
        r#"[matrix]
n = [1000]

[arrays]
x = {{ type = "f32", shape = ["n"], init = "uniform(-1, 1)" }}
y = {{ type = "f32", shape = ["n"], expect = "{expect}" }}

[kernel]
source = '''
KERNEL void run(uint n, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {{
    uint i = get_global_id(0);
    {body}
}}
'''

[[launch]]
call = "run(n as u32, x, y)"
global = ["n"]
local = [64]
"#
    )
}

/// Waits for something that another process does. The limit is only there to end a test that has failed.
#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 120, "it never came about");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

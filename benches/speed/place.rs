//! What the parts share: a folder to work in, and a clock.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

const CACHES: [&str; 5] =
    ["DEVMATRIX_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"];

/// How many times a race is run. `SPEED_ROUNDS` sets it.
pub fn rounds(usual: usize) -> usize {
    std::env::var("SPEED_ROUNDS").map_or(usual, |count| count.parse().expect("SPEED_ROUNDS is a number"))
}

/// A file or folder of this repository.
pub fn shipped(path: &str) -> PathBuf {
    std::path::absolute(path).expect("a working folder")
}

/// Runs a command that may find tests failing, and says whether it did.
pub fn fails(command: &mut Command) -> bool {
    let code = command.status().ok().and_then(|status| status.code());
    assert!(matches!(code, Some(0 | 101)), "{command:?} did not run");
    code == Some(101)
}

/// A folder to work in, with caches of its own.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| std::fs::write(path, text))
            .expect("a file is written");
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).envs(CACHES.map(|name| (name, self.path(name)))).stdout(Stdio::null());
        command
    }

    pub fn devmatrix(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(arguments);
        command
    }

    /// The peak memory of the command's largest process, in MB, by GNU time.
    pub fn peak(&self, arguments: &[&str]) -> f64 {
        seconds(self.command("time").args(["-f", "%M", "-o", "peak"]).arg(binary()).args(arguments));
        let kibibytes =
            std::fs::read_to_string(self.path("peak")).ok().and_then(|text| text.trim().parse::<f64>().ok());
        kibibytes.expect("GNU time gives a number") * 1024.0 / 1e6
    }
}

/// `SPEED_BINARY` times another build.
fn binary() -> PathBuf {
    std::env::var_os("SPEED_BINARY").map_or(env!("CARGO_BIN_EXE_devmatrix").into(), PathBuf::from)
}

pub fn seconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
    started.elapsed().as_secs_f64()
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A spec whose kernel doubles each element, after `steps` steps that each wait for the last.
pub fn doubling(sizes: &str, steps: u32) -> String {
    format!(
        r#"matrix = {{ n = {sizes} }}
        arrays.x = {{ type = "u32", shape = ["n"], init = "integers(0, 1000)" }}
        arrays.y = {{ type = "u32", shape = ["n"], expect = "2 * x" }}
        kernel.source = """KERNEL void run(GLOBAL_MEM const uint *x, GLOBAL_MEM uint *y) {{
            uint i = get_global_id(0), state = x[i] + 1;
            for (uint step = 0; step < {steps}; step++) state = state * state + 1;
            y[i] = state ? 2 * x[i] : 0;
        }}"""
        launch = [{{ call = "run(x, y)", global = ["n"] }}]
        bench = {{}}"#
    )
}

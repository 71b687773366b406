//! How fast devmatrix itself is: `cargo bench --bench speed -- [PART]…`. `docs/performance.md` has the figures.
//!
//! `PEER_PYTHON` names a Python with pytest, pytest-xdist, NumPy, and PyOpenCL or CuPy, to race against.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

const PARTS: [(&str, fn()); 7] = [
    ("host", || race("host")),
    ("opencl", || race("opencl")),
    ("cuda", || race("cuda")),
    ("edit", edit),
    ("list", list),
    ("memory", memory),
    ("gate", gate),
];
const USUAL_PARTS: [&str; 4] = ["host", "edit", "list", "memory"];
const CACHES: [&str; 5] =
    ["DEVMATRIX_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"];
const ROUNDS: usize = 3;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = if named.is_empty() { USUAL_PARTS.map(String::from).to_vec() } else { named };
    for name in names {
        PARTS.iter().find(|(part, _)| *part == name).unwrap_or_else(|| panic!("there is no part `{name}`")).1();
    }
}

/// A folder to work in, with caches of its own.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| std::fs::write(path, text))
            .expect("a file is written");
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .envs(CACHES.map(|name| (name, self.0.path().join(name))))
            .stdout(Stdio::null());
        command
    }

    fn devmatrix(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(arguments);
        command
    }

    /// The peak memory of the command's largest process, in MB, by GNU time.
    fn peak(&self, arguments: &[&str]) -> f64 {
        seconds(self.command("time").args(["-f", "%M", "-o", "peak"]).arg(binary()).args(arguments));
        let kibibytes =
            std::fs::read_to_string(self.0.path().join("peak")).ok().and_then(|text| text.trim().parse::<f64>().ok());
        kibibytes.expect("GNU time gives a number") * 1024.0 / 1e6
    }
}

/// `SPEED_BINARY` times another build.
fn binary() -> PathBuf {
    std::env::var_os("SPEED_BINARY").map_or(env!("CARGO_BIN_EXE_devmatrix").into(), PathBuf::from)
}

fn seconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
    started.elapsed().as_secs_f64()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A spec whose kernel doubles each element, after `steps` steps that each wait for the last.
fn doubling(sizes: &str, steps: u32) -> String {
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

/// The kernels of `benches/race`, cold and warm, beside the faster of pytest and pytest-xdist.
fn race(api: &str) {
    let folder = std::path::absolute(Path::new("benches/race")).expect("a working folder");
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(4).to_string();
    for suite in ["small", "large"] {
        let ours = |place: &Place| {
            let mut command = place.devmatrix(&["--api", api, "--platform-include", "host|Portable|CUDA", "--specs"]);
            command.arg(folder.join(suite));
            command
        };
        let peer = |workers: &str, place: &Place| {
            let mut command = place.command(std::env::var_os("PEER_PYTHON")?);
            command
                .args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", workers])
                .arg(folder.join("test_peer.py"));
            command.envs([("PEER_SUITE", suite), ("PEER_API", api)]).stderr(Stdio::null());
            Some(command)
        };
        let mut times: [[Vec<f64>; 2]; 3] = Default::default();
        for _ in 0..ROUNDS {
            let places = [(); 3].map(|()| Place::new());
            let commands = [Some(ours(&places[0])), peer("0", &places[1]), peer(&cores, &places[2])];
            for (states, command) in times.iter_mut().zip(commands) {
                command
                    .into_iter()
                    .for_each(|mut command| states.iter_mut().for_each(|state| state.push(seconds(&mut command))));
            }
        }
        for (at, state) in ["cold", "warm"].into_iter().enumerate() {
            let ours = median(times[0][at].clone());
            let peer = times[1..]
                .iter()
                .filter(|states| !states[at].is_empty())
                .map(|states| median(states[at].clone()))
                .reduce(f64::min);
            let beside = peer.map(|peer| format!(", pytest {peer:.2} s, {:.1}x", peer / ours)).unwrap_or_default();
            println!("{api}, {suite}, {state}: {ours:.2} s{beside}");
        }
    }
}

fn edit() {
    let place = Place::new();
    (0..1000).for_each(|number| place.write(&format!("specs/other-{number}.toml"), &doubling("[1, 100, 1000]", 0)));
    let after_edit = |steps| {
        place.write("specs/edited.toml", &doubling("[1, 100, 1000]", steps));
        seconds(&mut place.devmatrix(&["edited", "--api", "host"]))
    };
    println!(
        "from an edit to its verdict, among 1,000 specs: {:.0} ms",
        1e3 * median((0..9).map(after_edit).collect())
    );
    place.write("device_specs/here.toml", "[[device]]\nid = \"here\"");
    let alone = |_| seconds(&mut place.devmatrix(&["--exact", "edited::host:here::n=100"]));
    println!(
        "one test in a process of its own, as under cargo-nextest: {:.1} ms",
        1e3 * median((0..21).map(alone).collect())
    );
}

fn list() {
    for specs in [20, 200, 2000] {
        let (place, arguments) = (Place::new(), ["--list", "--api", "host"]);
        (0..specs).for_each(|number| place.write(&format!("specs/{number}.toml"), &doubling("\"1..=1000\"", 0)));
        let time = median((0..ROUNDS).map(|_| seconds(&mut place.devmatrix(&arguments))).collect());
        println!("listing {specs},000 tests: {time:.2} s, {:.0} MB", place.peak(&arguments));
    }
}

fn memory() {
    let (place, count) = (Place::new(), 50_000_000);
    place.write("specs/large.toml", &doubling(&format!("[{count}]"), 0));
    println!(
        "peak memory over a test's arrays: {:.2}x",
        place.peak(&["--api", "host"]) / (8.0 * f64::from(count) / 1e6)
    );
}

/// How often `bench --against` fails the same kernel, and one that does a tenth more.
fn gate() {
    let place = Place::new();
    place.write("before/work.toml", &doubling("[256]", 1000));
    for (what, steps) in [("unchanged", 1000), ("10% more work", 1100)] {
        place.write("specs/work.toml", &doubling("[256]", steps));
        let fails = |_: &u32| {
            let status = place.devmatrix(&["bench", "--api", "host", "--against", "before"]).status();
            let code = status.ok().and_then(|status| status.code());
            assert!(matches!(code, Some(0 | 101)), "the benchmark did not run");
            code == Some(101)
        };
        println!("--against, {what}: {} alarms in 100 trials", (0..100).filter(fails).count());
    }
}

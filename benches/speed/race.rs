//! devmatrix beside its peers, on the same kernels.

use crate::place::{Place, fails, median, rounds, seconds, shipped};
use std::process::Stdio;
use std::time::Instant;

/// Runs each of the test files in Debian's `piglit`, two at a time. A file that fails is timed like any other.
const PIGLIT: &str = r#"P=/usr/lib/x86_64-linux-gnu/piglit; test -x $P/bin/cl-program-tester || exit 1
find $P/tests/cl/program/execute $P/generated_tests/cl -name '*.cl' -o -name '*.program_test' | sort |
    xargs -P 2 -n 1 sh -c '"$0" "$1" 2>&1 || true' $P/bin/cl-program-tester"#;

/// The kernels of `benches/race` or `benches/shaders`, cold and warm, beside the faster of pytest and pytest-xdist.
pub fn pytest(api: &str) {
    let (folder, peer_tests, platforms) = match api {
        "vulkan" => (shipped("benches/shaders"), "test_wgpu.py", "."),
        _ => (shipped("benches/race"), "test_peer.py", "host|Portable|CUDA"),
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(4).to_string();
    for suite in ["small", "large"] {
        let ours = |place: &Place| {
            let mut command = place.devmatrix(&["--api", api, "--platform-include", platforms, "--specs"]);
            command.arg(folder.join(suite));
            command
        };
        let peer = |workers: &str, place: &Place| {
            let mut command = place.command(std::env::var_os("PEER_PYTHON")?);
            command
                .args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", workers])
                .arg(folder.join(peer_tests));
            command.envs([("PEER_SUITE", suite), ("PEER_API", api)]).stderr(Stdio::null());
            Some(command)
        };
        let mut times: [[Vec<f64>; 2]; 3] = Default::default();
        for _ in 0..rounds(3) {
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

/// The specs in `target/piglit`, which `docs/library.md` makes, beside piglit's own runner.
pub fn piglit() {
    let (own, other, pocl) = (Place::new(), Place::new(), "/etc/OpenCL/vendors/pocl.icd");
    for state in ["cold", "warm"] {
        let mut command = own.devmatrix(&["--api", "opencl", "--platform-include", "Portable", "--specs"]);
        let started = Instant::now();
        fails(command.arg(shipped("target/piglit")));
        let ours = started.elapsed().as_secs_f64();
        let peer = seconds(other.command("sh").args(["-c", PIGLIT]).env("OCL_ICD_VENDORS", pocl));
        println!("piglit, {state}: {ours:.1} s, cl-program-tester {peer:.1} s, {:.1}x", peer / ours);
    }
}

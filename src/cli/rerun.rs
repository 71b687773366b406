//! The command that runs a test again under the same conditions.

use super::Invocation;
use super::selection::SelectionFlags;

/// Returns its words, less `--exact NAME`.
pub fn words(invocation: Invocation, selection: &SelectionFlags, repeat: u32, is_timed: bool) -> Vec<String> {
    let repeats = (repeat != 1).then(|| ["--repeat".into(), repeat.to_string()]).into_iter().flatten();
    command(invocation, is_timed).into_iter().chain(selection.conditions()).chain(repeats).collect()
}

fn command(invocation: Invocation, is_timed: bool) -> Vec<String> {
    let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
    if invocation == Invocation::Binary {
        return vec![program, if is_timed { "bench" } else { "run" }.into()];
    }
    let Ok(package) = std::env::var("CARGO_PKG_NAME") else {
        return std::iter::once(program).chain(is_timed.then(|| "--bench".into())).collect();
    };
    // cargo names a test's program `TARGET-HASH`.
    let target = program.rsplit('/').next().and_then(|file| file.rsplit_once('-')).map_or("matrix", |(name, _)| name);
    let features = (cfg!(feature = "cuda") && package == env!("CARGO_PKG_NAME")).then_some(["--features", "cuda"]);
    let command = ["cargo", if is_timed { "bench" } else { "test" }, "-p", &package, "--test", target];
    command.into_iter().chain(features.into_iter().flatten()).chain(["--"]).map(Into::into).collect()
}

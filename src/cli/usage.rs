//! Refuses a flag that would have no effect, given the command and its other flags.
//! A variable is left alone, since it is set once for many commands.

use super::Invocation;
use clap::ArgMatches;
use clap::parser::ValueSource;

/// The flags of `run` that concern only tests that are run.
const NOT_FOR_LISTS: [&str; 12] = [
    "repeat",
    "seed",
    "reference",
    "deny_ignored",
    "fail_fast",
    "results",
    "resume",
    "junit",
    "dump",
    "against",
    "threshold",
    "patience",
];
/// These flags of libtest are not acted on.
const UNSUPPORTED: [&str; 4] = ["shuffle", "shuffle_seed", "report_time", "ensure_time"];

pub fn check(command: &str, matches: &ArgMatches, invocation: Invocation) -> Result<(), String> {
    let source = |id: &str| matches.try_contains_id(id).ok().and_then(|_| matches.value_source(id));
    let is_typed = |id: &str| source(id) == Some(ValueSource::CommandLine);
    let is_set = |id: &str| source(id).is_some_and(|source| source != ValueSource::DefaultValue);
    let refuse = |ids: &[&str], is_idle: bool, when: &str| match ids.iter().find(|id| is_idle && is_typed(id)) {
        Some(id) => Err(format!("--{} has no effect {when}", id.replace('_', "-"))),
        None => Ok(()),
    };
    refuse(&["device"], is_set("interactive") && matches.get_flag("interactive"), "with --interactive")?;
    match command {
        "run" | "bench" => {
            let is_timed = command == "bench" || matches.get_flag("bench");
            refuse(&NOT_FOR_LISTS, matches.get_flag("list"), "with --list")?;
            refuse(&["patience", "threshold"], !is_timed, "outside `bench`")?;
            refuse(&["threshold"], !is_set("against"), "without --against")?;
            refuse(&["patience"], is_set("against"), "with --against")?;
            let unsupported = refuse(&UNSUPPORTED, true, "on devmatrix's tests");
            // cargo hands its flags to every test target, and they may be meant for another.
            match invocation {
                Invocation::Binary => unsupported,
                Invocation::TestTarget => {
                    if let Err(remark) = unsupported {
                        noteln!("note: {remark}");
                    }
                    Ok(())
                }
            }
        }
        "report" => refuse(&["history"], !is_set("html"), "without --html"),
        _ => Ok(()),
    }
}

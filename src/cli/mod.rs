//! The command line: one file for each command.
//! It parses flags, calls the layers below, prints, and picks the exit status.
#![warn(clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod console;

mod check;
mod compare;
mod completions;
mod configurations;
mod devices;
mod flags;
mod fleet;
mod fuzz;
mod init;
mod libtest;
mod menu;
mod mutate;
mod nextest;
mod query;
mod report;
mod rerun;
mod run;
mod schema;
mod selection;
mod serve;
mod tune;
mod usage;

use crate::execute::Functions;
use crate::outcome::Conclusion;
use crate::worker;
use clap::builder::{ArgAction, FalseyValueParser};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// How a command ended. An error is a message, and exit status 2.
type Outcome = Result<Exit, String>;

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Success = 0,
    Failure = 101,
}

impl Exit {
    /// Prints the reasons for a failure. A run that checked too little is an error.
    fn of(conclusion: Conclusion) -> Outcome {
        match conclusion {
            Conclusion::Passed => Ok(Self::Success),
            Conclusion::Failed(reasons) => {
                reasons.iter().for_each(|reason| noteln!("error: {reason}"));
                Ok(Self::Failure)
            }
            Conclusion::NothingRan(error) | Conclusion::Unchecked(error) => Err(error),
        }
    }
}

/// What the program was started as.
#[derive(Clone, Copy, PartialEq)]
pub enum Invocation {
    Binary,
    /// It is a `harness = false` test, whose arguments are always those of `run`.
    TestTarget,
}

/// Tests compute kernels on every device of a machine. With no command, it runs the tests.
#[derive(Parser)]
#[command(name = "devmatrix", version, args_conflicts_with_subcommands = true, args_override_self = true)]
#[command(after_help = "Each flag is also a variable: --device-include is DEVMATRIX_DEVICE_INCLUDE.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Log each compiler's command line, the cache's hits and misses, and why a worker was replaced
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(flatten)]
    run: run::RunCommand,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the tests
    Run(run::RunCommand),
    /// Verifies the cases that [bench] names, and then times them
    Bench(run::RunCommand),
    /// Finds the fastest configuration of [tune] that is right
    Tune(tune::TuneCommand),
    /// Lists devices, targets and device specs, and says why each is selected or not
    Devices(devices::DevicesCommand),
    /// Validates every spec, with no device
    Check(check::CheckCommand),
    /// Lists the device specs, present or not, that meet some conditions
    Query(query::QueryCommand),
    /// The regression gate over two results files
    Compare(compare::CompareCommand),
    /// Merges results into HTML, Markdown, JUnit XML or CSV
    Report(report::ReportCommand),
    /// Runs the matrix across a Slurm cluster
    Fleet(fleet::FleetCommand),
    /// Plants bugs in each kernel, and lists those that its spec would miss
    Mutate(mutate::MutateCommand),
    /// Varies sizes, values, layouts and calls until a test fails, and shrinks it
    Fuzz(fuzz::FuzzCommand),
    /// Writes a starter project, or drafts a spec for a kernel's file
    Init(init::InitCommand),
    /// Prints the JSON Schema of a file format, for editors
    Schema(schema::SchemaCommand),
    /// Prints completions for a shell
    Completions(completions::CompletionsCommand),
}

/// Returns the exit status.
pub fn main(invocation: Invocation, functions: Functions) -> i32 {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let outcome = crate::system::with_deep_stack(|| {
        if arguments.get(1).is_some_and(|first| first == worker::WORKER_ARGUMENT) {
            return worker::serve(functions).map(|()| Exit::Success).map_err(|error| error.to_string());
        }
        if arguments.get(1).is_some_and(|first| first == serve::SERVE_ARGUMENT) {
            // It judges a few thousand numbers at a time, beside a program that has threads of its own.
            crate::system::start_thread_pool(1);
            return serve::serve().map(|()| Exit::Success);
        }
        // A worker is told how many threads to start.
        crate::system::start_thread_pool(usize::MAX);
        if arguments.get(1).is_some_and(|first| first == worker::REMOTE_ARGUMENT) {
            return worker::serve_remotely()
                .map(|status| std::process::exit(status))
                .map_err(|error| error.to_string());
        }
        worker::end_quietly_on_closed_pipes();
        if invocation == Invocation::TestTarget {
            arguments.insert(1.min(arguments.len()), "run".into());
        }
        let matches = match with_variables(Cli::command()).try_get_matches_from(arguments) {
            Ok(matches) => matches,
            Err(error) if error.use_stderr() => error.exit(),
            Err(help) => return help.print().map(|()| Exit::Success).map_err(console::cannot_print),
        };
        let (name, flags) = matches.subcommand().unwrap_or(("run", &matches));
        usage::check(name, flags, invocation)?;
        let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        worker::start_log(cli.verbose, console::show_log);
        match cli.command.unwrap_or(Command::Run(cli.run)) {
            Command::Run(run) => run.execute(invocation),
            Command::Bench(run) => run.timed().execute(invocation),
            Command::Tune(tune) => tune.execute(),
            Command::Devices(devices) => devices.execute(),
            Command::Check(check) => check.execute(),
            Command::Query(query) => query.execute(),
            Command::Compare(compare) => compare.execute(),
            Command::Report(report) => report.execute(),
            Command::Fleet(fleet) => fleet.execute(),
            Command::Mutate(mutate) => mutate.execute(),
            Command::Fuzz(fuzz) => fuzz.execute(),
            Command::Init(init) => init.execute(),
            Command::Schema(schema) => schema.execute(),
            Command::Completions(completions) => completions.execute(),
        }
    });
    exit_status(outcome)
}

/// Prints an error, too.
fn exit_status(outcome: Outcome) -> i32 {
    outcome.map(|exit| exit as i32).unwrap_or_else(|message| {
        noteln!("{}{}", if message.starts_with("error: ") { "" } else { "error: " }, message.trim_end());
        2
    })
}

/// Gives each flag a variable, for runners that pass no flags. One that is empty counts as unset.
fn with_variables(command: clap::Command) -> clap::Command {
    let flags = command.mut_args(|flag| {
        let name = flag.get_long().map(|long| format!("DEVMATRIX_{}", long.to_uppercase().replace('-', "_")));
        match (name.filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty())), flag.get_action()) {
            (Some(name), ArgAction::SetTrue) => flag.env(name).hide_env(true).value_parser(FalseyValueParser::new()),
            (Some(name), _) => flag.env(name).hide_env(true),
            (None, _) => flag,
        }
    });
    flags.args_override_self(true).mut_subcommands(with_variables)
}

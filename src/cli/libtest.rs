//! libtest's own flags. libtest-mimic's parser takes one filter and lacks `--no-capture`, so they are declared here.

use clap::Args;
use libtest_mimic::{Arguments, ColorSetting, FormatSetting};
use std::num::NonZeroUsize;

#[derive(Args, Clone)]
#[command(next_help_heading = "As in libtest")]
pub struct Libtest {
    /// Run only the tests whose name contains one of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Filters match whole names
    #[arg(long)]
    pub exact: bool,
    /// Leave out the tests whose name contains this
    #[arg(long, value_name = "FILTER")]
    pub skip: Vec<String>,
    /// List the tests and run none
    #[arg(long)]
    pub list: bool,
    /// Only the ignored tests, which cannot run
    #[arg(long)]
    pub ignored: bool,
    /// Time the benchmarks, as `cargo bench` asks
    #[arg(long)]
    pub bench: bool,
    /// Show what the kernels of passing tests printed
    #[arg(long, visible_aliases = ["no-capture", "show-output"])]
    pub nocapture: bool,
    /// The most tests at once on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    pub test_threads: Option<NonZeroUsize>,
    /// One character for each test
    #[arg(short, long)]
    quiet: bool,
    /// How to print the tests
    #[arg(long, value_enum)]
    format: Option<FormatSetting>,
    /// When to print in colour
    #[arg(long, value_enum, value_name = "WHEN")]
    color: Option<ColorSetting>,
    /// Print the tests to this file
    #[arg(long, value_name = "PATH")]
    logfile: Option<String>,
    /// These change nothing, since an ignored test cannot run and no test is meant to panic.
    #[arg(long, hide = true, aliases = ["test", "force-run-in-process", "exclude-should-panic"])]
    include_ignored: bool,
    #[arg(short = 'Z', hide = true)]
    unstable: Vec<String>,
    /// This and those below are parsed only so that `usage` can say that they are not acted on.
    #[arg(long, hide = true)]
    shuffle: bool,
    #[arg(long, hide = true)]
    shuffle_seed: Option<String>,
    #[arg(long, hide = true)]
    report_time: bool,
    #[arg(long, hide = true)]
    ensure_time: bool,
}

impl Libtest {
    /// Returns the part that libtest-mimic acts on: tests are filtered before it sees them.
    pub fn arguments(&self) -> Result<Arguments, String> {
        let Self { list, ignored, quiet, format, color, .. } = *self;
        // As in libtest, --format wins over --quiet.
        let quiet = quiet && format.is_none();
        // libtest-mimic panics on a file that it cannot make.
        self.logfile.iter().try_for_each(|path| crate::report::files::create(path.as_ref()).map(drop))?;
        Ok(Arguments { list, ignored, quiet, format, color, logfile: self.logfile.clone(), ..Arguments::default() })
    }

    /// Whether the output is for a program, so that nothing else may go to it.
    pub fn is_json(&self) -> bool {
        self.format == Some(FormatSetting::Json)
    }
}

//! Runs the tests through libtest-mimic. The standard harness cannot show a test as ignored once it has started.

use crate::support::take_skips;
use clap::{ArgAction, CommandFactory, FromArgMatches};
use libtest_mimic::{Arguments, Completion, Trial};

pub struct Test {
    /// The path starts with the crate's name.
    pub path: &'static str,
    pub run: fn(),
    pub is_ignored: bool,
}

inventory::collect!(Test);

impl Test {
    fn name(&self) -> &'static str {
        self.path.split_once("::").unwrap().1
    }

    /// A test that passed is ignored if it left out any part.
    fn trial(&'static self) -> Trial {
        let run = || {
            // An earlier test on this thread may have failed with some left.
            take_skips();
            (self.run)();
            let skips = Vec::from_iter(take_skips());
            Ok(if skips.is_empty() { Completion::Completed } else { Completion::ignored_with(skips.join("; ")) })
        };
        Trial::ignorable_test(self.name(), run).with_ignored_flag(self.is_ignored)
    }
}

pub fn main() -> ! {
    // libtest takes several filters, and libtest-mimic only one.
    let matches = Arguments::command().mut_arg("filter", |filter| filter.action(ArgAction::Append)).get_matches();
    let filters: Vec<&String> = matches.get_many("filter").into_iter().flatten().collect();
    let arguments = Arguments { filter: None, ..Arguments::from_arg_matches(&matches).unwrap() };
    let is_wanted = |test: &&Test| {
        let keeps =
            |filter: &&String| if arguments.exact { test.name() == *filter } else { test.name().contains(*filter) };
        filters.is_empty() || filters.iter().any(keeps)
    };
    let mut tests: Vec<_> = inventory::iter::<Test>.into_iter().filter(is_wanted).collect();
    tests.sort_by_key(|test| test.name());
    libtest_mimic::run(&arguments, tests.into_iter().map(Test::trial).collect()).exit()
}

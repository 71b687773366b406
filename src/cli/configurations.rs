//! The flags that choose which configurations of `[tune]` are run.

use crate::plan::{self, Configurations, WinnerOrigin};
use crate::report::winners;
use crate::schedule::{InputFiles, Selected};
use std::collections::HashMap;
use std::path::PathBuf;

#[derive(clap::Args, Clone)]
pub struct ConfigurationFlags {
    /// Run each case in the configuration that `tune --save` wrote for it
    #[arg(long, value_name = "FILE")]
    tuned: Option<PathBuf>,
    /// Make a test of every configuration of [tune], and not only of the default
    #[arg(long, conflicts_with = "tuned")]
    pub every_config: bool,
}

impl ConfigurationFlags {
    pub fn are_given(&self) -> bool {
        self.every_config || self.tuned.is_some()
    }

    /// Returns the flags that a command needs to choose in the same way.
    pub fn words(&self) -> Vec<String> {
        match &self.tuned {
            Some(path) => vec!["--tuned".into(), path.to_string_lossy().into()],
            None => Vec::from_iter(self.every_config.then(|| "--every-config".into())),
        }
    }

    pub fn read(&self) -> Result<Configurations, String> {
        Ok(match &self.tuned {
            Some(path) => Configurations::Tuned(winners::read(path)?.into()),
            None if self.every_config => Configurations::Every,
            None => Configurations::First,
        })
    }

    /// Refuses a space that is too large, and a winner that no longer fits its spec. Notes how many tests have none.
    pub fn check(&self, Selected { suite, filter, .. }: &Selected) -> Result<(), String> {
        if self.every_config {
            suite.check_listable(filter)?;
        }
        suite.check_defaults(filter)?;
        let (Some(path), Configurations::Tuned(winners)) = (&self.tuned, &filter.configurations) else { return Ok(()) };
        let (path, mut kernel_digests) = (path.display(), HashMap::new());
        let (mut untuned, mut edited) = (0, 0);
        for test in suite.entries.iter().map(|entry| &entry.test) {
            let (computation, target) = (&suite.computations[test.computation], &suite.targets[test.target]);
            let Some(case) = test.case else { continue };
            let refuse = |why: &str| Err(format!("{path}: the winner of `{}` {why}; tune it again", test.name));
            if winners.get(computation, target, case).is_none() {
                untuned += usize::from(!computation.space.is_empty());
                continue;
            }
            if plan::saved_winner(computation, case, target, winners).is_none() {
                return refuse("is not a configuration of its spec");
            }
            let Some(then) = winners.origin(computation, target, case) else { continue };
            let kernel =
                kernel_digests.entry(test.computation).or_insert_with(|| InputFiles::of(computation).kernel_digest());
            let now = WinnerOrigin::of(computation, target, case, kernel.clone());
            if let Some(change) = then.change_of_size(&now) {
                return refuse(&format!("was found when {change}"));
            }
            edited += usize::from(then.kernel != now.kernel);
        }
        if untuned > 0 {
            noteln!("note: {path} has no winner for {untuned} of the tests, so they run in the default");
        }
        if edited > 0 {
            noteln!("note: {edited} of the winners in {path} were found before their kernels were edited");
        }
        Ok(())
    }
}

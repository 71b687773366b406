//! The flags that pick tests, and finding those tests.

use super::flags::{DEVICE_SPECS, DeviceFlags, Folders, SPECS, found};
use super::menu;
use crate::device::{Api, Choice};
use crate::job::parse_duration;
use crate::plan::{AxisFilter, Filter};
use crate::schedule::{self, Discovery, Suite};
use crate::spec::Library;
use crate::worker::Pool;
use std::path::Path;
use std::time::Duration;

/// Even a short `--timeout` leaves a driver this long to list its devices.
const LEAST_FOR_DISCOVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cases")]
pub struct Selection {
    /// Only the cases with these values of an axis
    #[arg(long, value_name = "NAME=V[,V]")]
    axis: Vec<AxisFilter>,
    /// Only the computations with this label
    #[arg(long)]
    label: Vec<String>,
    /// Varies the random data
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The limit for one test's device work, in place of each spec's own
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Succeed though no test ran, or nothing was compared
    #[arg(long)]
    pub allow_empty: bool,
    #[command(flatten)]
    devices: DeviceFlags,
    /// Pick the target from a menu
    #[arg(long)]
    interactive: bool,
    #[command(flatten)]
    pub folders: Folders,
}

/// What a command found before it started.
pub struct Survey {
    /// Not yet assessed.
    pub suite: Suite,
    pub discovery: Discovery,
    pub choice: Choice,
}

impl Survey {
    /// The message for a run in which nothing ran.
    pub fn nothing_ran(&self, why: &str) -> String {
        with_devices(&format!("no test ran: {why}"), &self.discovery, &self.choice)
    }
}

fn with_devices(fault: &str, discovery: &Discovery, choice: &Choice) -> String {
    format!("{fault}\n\ndevices:\n{}", found(discovery, choice).text(false))
}

impl Selection {
    /// The flags that a command needs to run a test again under the same conditions.
    pub fn conditions(&self) -> Vec<String> {
        let folder = |path: &Path, usual: &str| (path != Path::new(usual)).then(|| path.to_string_lossy().into_owned());
        let flags = [
            ("--specs", folder(&self.folders.specs, SPECS)),
            ("--device-specs", folder(&self.folders.device_specs, DEVICE_SPECS)),
            ("--seed", (self.seed != 0).then(|| self.seed.to_string())),
            ("--timeout", self.timeout.map(|limit| humantime::format_duration(limit).to_string())),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
    }

    /// Loads the specs while the drivers load, and plans the tests whose names `names` keeps. One process `is_partial`
    /// when others run the rest of the tests, so that it cannot be asked for every device.
    pub fn survey(&self, pool: &Pool, names: Filter, is_partial: bool) -> Result<Survey, String> {
        let (device_specs, vocabulary) = self.folders.device_specs()?;
        let filter = Filter { labels: self.label.clone(), axes: self.axis.clone(), ..names };
        let (mut choice, exact) = (self.devices.choice(&vocabulary)?, filter.exact_parts());
        // A test's full name asks for its target, and spares loading any other driver or spec.
        let target_of = |(spec, target): &(&str, Option<&str>)| {
            let is_id = |id: &&str| id.split_once(':').is_some_and(|(api, _)| api.parse::<Api>().is_ok());
            target.filter(|id| is_id(id) && *spec != "discovery").map(String::from)
        };
        let named: Option<Vec<_>> = exact.as_ref().and_then(|parts| parts.iter().map(target_of).collect());
        if choice.only.is_empty() {
            choice.only = named.unwrap_or_default();
        }
        if is_partial {
            (choice.required, choice.selector.apis) = Default::default();
        }
        let only: Option<Vec<_>> = exact.as_ref().map(|parts| parts.iter().map(|(spec, _)| *spec).collect());
        let (discovery, loaded) = std::thread::scope(|scope| {
            let limit = self.timeout.map(|limit| limit.max(LEAST_FOR_DISCOVERY));
            let (specs, choice) = (&device_specs, &choice);
            let discovery = scope.spawn(move || schedule::discover(pool, specs, choice, self.interactive, limit));
            let loaded = Library { root: &self.folders.specs, vocabulary: &vocabulary }.load(only.as_deref());
            (discovery.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), loaded)
        });
        let (computations, broken) =
            loaded.map_err(|error| format!("{error}; name the folder of computations with --specs"))?;
        if exact.is_none() && broken.is_empty() {
            filter.check(&computations)?;
        }
        if self.interactive {
            let offered: Vec<_> = discovery
                .targets
                .iter()
                .filter(|target| choice.selector.objection(target).is_none())
                .cloned()
                .collect();
            choice.only = Vec::from_iter(
                (!offered.is_empty()).then(|| menu::pick(&offered, &mut std::io::stdin().lock())).transpose()?,
            );
        }
        let targets = discovery.chosen(&choice);
        let is_empty = targets.is_empty() && discovery.failures.is_empty() && !self.allow_empty;
        if let Some(fault) = discovery.lacks(&choice).or(is_empty.then(|| "no test ran: no device is selected".into()))
        {
            return Err(with_devices(&fault, &discovery, &choice));
        }
        pool.keep_only_for(&targets);
        let suite = Suite::new(computations, broken, discovery.failures.clone(), targets, &filter);
        Ok(Survey { suite, discovery, choice })
    }
}

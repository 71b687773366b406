//! Runs each device spec's tests as a Slurm job array, and gathers one results file for each shard.
//! Slurm does all the scheduling. Nothing here prints.

mod shard;
mod slurm;

use crate::device::DeviceSpec;
use shard::{ShardJob, ShardState};
use slurm::{Cluster, SlurmTask};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Results files are looked at this often.
const TICK: Duration = Duration::from_millis(200);
/// Slurm's manual asks that its controller be polled sparingly, so the pause grows with the run, between these.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
/// A controller that does not answer gets this long to come back.
const MOST_SILENCE: Duration = Duration::from_secs(600);

pub struct FleetPlan<'a> {
    pub specs: Vec<&'a DeviceSpec>,
    pub shards: u32,
    pub command: Vec<OsString>,
    pub sbatch_options: Vec<String>,
    /// It is empty, and seen by every node under this path.
    pub folder: &'a Path,
    pub time_limit: Option<Duration>,
}

/// Shards by their state, and the tests that they have finished.
#[derive(Clone, Default, PartialEq)]
pub struct ShardCounts {
    pub done: usize,
    pub running: usize,
    pub waiting: usize,
    pub lost: usize,
    pub tests: u64,
    /// Slurm's word for why one is waiting.
    pub reason: Option<String>,
}

pub enum Event {
    Progress(ShardCounts),
    Note(String),
}

pub struct Ended {
    /// There is one for each shard. That of a lost shard is cut off or empty, so that the whole cannot pass.
    pub results: Vec<PathBuf>,
    /// Shards that were lost, or that failed for a reason that their results do not show.
    pub faults: Vec<String>,
}

/// Returns the specs that are named, or else all that say where Slurm has them.
pub fn select<'a>(mut specs: Vec<&'a DeviceSpec>, ids: &[String]) -> Result<Vec<&'a DeviceSpec>, String> {
    let ids: Vec<_> = ids.iter().map(|id| id.to_lowercase()).collect();
    let known: Vec<_> = specs.iter().map(|spec| spec.id()).collect();
    if let Some(id) = ids.iter().find(|id| !known.contains(&id.as_str())) {
        return Err(format!("no selected device spec has the id `{id}`{}", crate::expr::suggestion(id, known)));
    }
    specs.retain(|spec| if ids.is_empty() { spec.parameters.slurm.is_some() } else { ids.contains(&spec.id) });
    if specs.is_empty() {
        return Err("no selected device spec has `parameters.slurm`; add that, or name a spec with --device".into());
    }
    Ok(specs)
}

/// Returns once every shard is done or lost. No job outlives it.
pub fn run(plan: &FleetPlan, is_interrupted: &AtomicBool, tell: &mut dyn FnMut(Event)) -> Result<Ended, String> {
    let mut fleet = Fleet { plan, cluster: Cluster::new(plan.folder)?, shards: Vec::new(), tell };
    for spec in &plan.specs {
        fleet.shards.extend((1..=plan.shards).map(|index| ShardJob::new(spec, index, plan)));
    }
    let started = Instant::now();
    let (mut asked, mut answered) = (started, started);
    while fleet.shards.iter().any(ShardJob::is_open) {
        let is_late = plan.time_limit.is_some_and(|limit| started.elapsed() > limit);
        let stop = match () {
            () if is_interrupted.load(Ordering::Relaxed) => Some("the run was interrupted"),
            () if is_late => Some("the time limit passed"),
            () if answered.elapsed() > MOST_SILENCE => Some("Slurm stopped answering"),
            () => None,
        };
        if let Some(why) = stop {
            fleet.shards.iter_mut().filter(|shard| shard.is_open()).for_each(|shard| shard.give_up(why));
            break;
        }
        fleet.submit();
        std::thread::sleep(TICK);
        let mut tasks = None;
        if asked.elapsed() > (started.elapsed() / 30).clamp(PAUSES[0], PAUSES[1]) {
            tasks = fleet.cluster.tasks().map_err(|error| (fleet.tell)(Event::Note(error))).ok();
            asked = Instant::now();
            answered = if tasks.is_some() { asked } else { answered };
        }
        fleet.follow(tasks.as_deref());
    }
    fleet.end()
}

struct Fleet<'a> {
    plan: &'a FleetPlan<'a>,
    cluster: Cluster,
    shards: Vec<ShardJob<'a>>,
    tell: &'a mut dyn FnMut(Event),
}

impl Fleet<'_> {
    /// Submits one array for each spec's shards that are due. A spec that Slurm refuses costs only its own.
    fn submit(&mut self) {
        let mut due: Vec<_> = self.shards.iter_mut().filter(|shard| shard.state == ShardState::Due).collect();
        for array in due.chunk_by_mut(|a, b| a.spec.id == b.spec.id && a.attempt == b.attempt) {
            let (spec, indices) = (array[0].spec, Vec::from_iter(array.iter().map(|shard| shard.index)));
            let place = spec.parameters.slurm.clone().unwrap_or_default();
            let made = array.iter().try_for_each(|shard| shard.create_files());
            let options = &self.plan.sbatch_options;
            match made.and_then(|()| self.cluster.submit(&array[0].script(), &indices, &place, options)) {
                Ok(job) => {
                    (self.tell)(Event::Note(format!("{}: job {job} has {} shards", spec.id, indices.len())));
                    array.iter_mut().for_each(|shard| shard.submitted(job.clone()));
                }
                Err(error) => array.iter_mut().for_each(|shard| shard.give_up(&error)),
            }
        }
    }

    /// `tasks` is what Slurm says, if it was asked.
    fn follow(&mut self, tasks: Option<&[SlurmTask]>) {
        let mut progress = ShardCounts::default();
        for shard in &mut self.shards {
            if let Some(loss) = shard.follow(tasks) {
                (self.tell)(Event::Note(loss));
            }
            progress.tests += shard.tests;
            match &shard.state {
                ShardState::Due => progress.waiting += 1,
                ShardState::Waiting(reason) => {
                    (progress.waiting, progress.reason) = (progress.waiting + 1, reason.clone())
                }
                ShardState::Running | ShardState::Over(_) => progress.running += 1,
                ShardState::Done(_) => progress.done += 1,
                ShardState::Lost(_) => progress.lost += 1,
            }
        }
        (self.tell)(Event::Progress(progress));
    }

    fn end(self) -> Result<Ended, String> {
        let mut faults: indexmap::IndexSet<_> = self.shards.iter().filter_map(ShardJob::fault).collect();
        if self.shards.iter().any(|shard| matches!(shard.state, ShardState::Lost(_))) {
            faults.extend(self.cluster.cancel());
        }
        let results = self.shards.iter().map(ShardJob::settled_results).collect::<Result<_, _>>()?;
        Ok(Ended { results, faults: Vec::from_iter(faults) })
    }
}

//! Slurm's three commands: `sbatch`, `squeue` and `scancel`.

use crate::device::Slurm;
use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A job does not come back from these states of squeue(1). One on a dead node can stay `COMPLETING` for good.
const ENDINGS: [&str; 11] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "COMPLETING",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

/// A job can reach these endings after its script has run to the end.
pub const OWN_ENDINGS: [&str; 3] = ["COMPLETED", "COMPLETING", "FAILED"];

/// One run's jobs, which all have a name that is the run's own.
pub struct Cluster {
    name: String,
    script: PathBuf,
    /// These clusters were given jobs. `None` is the one that Slurm's commands speak to by themselves.
    used: BTreeSet<Option<String>>,
}

/// Each cluster numbers its own jobs.
#[derive(Clone, Default, PartialEq)]
pub struct JobId {
    number: u64,
    /// It is set where `--clusters`, or a variable that stands for it, chose one.
    cluster: Option<String>,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.cluster {
            Some(cluster) => write!(f, "{} on {cluster}", self.number),
            None => self.number.fmt(f),
        }
    }
}

/// One element of a job array.
pub struct SlurmTask {
    pub job: JobId,
    pub index: u32,
    pub phase: Phase,
}

pub enum Phase {
    /// It comes with Slurm's reason.
    Pending(Option<String>),
    Running,
    /// It comes with Slurm's name for the state.
    Ended(String),
}

impl Cluster {
    /// Fails where there is no Slurm. The folder's random name becomes the jobs'.
    pub fn new(folder: &Path) -> Result<Self, String> {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let (name, script) = (name.trim_start_matches('.').into(), folder.join("job.sh"));
        let cluster = Self { name, script, used: BTreeSet::new() };
        cluster.tasks_on(&None).map(|_| cluster)
    }

    /// Returns the array's job id.
    pub fn submit(
        &mut self,
        script: &[u8],
        indices: &[u32],
        place: &Slurm,
        options: &[String],
    ) -> Result<JobId, String> {
        std::fs::write(&self.script, script)
            .map_err(|error| format!("cannot write {}: {error}", self.script.display()))?;
        let mut command = Command::new("sbatch");
        let Slurm { partition, constraint, gres } = place;
        for (option, value) in [("partition", partition), ("constraint", constraint), ("gres", gres)] {
            command.args(value.as_ref().map(|value| format!("--{option}={value}")));
        }
        let indices: Vec<_> = indices.iter().map(u32::to_string).collect();
        // A job that Slurm started again by itself would write over its results. The script keeps its own log.
        command.args(["--output=/dev/null"]).args(options).args(["--parsable", "--no-requeue"]);
        command.arg(format!("--job-name={}", self.name)).arg(format!("--array={}", indices.join(",")));
        // Out of Ctrl-C's reach, so that a job is never submitted unknown to this process.
        let printed = output(command.arg(&self.script).env_remove("SBATCH_WAIT").process_group(0))?;
        let job = printed.lines().last().and_then(job_id);
        let job = job.ok_or_else(|| format!("`sbatch` printed no job id: {printed}"))?;
        self.used.insert(job.cluster.clone());
        Ok(job)
    }

    /// Slurm forgets a job some minutes after its end.
    pub fn tasks(&self) -> Result<Vec<SlurmTask>, String> {
        let lists = self.used.iter().map(|cluster| self.tasks_on(cluster)).collect::<Result<Vec<_>, _>>()?;
        Ok(lists.into_iter().flatten().collect())
    }

    fn tasks_on(&self, cluster: &Option<String>) -> Result<Vec<SlurmTask>, String> {
        let mut command = self.by_name("squeue", cluster);
        command.args(["--noheader", "--all", "--array", "--states=all", "--format=%F %K %T %r"]);
        Ok(output(&mut command)?.lines().filter_map(|line| task(line, cluster)).collect())
    }

    /// Gives an error for each cluster whose jobs could not be cancelled.
    pub fn cancel(&self) -> Vec<String> {
        let cancel = |cluster| {
            let error = output(self.by_name("scancel", cluster).process_group(0)).err()?;
            Some(format!("{error}; cancel the jobs with `scancel {}`", self.selection(cluster).join(" ")))
        };
        self.used.iter().filter_map(cancel).collect()
    }

    /// Returns the options that pick this run's jobs on a cluster.
    fn selection(&self, cluster: &Option<String>) -> Vec<String> {
        let cluster = cluster.iter().map(|cluster| format!("--clusters={cluster}"));
        cluster.chain([format!("--name={}", self.name)]).collect()
    }

    /// Clear of the variables, such as `SQUEUE_PARTITION`, with which a person's defaults would hide some jobs.
    fn by_name(&self, program: &str, cluster: &Option<String>) -> Command {
        let (mut command, prefix) = (Command::new(program), format!("{}_", program.to_uppercase()));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(&prefix)) {
            command.env_remove(name);
        }
        command.args(self.selection(cluster));
        command
    }
}

/// Reads what `sbatch --parsable` prints: `NUMBER`, or `NUMBER;CLUSTER`.
fn job_id(line: &str) -> Option<JobId> {
    let mut fields = line.trim().split(';');
    Some(JobId { number: fields.next()?.parse().ok()?, cluster: fields.next().map(Into::into) })
}

fn task(line: &str, cluster: &Option<String>) -> Option<SlurmTask> {
    let mut fields = line.trim().splitn(4, ' ');
    let (number, index) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let phase = match fields.next()? {
        "PENDING" => Phase::Pending(fields.next().filter(|reason| *reason != "None").map(Into::into)),
        state if ENDINGS.contains(&state) => Phase::Ended(state.into()),
        _ => Phase::Running,
    };
    Some(SlurmTask { job: JobId { number, cluster: cluster.clone() }, index, phase })
}

fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let done = command.stdin(Stdio::null()).output();
    let done = done.map_err(|error| format!("cannot run Slurm's `{program}`: {error}"))?;
    if !done.status.success() {
        return Err(format!("`{program}` failed: {}", String::from_utf8_lossy(&done.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&done.stdout).into())
}

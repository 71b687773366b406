//! What a worker and its parent say to each other. Arrays never cross.

use super::log::LogLine;
use super::start::StartOptions;
use super::{DiscoveryOptions, Inventory};
use crate::backend::Discovered;
use crate::cache::Cache;
use crate::device::{Api, Parameters, Target};
use crate::job::{Build, Case, Configuration, Job, Recipe, Upcoming};
use crate::outcome::{Fault, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::sync::Arc;

/// A longer message is the garbage of a worker whose memory a kernel has spoilt.
const MAX_MESSAGE: u32 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Discover(Api, Cache),
    /// Lists the devices that a runner leads to.
    Reach(Box<Parameters>, DiscoveryOptions, Cache),
    /// Opens a target, with what is coming, to be compiled ahead.
    Open(Box<Target>, Cache, Upcoming),
    /// Opens a target before it is known what is coming, and Python too if that is set. `Open` follows.
    StandBy(Box<Target>, Cache, bool),
    /// Opens a target through another machine's devmatrix, which is started in this way.
    Connect(Box<Target>, Cache, StartOptions),
    /// Gives the most threads for its jobs. It comes once, before the first of them.
    Threads(usize),
    /// Gives the recipe for the jobs that follow.
    Recipe(Arc<Recipe>),
    Run(Job),
    /// Makes the worker one that only compiles for a target.
    OpenCompiler(Box<Target>, Cache),
    Build(BuildRequest),
}

/// What a worker that only compiles is to put in the caches.
#[derive(Serialize, Deserialize)]
pub enum BuildRequest {
    Builds(Vec<Build>),
    /// A recipe's Python functions launch kernels in each of these cases and configurations. An empty configuration
    /// stands for all that the kernels bring along.
    Calls(Arc<Recipe>, Vec<(Case, Configuration)>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct BuildReply {
    /// The compiler may have refused a build.
    pub refusal: Option<Fault>,
    pub offered: Vec<Configuration>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Discovered(Discovered),
    Reached(Result<Inventory, Fault>),
    /// It comes in place of a verdict where no connection could be made.
    Unreachable(Fault),
    /// Device work starts or stops.
    OnDevice(bool),
    /// A long job says what it is doing and for how long it has, about once a second.
    Activity(String, std::time::Duration),
    /// It comes before the verdict of a kernel that brings its own configurations.
    Offered(Vec<Configuration>),
    /// It comes before a verdict where the worker holds memory that only its end can free.
    Leaked,
    Done(Verdict),
    Built(BuildReply),
    /// It may come at any time.
    Log(LogLine),
}

/// Encodes the message as it is sent: its length, and then its bytes.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    // A path is the one thing that can be refused, and postcard drops the reason.
    let refusal = |_| io::Error::other("it names a file or folder whose path is not UTF-8; rename that");
    let mut frame = postcard::to_extend(message, vec![0u8; 4]).map_err(refusal)?;
    let len = u32::try_from(frame.len() - 4).ok().filter(|&len| len <= MAX_MESSAGE);
    let len = len.ok_or_else(|| io::Error::other(format!("it is larger than {} MiB", MAX_MESSAGE >> 20)))?;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    Ok(frame)
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let mut body = Vec::new();
    from.take(u32::from_le_bytes(len).min(MAX_MESSAGE).into()).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}

//! `devmatrix devices`.

use super::flags::{DeviceFlags, Folders};
use super::{Exit, Outcome};
use crate::schedule::discover;
use crate::worker::WorkerPool;

#[derive(clap::Args)]
pub struct DevicesCommand {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    devices: DeviceFlags,
    #[command(flatten)]
    folders: Folders,
}

impl DevicesCommand {
    pub(super) fn execute(self) -> Outcome {
        let ((specs, vocabulary), (cache, _temporary)) = (self.folders.device_specs()?, self.folders.cache()?);
        let choice = self.devices.choice(&vocabulary)?;
        let discovery = discover(&WorkerPool::new(cache, false), &specs, &choice, true, None);
        let found = discovery.listing(&choice);
        if self.json {
            outln!("{:#}", found.json(&specs))?;
        } else {
            out!("targets:\n{}", found.text(true))?;
            if !specs.is_empty() {
                out!("\ndevice specs:\n{}", found.specs_text(&specs))?;
            }
        }
        discovery
            .lacks(&choice)
            .map_or(Ok(if discovery.failures.is_empty() { Exit::Success } else { Exit::Failure }), Err)
    }
}

//! `devmatrix query`.

use super::flags::DEVICE_SPECS;
use super::{Exit, Outcome};
use crate::report::devices::specs_table;
use crate::spec::{load_device_specs, vocabulary_of};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct QueryCommand {
    #[command(flatten)]
    query: crate::device::Query,
    /// Print JSON: a list, on one line, that can feed a CI job matrix
    #[arg(long)]
    json: bool,
    /// The folder of device specs
    #[arg(long, value_name = "DIR", default_value = DEVICE_SPECS)]
    device_specs: PathBuf,
}

impl QueryCommand {
    pub(super) fn execute(self) -> Outcome {
        let specs = load_device_specs(&self.device_specs)?;
        let answer = self.query.answer(&specs, &vocabulary_of(&specs))?;
        if self.json {
            outln!("{}", serde_json::to_string(&answer).map_err(|error| error.to_string())?)?;
        } else if answer.is_empty() {
            noteln!("none of the {} device specs in {} meets the query", specs.len(), self.device_specs.display());
        } else {
            out!("{}", specs_table(&answer))?;
        }
        Ok(Exit::Success)
    }
}

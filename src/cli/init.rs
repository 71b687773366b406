//! `devmatrix init`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Init {}

impl Init {
    pub(super) fn execute(self) -> Outcome {
        Err("`init` is not built yet".into())
    }
}

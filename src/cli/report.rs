//! `devmatrix report`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Report {}

impl Report {
    pub(super) fn execute(self) -> Outcome {
        Err("`report` is not built yet".into())
    }
}

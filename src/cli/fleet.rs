//! `devmatrix fleet`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Fleet {}

impl Fleet {
    pub(super) fn execute(self) -> Outcome {
        Err("`fleet` is not built yet".into())
    }
}

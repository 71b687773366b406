//! `devmatrix mutate`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Mutate {}

impl Mutate {
    pub(super) fn execute(self) -> Outcome {
        Err("`mutate` is not built yet".into())
    }
}

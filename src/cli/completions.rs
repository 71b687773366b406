//! `devmatrix completions`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Completions {}

impl Completions {
    pub(super) fn execute(self) -> Outcome {
        Err("`completions` is not built yet".into())
    }
}

//! `devmatrix compare`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Compare {}

impl Compare {
    pub(super) fn execute(self) -> Outcome {
        Err("`compare` is not built yet".into())
    }
}

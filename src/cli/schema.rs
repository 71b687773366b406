//! `devmatrix schema`.

use super::Outcome;

#[derive(clap::Args)]
pub struct Schema {}

impl Schema {
    pub(super) fn execute(self) -> Outcome {
        Err("`schema` is not built yet".into())
    }
}

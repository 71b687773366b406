//! `--dump` saves a failed test's arrays and source.

use super::case::PreparedCase;
use crate::backend::with_generated_source;
use crate::tensor::{Tensor, npy};
use std::path::Path;
use std::sync::Arc;

/// Saves `NAME.input.npy`, `NAME.expected.npy` and `NAME.actual.npy`, and the source.
pub fn save(folder: &Path, case: &mut PreparedCase, results: &[(String, Arc<Tensor>)]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for array in &case.arrays {
        array.initial.iter().try_for_each(|initial| npy::write(folder, &format!("{}.input", array.name), initial))?;
        if let Some(Ok(expected)) =
            array.answer.as_ref().map(|answer| answer.materialize(&mut case.scope, Default::default()))
        {
            npy::write(folder, &format!("{}.expected", array.name), &expected)?;
        }
    }
    results.iter().try_for_each(|(name, tensor)| npy::write(folder, &format!("{name}.actual"), tensor))?;
    let builds = case.setup.builds.iter().flat_map(with_generated_source);
    std::fs::write(folder.join("source.txt"), builds.map(|build| build.source()).collect::<String>())
}

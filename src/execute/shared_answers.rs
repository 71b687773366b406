//! Keeps what a command or a function gave as a case's answers, for that case's next configuration.

use super::Result;
use crate::cache::Key;
use crate::expr::Given;
use crate::job::{Job, Recipe};
use crate::outcome::{Cause, Fault};
use crate::tensor::Tensor;
use std::collections::HashMap;

#[derive(Default)]
pub struct SharedAnswers {
    /// It covers all that the references were given.
    key: Option<Key>,
    /// They are kept by array and by rerun.
    by_array: HashMap<(String, Option<u8>), Vec<Tensor>>,
}

impl SharedAnswers {
    /// Returns the key under which a job shares its answers. There is none where it has no configurations.
    pub fn key(recipe: &Recipe, job: &Job, given: &Given) -> Option<Key> {
        let inputs = || Vec::from_iter(given.arrays.iter().map(|(_, tensor)| *blake3::hash(&tensor.bytes).as_bytes()));
        (!job.configuration.is_empty()).then(|| Key::of(&(recipe, &given.values, inputs())))
    }

    pub fn get_or_make(
        &mut self,
        key: Option<Key>,
        array: &str,
        rerun: Option<u8>,
        make: impl FnOnce() -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        if std::mem::replace(&mut self.key, key) != key {
            self.by_array.clear();
        }
        if key.is_none() {
            return make();
        }
        let array = &(array.to_owned(), rerun);
        if !self.by_array.contains_key(array) {
            self.by_array.insert(array.clone(), make()?);
        }
        let copy = |tensor: &Tensor| Tensor::copy_of(tensor.element.clone(), tensor.shape.clone(), &tensor.bytes);
        self.by_array[array]
            .iter()
            .map(|tensor| copy(tensor).map_err(|error| Fault::new(Cause::Launch, error)))
            .collect()
    }
}

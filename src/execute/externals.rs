//! What a case's expressions may use besides its spec: the device's facts, files, commands and PyTorch.

use super::command::CommandOutputs;
use super::pytorch::TorchRunner;
use crate::cache::Cache;
use crate::expr::{CommandRequest, DeviceFacts, Literal, Scope, Span};
use crate::job::Recipe;
use crate::tensor::{Tensor, npy};
use std::sync::Arc;

type ReadFile<'a> = Box<dyn Fn(&str, Span) -> Result<Tensor, String> + Sync + 'a>;
type CommandOutput<'a> = Box<dyn Fn(CommandRequest) -> Result<Vec<Tensor>, String> + Sync + 'a>;

/// A scope borrows these, so they must outlive the case that is prepared from it.
pub struct Externals<'a> {
    pub recipe: &'a Recipe,
    pub commands: Arc<CommandOutputs<'a>>,
    facts: DeviceFacts,
    read_file: ReadFile<'a>,
    run_command: CommandOutput<'a>,
    pytorch: TorchRunner,
}

impl<'a> Externals<'a> {
    pub fn new(recipe: &'a Recipe, facts: DeviceFacts, cache: Cache, pytorch: TorchRunner) -> Self {
        let commands = Arc::new(CommandOutputs::new(recipe, cache));
        let shared = commands.clone();
        let run_command: CommandOutput = Box::new(move |request| shared.output_of(request, None));
        Self { recipe, commands, facts, read_file: Box::new(files_beside(recipe)), run_command, pytorch }
    }

    pub fn scope(&self, case: &[Literal], seed: u64) -> Scope<'_> {
        let scope = self.recipe.scope(case, Some(&self.facts));
        let scope = scope.with_files(&self.read_file).with_commands(&self.run_command).with_pytorch(&self.pytorch);
        scope.with_data(seed, self.recipe.data_name())
    }
}

/// Reads the files that a recipe's `npy("…")` names.
pub fn files_beside(recipe: &Recipe) -> impl Fn(&str, Span) -> Result<Tensor, String> + Sync {
    |name, span| npy::read(&recipe.folder_of(span).join(name))
}

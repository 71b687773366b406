//! Runs the programs that a spec names, for an array's `init` or its `expect`.

use crate::cache::Cache;
use crate::expr::{CommandRequest, Given};
use crate::job::Recipe;
use crate::system::locked;
use crate::tensor::{Element, Tensor, npy};
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use tempfile::TempDir;

/// A command's words, the folder that it runs in, the values that it is given, and which rerun it is for.
type CommandKey = (Vec<String>, PathBuf, String, Option<u8>);

/// What each command of one test left, so that it runs once for all the arrays that name it.
pub struct CommandOutputs<'a> {
    recipe: &'a Recipe,
    cache: Cache,
    done: Mutex<HashMap<CommandKey, TempDir>>,
}

impl<'a> CommandOutputs<'a> {
    pub fn new(recipe: &'a Recipe, cache: Cache) -> Self {
        Self { recipe, cache, done: Mutex::default() }
    }

    /// Returns one tensor, or one for each field of a struct. A `rerun` has inputs that have been moved.
    pub fn output_of(&self, request: CommandRequest, rerun: Option<u8>) -> Result<Vec<Tensor>, String> {
        let CommandRequest { words, span, name, element, given } = request;
        let values: serde_json::Map<_, _> =
            given.values.iter().map(|(name, value)| (name.clone(), value.to_json())).collect();
        let (beside, case) = (self.recipe.folder_of(span), serde_json::Value::from(values).to_string());
        let invocation = (words.to_vec(), beside.to_owned(), case.clone(), rerun);
        let mut done = locked(&self.done);
        if !done.contains_key(&invocation) {
            let write_fault = |error| crate::cache::write_fault(&error).to_string();
            let folder = self.cache.scratch().map_err(write_fault)?;
            save(folder.path(), given, &case).map_err(write_fault)?;
            run(words, beside, folder.path())?;
            done.insert(invocation.clone(), folder);
        }
        let read = |stem: String| {
            let path = done[&invocation].path().join("out").join(format!("{stem}.npy"));
            if !path.exists() {
                return Err(format!(
                    "`{}` wrote no `{stem}.npy` into the folder given as its last argument",
                    words.join(" ")
                ));
            }
            npy::read(&path)
        };
        match element {
            Element::Struct(record) => record.fields.iter().map(|leaf| read(leaf.within(name))).collect(),
            _ => Ok(vec![read(name.into())?]),
        }
    }
}

fn save(folder: &Path, given: &Given, case: &str) -> io::Result<()> {
    let inputs = folder.join("in");
    std::fs::create_dir(&inputs).and_then(|()| std::fs::create_dir(folder.join("out")))?;
    given.arrays.iter().try_for_each(|(name, tensor)| npy::write(&inputs, name, tensor))?;
    std::fs::write(inputs.join("case.json"), case)
}

/// The command gets two more arguments: the folder of its inputs, and one for its results.
fn run(words: &[String], beside: &Path, folder: &Path) -> Result<(), String> {
    let beside = std::path::absolute(Path::new(".").join(beside)).map_err(|error| error.to_string())?;
    let program = if words[0].contains('/') { beside.join(&words[0]) } else { words[0].clone().into() };
    let status = Command::new(program)
        .args(&words[1..])
        .args([folder.join("in"), folder.join("out")])
        .current_dir(beside)
        .stdin(Stdio::null())
        .stdout(Stdio::inherit())
        .stderr(Stdio::inherit())
        .status()
        .map_err(|error| format!("cannot run `{}`: {error}", words[0]))?;
    if status.success() { Ok(()) } else { Err(format!("the command `{}` failed with {status}", words.join(" "))) }
}

//! Writes a finding as a spec that extends the one that was fuzzed.

use super::subject::FuzzSubject;
use super::trial::{Trial, TrialSubject};
use crate::cache::Key;
use crate::expr::Literal;
use crate::report::files::{cannot_write, write_whole};
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, Item, Value, table, value};

/// Returns the file. Its name follows from the trial, so a finding that is saved again takes its own place.
pub fn save(subject: &FuzzSubject, trial: &Trial, folder: &Path) -> Result<PathBuf, String> {
    let (recipe, label) = (subject.recipe(), subject.label(trial));
    let path = folder.join(format!("{}-{}.toml", recipe.name.replace('/', "-"), &Key::of(&label).name()[..6]));
    let failed = |error: std::io::Error| cannot_write(&path, &error);
    std::fs::create_dir_all(folder).map_err(failed)?;
    let original = subject.computation.sources.files()[0].path.canonicalize().map_err(failed)?;
    let extends = relative(&original, &folder.canonicalize().map_err(failed)?);

    let mut document = DocumentMut::new();
    document["description"] = value(format!("What `devmatrix fuzz` found on {}", subject.target.id));
    document["extends"] = value(extends.to_string_lossy().as_ref());
    if !subject.computation.known.is_empty() {
        document["known"] = value(Array::new());
    }
    let mut values = trial.case.iter().map(literal);
    for (name, keys) in [("matrix", subject.computation.matrix.keys()), ("tune", subject.computation.space.keys())] {
        for key in keys {
            let row = Array::from_iter(values.by_ref().take(key.split(',').count()));
            let rows = if row.len() == 1 { row } else { Array::from_iter([row]) };
            document.entry(name).or_insert_with(table)[key] = value(rows);
        }
    }
    document["fuzz"] = table();
    document["fuzz"]["seed"] = value(trial.seed.cast_signed());
    if !trial.variations.is_empty() {
        let inherited = subject.computation.always.iter().cloned();
        let always = inherited.chain(trial.variations.iter().map(ToString::to_string));
        document["fuzz"]["always"] = Item::Value(always.collect());
    }
    write_whole(&path, &document.to_string()).map(|()| path)
}

fn literal(literal: &Literal) -> Value {
    match literal {
        Literal::Bool(own) => (*own).into(),
        Literal::Int(own) => i64::try_from(*own).map_or_else(|_| own.to_string().into(), Value::from),
        Literal::Float(own) => (*own).into(),
        Literal::Text(own) => own.into(),
        Literal::List(items) => items.iter().map(self::literal).collect(),
    }
}

/// Both paths are absolute.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let shared = path.components().zip(folder.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}

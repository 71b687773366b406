//! Walks piglit's folders, and writes a folder of specs for each of their files.

use super::config::{Config, Result};
use super::spec;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Summary {
    pub files: usize,
    pub specs: usize,
    /// Each file or subtest that was left out, with the reason.
    pub refusals: Vec<String>,
}

/// `DIR/a/b.cl` becomes `OUT/NAME/a/b/`, where `NAME` is the last part of `DIR`.
pub fn folders(out: &Path, dirs: &[PathBuf]) -> Result<Summary> {
    let (mut summary, mut taken) = (Summary::default(), HashSet::new());
    for dir in dirs {
        let dir = dir.canonicalize().map_err(|error| failed(dir, error))?;
        for entry in walkdir::WalkDir::new(&dir).sort_by_file_name() {
            let path = entry.map_err(|error| error.to_string())?.into_path();
            if !path.is_file() || !path.extension().is_some_and(|kind| kind == "cl" || kind == "program_test") {
                continue;
            }
            summary.files += 1;
            let relative = path.strip_prefix(dir.parent().unwrap_or(&dir)).map_err(|error| error.to_string())?;
            let folder = out.join(relative.with_extension(""));
            match read(&path) {
                Ok(_) if !taken.insert(folder.clone()) => {
                    summary.refusals.push(failed(&path, format!("another file already became {}", folder.display())));
                }
                Ok((config, source)) => summary.write(&path, &config, &source, &folder)?,
                Err(reason) => summary.refusals.push(failed(&path, reason)),
            }
        }
    }
    Ok(summary)
}

/// A file's configuration and its program's source.
fn read(path: &Path) -> Result<(Config, String)> {
    let text_of = |path: &Path| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let text = text_of(path).map_err(|error| error.to_string())?;
    let is_source = path.extension().is_some_and(|kind| kind == "cl");
    let config = if is_source { Config::in_comment(&text)? } else { Config::parse(&text)? };
    if config.shared.is_true("need_image_support") {
        return Err("a spec cannot pass images or samplers".into());
    }
    if config.tests.is_empty() {
        return Err("it has no [test], so it only tests a build".into());
    }
    let source = match (&config.source, config.shared.get("program_source_file")) {
        _ if is_source => text,
        (Some(source), _) => source.clone(),
        (None, Some(name)) => text_of(&path.with_file_name(name)).map_err(|error| format!("{name}: {error}"))?,
        (None, None) => return Err("it has no program".into()),
    };
    Ok((config, source))
}

impl Summary {
    fn write(&mut self, path: &Path, config: &Config, source: &str, folder: &Path) -> Result<()> {
        let save = |name: &str, text: &str| {
            let file = folder.join(name);
            let saved = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text));
            saved.map_err(|error| failed(&file, error))
        };
        save(spec::KERNEL_FILE, source)?;
        for (test, number) in config.tests.iter().zip(1..) {
            let name = test.get("name").unwrap_or("test");
            match spec::write(&test.over(&config.shared), source) {
                Ok(text) => {
                    // Names repeat within a file, so the number is what tells subtests apart.
                    save(&format!("{number:03}-{}.toml", slug(name)), &text)?;
                    self.specs += 1;
                }
                Err(reason) => self.refusals.push(failed(path, format!("subtest {number} ({name}): {reason}"))),
            }
        }
        Ok(())
    }
}

fn slug(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase().chars().take(60).collect()
}

fn failed(path: &Path, reason: impl std::fmt::Display) -> String {
    format!("{}: {reason}", path.display())
}

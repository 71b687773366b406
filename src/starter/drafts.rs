//! Reads a kernel's file, and writes a draft for each of its kernels.

use super::tables::Drafted;
use super::{DraftRequest, FileChange, c, create, shader, triton};
use crate::job::{Feature, Language};
use crate::spec::{as_text, read_bytes};
use std::io;
use std::path::Path;

pub struct Drafts {
    pub changes: Vec<FileChange>,
    /// Each sentence tells of something that was left out, or that could not be read.
    pub remarks: Vec<String>,
}

/// Writes a spec for each kernel in the file: under the file's name if there is one, and else in a folder of it.
pub fn write_drafts(request: &DraftRequest, specs: &Path) -> Result<Drafts, String> {
    let (shown, bytes) = (request.file.display(), read_bytes(request.file)?);
    let text = as_text(&bytes);
    if let Some(folder) = request.include.iter().find(|folder| !folder.is_dir()) {
        return Err(format!("there is no folder {}", folder.display()));
    }
    let unreadable = || format!("{shown}: `init` reads files that end in {}", Language::usual_extensions());
    let language = Language::of_file(request.file).ok_or_else(unreadable)?;
    let source = match language.traits().dialect {
        _ if language.has(Feature::Shader) => shader::read(request, &bytes, language)?,
        Some(dialect) => c::read(request, &text, language, dialect),
        None if !language.has(Feature::Interpreted) => return Err(unreadable()),
        None if !request.macros.is_empty() => return Err(format!("--define has no effect on a {language} file")),
        None => Drafted { include: request.include.to_vec(), ..triton::read(&text) },
    };
    if source.specs.is_empty() {
        let remarks: String = source.remarks.iter().map(|remark| format!("\n  {remark}")).collect();
        return Err(format!("{shown} defines no {language} kernel that can be drafted{remarks}"));
    }
    // A spec whose name starts with `_` or `.` would never be loaded.
    let visible = |name: &str| name.trim_start_matches(['_', '.']).replace("::", "-");
    let stem = visible(&request.file.file_stem().unwrap_or_default().to_string_lossy());
    let is_alone = source.specs.len() == 1;
    let folder = if is_alone { specs.to_owned() } else { specs.join(&stem) };
    let find_paths = || {
        std::fs::create_dir_all(&folder)?;
        let include =
            source.include.iter().map(|include| relative(include, &folder)).collect::<io::Result<Vec<_>>>()?;
        io::Result::Ok((relative(request.file, &folder)?, include))
    };
    let (file, include) = find_paths().map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    let mut changes = Vec::new();
    for (name, tables) in &source.specs {
        let name = if is_alone { stem.clone() } else { visible(name) };
        changes.push(create(&folder.join(format!("{name}.toml")), &tables.text(&file, &include))?);
    }
    Ok(Drafts { changes, remarks: source.remarks })
}

/// Finds the way to a path from a folder.
fn relative(path: &Path, folder: &Path) -> io::Result<String> {
    let (path, folder) = (path.canonicalize()?, folder.canonicalize()?);
    let shared = path.iter().zip(&folder).take_while(|(a, b)| a == b).count();
    let parts = folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared));
    let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
    Ok(if parts.is_empty() { ".".into() } else { parts.join("/") })
}

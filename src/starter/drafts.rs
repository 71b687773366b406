//! Reads a kernel's file, and writes a draft for each of its kernels.

use super::tables::Drafted;
use super::{DraftRequest, FileChange, c, create, python, quoted, shader};
use crate::c_source::unwrapped;
use crate::job::{Build, Feature, Language, Piece, SourceContents};
use crate::spec::{as_text, read_bytes};
use std::io;
use std::path::{Path, PathBuf};

pub struct Drafts {
    pub changes: Vec<FileChange>,
    pub remarks: Vec<String>,
}

/// Writes a spec for each kernel in the file: under the file's name if there is one, and else in a folder of it.
pub fn write_drafts(request: &DraftRequest, specs: &Path) -> Result<Drafts, String> {
    let source = read(request)?;
    if source.specs.is_empty() {
        let remarks: String = source.remarks.iter().map(|remark| format!("\n  {remark}")).collect();
        let language = Language::of_file(request.file).map(|language| language.to_string()).unwrap_or_default();
        return Err(format!("{} defines no {language} kernel that can be drafted{remarks}", request.file.display()));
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
        changes.push(create(&spec_path(&folder, &name, &file)?, &tables.text(&file, &include))?);
    }
    Ok(Drafts { changes, remarks: source.remarks })
}

fn read(request: &DraftRequest) -> Result<Drafted, String> {
    let bytes = read_bytes(request.file)?;
    if let Some(folder) = request.include.iter().find(|folder| !folder.is_dir()) {
        return Err(format!("there is no folder {}", folder.display()));
    }
    let unreadable =
        || format!("{}: `init` reads files that end in {}", request.file.display(), Language::usual_extensions());
    let (language, text) = (Language::of_file(request.file).ok_or_else(unreadable)?, as_text(&bytes));
    let mut piece = Piece::from_text(request.file, unwrapped(&text).as_ref().unwrap_or(&text));
    if Language::is_binary_file(request.file) {
        piece.contents = SourceContents::Binary(bytes.into());
    }
    let build = Build {
        pieces: vec![piece],
        defines: request.macros.iter().map(|constant| (constant.name.clone(), constant.trial_value())).collect(),
        include: request.include.into(),
        ..Build::from_text(language, "", "", &[])
    };
    match language.traits().dialect {
        _ if language.has(Feature::Shader) => shader::read(request, &build),
        Some(dialect) if !build.is_binary() => Ok(c::read(request, build, dialect)),
        _ if !language.has(Feature::Interpreted) => Err(unreadable()),
        _ if !request.macros.is_empty() => Err(format!("--define has no effect on a {language} file")),
        _ => Ok(Drafted { include: build.include, ..python::read(&text) }),
    }
}

/// Where the spec of another file has the name, the draft adds its own file's extension to it.
fn spec_path(folder: &Path, name: &str, file: &str) -> Result<PathBuf, String> {
    let extension = file.rsplit('.').next().unwrap_or_default();
    let paths = [format!("{name}.toml"), format!("{name}-{extension}.toml")].map(|name| folder.join(name));
    let names_file = |spec: String| spec.contains(&quoted(file)) || spec.contains(&format!("'{file}'"));
    let own = paths.iter().find(|path| std::fs::read_to_string(path).map_or(true, names_file));
    let [first, second] = paths.each_ref().map(|path| path.display());
    own.cloned().ok_or_else(|| format!("{first} and {second} are for other files; give another folder with --specs"))
}

/// Finds the way to a path from a folder.
fn relative(path: &Path, folder: &Path) -> io::Result<String> {
    let (path, folder) = (path.canonicalize()?, folder.canonicalize()?);
    let shared = path.iter().zip(&folder).take_while(|(a, b)| a == b).count();
    let parts = folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared));
    let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
    Ok(if parts.is_empty() { ".".into() } else { parts.join("/") })
}

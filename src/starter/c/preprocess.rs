//! Runs the C compiler's preprocessor over a kernel's file and its project's headers. Other headers count as empty, since
//! a device's are seldom at hand.

use crate::backend::prerequisites;
use crate::c_source::syntax::Grammar;
use crate::c_source::{Dialect, without_directives};
use crate::starter::DraftRequest;
use crate::starter::tables::{ConstantValue, Drafted};
use crate::system::plain_path;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Headers are looked for in folders with these names, up to `SEARCH_DEPTH` above the kernel's file.
const HEADER_FOLDERS: [&str; 6] = ["", "include", "inc", "src", "common", "Common"];
const SEARCH_DEPTH: usize = 5;
/// A header's name may start with this many `..`.
const STUB_DEPTH: usize = 8;

pub struct Preprocessed {
    pub own: String,
    /// With the headers.
    pub whole: String,
}

/// Gives `drafted` the folders that had to be searched, and the preprocessor's errors.
pub fn preprocess(request: &DraftRequest, text: &str, dialect: Dialect, drafted: &mut Drafted) -> Preprocessed {
    drafted.include = request.include.into();
    let marked = run(request, text, dialect, drafted).unwrap_or_else(|error| {
        drafted.remarks.push(format!("its macros were not expanded, since `cc` cannot be run: {error}"));
        without_directives(text)
    });
    // A line such as `# 1 "name"` says which file follows, and the first names the kernel's own.
    let (mut own, mut first, mut current) = (String::new(), None, None);
    for line in marked.split_inclusive('\n') {
        if line.starts_with("# ") {
            current = line.split('"').nth(1);
            first = first.or(current);
        } else if current == first {
            own += line;
        }
    }
    Preprocessed { own: without_directives(&own), whole: without_directives(&marked) }
}

fn run(request: &DraftRequest, text: &str, dialect: Dialect, drafted: &mut Drafted) -> io::Result<String> {
    let (file, stubs) = (plain_path(request.file), tempfile::tempdir()?);
    let stub_folder = stubs.path().join("stubs/".repeat(STUB_DEPTH));
    std::fs::create_dir_all(&stub_folder)?;
    let source = stub_folder.join("source");
    std::fs::write(&source, text)?;
    let cc = |flags: &[&str], include: &[PathBuf]| {
        let mut command = Command::new("cc");
        command.args(flags).args(["-nostdinc", "-w", "-x", if dialect.grammar == Grammar::Cpp { "c++" } else { "c" }]);
        command.args(dialect.predefined.iter().map(|definition| format!("-D{definition}")));
        for constant in request.macros {
            if let ConstantValue::Given(value) = &constant.value {
                command.arg(format!("-D{}={value}", constant.name));
            }
        }
        for folder in file.parent().into_iter().chain(include.iter().map(PathBuf::as_path)) {
            command.arg("-I").arg(plain_path(folder));
        }
        command.arg(&source).env("LC_ALL", "C").stdin(Stdio::null()).output()
    };
    let missing = loop {
        // The files that were found have absolute paths, and the others have their names as written.
        let mut headers = prerequisites(&String::from_utf8_lossy(&cc(&["-M", "-MG"], &drafted.include)?.stdout));
        headers.retain(|header| header.is_relative());
        let mut folders = headers.iter().filter_map(|header| folder_with(header, &file));
        match folders.find(|folder| !drafted.include.contains(folder)) {
            Some(folder) => drafted.include.push(folder),
            None => break headers,
        }
    };
    for header in missing {
        let stub = plain_path(&stub_folder.join(&header));
        if let Some(folder) = stub.parent().filter(|folder| folder.starts_with(stubs.path())) {
            std::fs::create_dir_all(folder)?;
            std::fs::write(&stub, "")?;
        }
        // A header in angle brackets is the system's or the toolkit's.
        if text.contains(&format!("\"{}\"", header.display())) {
            drafted.remarks.push(format!("{} was read as empty, since no --include folder has it", header.display()));
        }
    }
    let output = cc(&["-E"], &[&drafted.include[..], &[stub_folder]].concat())?;
    let log = String::from_utf8_lossy(&output.stderr).replace(&*source.to_string_lossy(), &file.to_string_lossy());
    drafted.remarks.extend(log.lines().filter(|line| line.contains("error: ")).map(Into::into));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Looks for a header in the usual folders of the project that holds the file.
fn folder_with(header: &Path, file: &Path) -> Option<PathBuf> {
    // The root of the file system, and folders such as `/usr`, are no project.
    for parent in file.ancestors().skip(1).take(SEARCH_DEPTH).filter(|parent| parent.components().count() > 2) {
        let mut folders = HEADER_FOLDERS.iter().map(|name| plain_path(&parent.join(name)));
        let found = folders.find(|folder| !header.starts_with("..") && folder.join(header).is_file());
        if found.is_some() || parent.join(".git").exists() {
            return found;
        }
    }
    None
}

//! Runs the C compiler's preprocessor over a kernel's file and its project's headers. Other headers count as empty, since
//! a device's are seldom at hand.

use crate::system::plain_path;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Headers are looked for in folders with these names, and in their parents, up to this far above the kernel's file.
const HEADER_FOLDERS: [&str; 6] = ["", "include", "inc", "src", "common", "Common"];
const SEARCH_DEPTH: usize = 5;
/// A header's name may start with this many `..`.
const STUB_DEPTH: usize = 8;

pub struct Preprocessed {
    /// Its line markers say which file each part comes from.
    pub text: String,
    /// These folders had to be searched, besides the file's own.
    pub include: Vec<PathBuf>,
    /// These are the headers that were not found.
    pub missing: Vec<String>,
    /// These are the preprocessor's errors, such as those of `#error`.
    pub errors: Vec<String>,
}

/// `text` is the source that `file` holds, and `macros` are as they would follow `-D`.
pub fn preprocess(
    file: &Path,
    text: &str,
    is_cpp: bool,
    macros: &[String],
    include: &[PathBuf],
) -> io::Result<Preprocessed> {
    let (file, mut include) = (plain_path(file), include.to_vec());
    let stubs = tempfile::tempdir()?;
    let stub_folder = stubs.path().join("stubs/".repeat(STUB_DEPTH));
    std::fs::create_dir_all(&stub_folder)?;
    let source = stub_folder.join(file.file_name().unwrap_or_default());
    std::fs::write(&source, text)?;
    let run = |flags: &[&str], include: &[PathBuf]| {
        let mut command = Command::new("cc");
        command.args(flags).args(["-nostdinc", "-w", "-x", if is_cpp { "c++" } else { "c" }]);
        command.args(macros.iter().map(|definition| format!("-D{definition}")));
        for folder in file.parent().into_iter().chain(include.iter().map(PathBuf::as_path)) {
            command.arg("-I").arg(plain_path(folder));
        }
        command.arg(&source).env("LC_ALL", "C").stdin(Stdio::null()).output()
    };
    let missing = loop {
        let listing = run(&["-M", "-MG"], &include)?;
        let absent = absent_headers(&listing);
        match absent.iter().find_map(|header| folder_with(header, &file)).filter(|folder| !include.contains(folder)) {
            Some(folder) => include.push(folder),
            None => break absent,
        }
    };
    for stub in missing.iter().map(|header| plain_path(&stub_folder.join(header))) {
        if let Some(folder) = stub.parent().filter(|folder| folder.starts_with(stubs.path())) {
            std::fs::create_dir_all(folder)?;
            std::fs::write(&stub, "")?;
        }
    }
    let output = run(&["-E"], &[&include[..], &[stub_folder]].concat())?;
    let log = String::from_utf8_lossy(&output.stderr);
    let log = log.replace(&*source.to_string_lossy(), &file.to_string_lossy());
    let errors = log.lines().filter(|line| line.contains("error: ")).map(Into::into).collect();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    Ok(Preprocessed { text, include, missing, errors })
}

/// Reads a rule for Make. The files that were found have absolute paths, and the others have their names as written.
fn absent_headers(listing: &Output) -> Vec<String> {
    let rule = String::from_utf8_lossy(&listing.stdout).replace("\\\n", " ").replace("\\ ", "\0");
    let names = rule.split_whitespace().skip(1).map(|name| name.replace('\0', " "));
    names.filter(|name| Path::new(name).is_relative()).collect()
}

/// Looks for a header in the usual folders of the project that holds the file.
fn folder_with(header: &str, file: &Path) -> Option<PathBuf> {
    if Path::new(header).components().any(|part| part == Component::ParentDir) {
        return None;
    }
    // The root of the file system, and folders such as `/usr`, are no project.
    for parent in file.ancestors().skip(1).take(SEARCH_DEPTH).filter(|parent| parent.components().count() > 2) {
        let mut folders = HEADER_FOLDERS.iter().map(|name| plain_path(&parent.join(name)));
        if let Some(folder) = folders.find(|folder| folder.join(header).is_file()) {
            return Some(folder);
        }
        if parent.join(".git").exists() {
            break;
        }
    }
    None
}

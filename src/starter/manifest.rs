//! Makes a Rust crate run its specs under `cargo test`.

use super::dependency::{NAME, own_source};
use super::{FileChange, create};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

const MANIFEST: &str = "Cargo.toml";
const TARGET: &str = "matrix";
const TARGET_FILE: &str = "tests/matrix.rs";
const TARGET_SOURCE: &str = "fn main() {\n    devmatrix::main()\n}\n";
const NO_SOURCE: &str =
    "for `cargo test`, add devmatrix to its [dev-dependencies] with `path` or `git`, and run `init` again";

/// Sets up the crate in the working folder, if there is one.
pub fn set_up_crate() -> Result<Vec<FileChange>, String> {
    if !Path::new(MANIFEST).is_file() {
        return Ok(Vec::new());
    }
    let mut own = Manifest::read(MANIFEST.into())?;
    if own.get(&["package"]).is_none() {
        return Ok(vec![FileChange::Kept(own.path, "it has no [package]; for `cargo test`, run `init` in a member")]);
    }
    if own.has_another_matrix() {
        return Ok(vec![FileChange::Kept(
            own.path,
            "the crate has a test named `matrix` that does not call devmatrix",
        )]);
    }
    let mut root = workspace_root().map(Manifest::read).transpose()?;
    if !own.depends_on_devmatrix() {
        let is_shared = root.as_ref().unwrap_or(&own).get(&["workspace", "dependencies", NAME]).is_some();
        let source = if is_shared { Some(InlineTable::from_iter([("workspace", true)]).into()) } else { own_source() };
        let Some(source) = source else { return Ok(vec![FileChange::Kept(own.path, NO_SOURCE)]) };
        own.add(&["dev-dependencies"], NAME, source)?;
    }
    own.add_target()?;
    // Cargo reads profiles only at a workspace's root.
    root.as_mut().unwrap_or(&mut own).add_profile()?;
    let created = create(Path::new(TARGET_FILE), TARGET_SOURCE);
    std::iter::once(created).chain(std::iter::once(own).chain(root).map(Manifest::save)).collect()
}

/// Finds the manifest of the workspace that the crate is a member of, unless that is the crate's own.
fn workspace_root() -> Option<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    let found =
        cargo.args(["locate-project", "--workspace", "--message-format", "plain"]).stdin(Stdio::null()).output();
    let root = Path::new(String::from_utf8(found.ok()?.stdout).ok()?.trim_end()).canonicalize().ok()?;
    (root != Path::new(MANIFEST).canonicalize().ok()?).then_some(root)
}

struct Manifest {
    path: PathBuf,
    document: DocumentMut,
    has_windows_lines: bool,
    /// The tables that have gained something.
    extended: Vec<String>,
}

impl Manifest {
    fn read(path: PathBuf) -> Result<Self, String> {
        let cannot = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
        let text = std::fs::read_to_string(&path).map_err(|error| cannot(&error))?;
        let document = text.parse::<DocumentMut>().map_err(|error| cannot(&error))?;
        Ok(Self { path, document, has_windows_lines: text.contains("\r\n"), extended: Vec::new() })
    }

    fn save(self) -> Result<FileChange, String> {
        if self.extended.is_empty() {
            return Ok(FileChange::Kept(self.path, "it has all that is needed"));
        }
        let text = self.document.to_string();
        let text = if self.has_windows_lines { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        std::fs::write(&self.path, text).map_err(|error| format!("cannot write {}: {error}", self.path.display()))?;
        Ok(FileChange::Extended(self.path, self.extended))
    }

    fn get(&self, keys: &[&str]) -> Option<&Item> {
        keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.as_str()
    }

    fn depends_on_devmatrix(&self) -> bool {
        self.text(&["package", "name"]) == Some(NAME)
            || ["dependencies", "dev-dependencies"].iter().any(|table| self.get(&[table, NAME]).is_some())
    }

    fn target(&self) -> Option<&dyn TableLike> {
        let tests = self.get(&["test"])?;
        let mut tables = (0..).map_while(|at| tests.get(at)?.as_table_like());
        tables.find(|test| test.get("name").and_then(Item::as_str) == Some(TARGET))
    }

    /// Tells whether the test target's name is taken. Turning its harness off would silence its tests.
    fn has_another_matrix(&self) -> bool {
        let named = self.target().and_then(|target| target.get("path")?.as_str());
        let mut sources = [named.unwrap_or(TARGET_FILE), "tests/matrix/main.rs"].into_iter();
        sources.any(|path| std::fs::read_to_string(path).is_ok_and(|text| !text.contains(&format!("{NAME}::"))))
    }

    /// Sets a key that has no value yet.
    fn add(&mut self, tables: &[&str], key: &str, value: impl Into<Value>) -> Result<(), String> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for name in tables {
            if !table.contains_key(name) {
                let mut new = Table::new();
                new.set_implicit(true);
                table.insert(name, new.into());
            }
            let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
            table = inner.ok_or_else(|| format!("{}: `{name}` is not a table", self.path.display()))?;
        }
        if !table.contains_key(key) {
            table.insert(key, Item::Value(value.into()));
            self.extended.push(format!("[{}]", tables.join(".").replace('*', "\"*\"")));
            self.extended.dedup();
        }
        Ok(())
    }

    fn add_target(&mut self) -> Result<(), String> {
        if self.target().is_some() {
            return Ok(());
        }
        // In the 2015 edition, the first [[test]] would stop cargo from finding the others.
        let is_2015 = self.get(&["package", "edition"]).is_none_or(|edition| edition.as_str() == Some("2015"));
        if is_2015 && self.get(&["test"]).is_none() {
            self.add(&["package"], "autotests", true)?;
        }
        let keys = [("name", Value::from(TARGET)), ("harness", false.into()), ("bench", true.into())];
        match self.document.entry("test").or_insert(ArrayOfTables::new().into()) {
            Item::ArrayOfTables(tests) => tests.push(Table::from_iter(keys)),
            Item::Value(Value::Array(tests)) => tests.push(InlineTable::from_iter(keys)),
            _ => return Err(format!("{}: `test` is not a list of tables", self.path.display())),
        }
        self.extended.push("[[test]]".into());
        Ok(())
    }

    /// References and checks run inside the test binary, and are many times slower unoptimised. The crate's own code,
    /// and `cargo build`, stay as they were.
    fn add_profile(&mut self) -> Result<(), String> {
        self.add(&["profile", "test", "package", "*"], "opt-level", 3)?;
        let own = ["profile", "test", "package", NAME];
        self.add(&own, "opt-level", 3)?;
        ["debug", "debug-assertions", "overflow-checks"].iter().try_for_each(|key| self.add(&own, key, false))
    }
}

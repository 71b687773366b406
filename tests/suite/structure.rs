//! The layering that `docs/architecture.md` describes.

use crate::support::shipped;
use regex::Regex;
use std::path::Path;

/// Each module with its layer, from the architecture page's table. Row order is import order.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(shipped("docs/architecture.md")).unwrap();
    let table = page.split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    Regex::new(r"(?m)^\| `(\w+)` \|").unwrap().captures_iter(table).map(|row| row[1].to_owned()).collect()
}

/// Each source file's module, path and text.
fn sources() -> Vec<(String, String, String)> {
    let root = shipped("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let describe = |path: &Path| {
        let within = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        (within.split(['/', '.']).next().unwrap().to_owned(), within, std::fs::read_to_string(path).unwrap())
    };
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    files.map(|path| describe(&path)).filter(|(module, ..)| module != "lib" && module != "main").collect()
}

#[test]
fn imports_go_one_way() {
    let (layers, import) = (layers(), Regex::new(r"crate::(\w+|\{)").unwrap());
    let layer = |module: &str| {
        layers.iter().position(|own| own == module).unwrap_or_else(|| panic!("`{module}` is not in the table"))
    };
    let never =
        [("execute", "spec"), ("execute", "plan"), ("plan", "backend"), ("report", "worker"), ("report", "backend")];
    for (module, path, text) in sources() {
        for used in import.captures_iter(&text).map(|found| found[1].to_owned()) {
            assert!(layer(&used) >= layer(&module) && !never.contains(&(&module, &used)), "{path} imports `{used}`");
        }
    }
    layers.iter().for_each(|module| assert!(sources().iter().any(|(own, ..)| own == module), "there is no `{module}`"));
}

#[test]
fn only_backends_and_process_plumbing_are_unsafe() {
    let allowing: Vec<_> = sources()
        .into_iter()
        .filter(|(.., text)| text.contains("allow(unsafe_code)"))
        .map(|(_, path, _)| path)
        .collect();
    assert!(
        allowing.iter().all(|path| ["backend/mod.rs", "worker/os.rs", "system/contention.rs"].contains(&&**path)),
        "{allowing:?}"
    );
}

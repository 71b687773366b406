//! The layering that `docs/architecture.md` describes.

use crate::support::shipped;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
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

/// Returns a file's code, without its comments or its unit tests.
fn code_of(text: &str) -> String {
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// Fails where the pattern is in the code of a file whose path does not start with one of `places`.
#[track_caller]
fn is_confined(pattern: &str, places: &[&str]) {
    let pattern = Regex::new(pattern).unwrap();
    let (mut strays, mut used) = (Vec::new(), BTreeSet::new());
    for (_, path, text) in sources() {
        let Some(found) = pattern.find(&code_of(&text)).map(|found| found.as_str().to_owned()) else { continue };
        match places.iter().find(|place| path.starts_with(**place)) {
            Some(place) => _ = used.insert(*place),
            None => strays.push(format!("{path} has `{found}`")),
        }
    }
    assert_eq!(strays, [""; 0]);
    assert_eq!(used, BTreeSet::from_iter(places.iter().copied()), "a place is allowed that does not need it");
}

/// Each api has a folder in `backend`.
fn driver_folders() -> Vec<String> {
    let entries = std::fs::read_dir(shipped("src/backend")).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir() && entry.file_name() != "python");
    folders.map(|folder| format!("backend/{}/", folder.file_name().display())).collect()
}

#[test]
fn a_vendor_is_named_only_in_its_places() {
    let names = "nvidia|cuda|nvrtc|nvcc|cupti|compute-sanitizer|opencl|pocl|oclgrind|rusticl|llvmpipe|ispc|vulkan|\
                 \\bmesa|\\bamd|\\bintel\\b|qualcomm|adreno|\\bmali\\b";
    let folders = driver_folders();
    let tables = [
        "backend/mod.rs",
        "backend/registry.rs",
        "device/api.rs",
        "device/runner.rs",
        "device/vendors.rs",
        "job/language.rs",
    ];
    // These have the processors' generations, the flag `--cuda-arch`, the cargo feature, and a test for each backend.
    let others = ["backend/processor.rs", "cli/check.rs", "cli/rerun.rs", "worker/conformance/"];
    // Kernels in Python are timed by a vendor's clock.
    let places: Vec<_> =
        folders.iter().map(String::as_str).chain(tables).chain(others).chain(["backend/python/"]).collect();
    is_confined(&format!("(?i){names}"), &places);
}

#[test]
fn an_api_is_told_apart_only_by_its_driver_and_the_tables() {
    let folders = driver_folders();
    let others = ["backend/registry.rs", "backend/fake.rs", "job/language.rs", "cli/check.rs", "worker/conformance/"];
    is_confined(r"\bApi::([A-Z][a-z]|[*{])", &folders.iter().map(String::as_str).chain(others).collect::<Vec<_>>());
}

#[test]
fn a_language_is_told_apart_only_by_its_table_and_the_compilers() {
    is_confined(
        r"\bLanguage::([A-Z]([a-z]|\b)|[*{])",
        &driver_folders().iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

/// Maps each file to the files that it imports from by their paths. Both are named as modules, such as `job::launch`.
/// What a `mod.rs` defines or exports belongs to all the files of its folder.
fn file_imports() -> BTreeMap<String, BTreeSet<String>> {
    let files = sources().into_iter().filter(|(_, path, _)| !path.ends_with("mod.rs"));
    let files: BTreeMap<_, _> =
        files.map(|(_, path, text)| (path.trim_end_matches(".rs").replace('/', "::"), code_of(&text))).collect();
    let path = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^;]*\})").unwrap();
    let imports_of = |(file, code): (&String, &String)| {
        let mut imported = BTreeSet::new();
        for (_, [root, middle, end]) in path.captures_iter(code).map(|found| found.extract()) {
            let mut base: Vec<_> = file.split("::").collect();
            base.truncate(if root == "crate::" { 0 } else { base.len().saturating_sub(root.matches("super").count()) });
            for item in end.trim_start_matches('{').split(',') {
                let rest = format!("{middle}{}", item.trim_matches([' ', '\n', '}']));
                let whole: Vec<_> = base.iter().copied().chain(rest.split("::")).collect();
                imported.extend((1..=whole.len()).map(|parts| whole[..parts].join("::")));
            }
        }
        imported.retain(|other| other != file && files.contains_key(other));
        (file.clone(), imported)
    };
    files.iter().map(imports_of).collect()
}

/// Returns the files that import themselves by way of others.
fn in_circles(imports: &BTreeMap<String, BTreeSet<String>>) -> Vec<&str> {
    let reaches_itself = |file: &&String| {
        let (mut pending, mut reached) = (Vec::from_iter(&imports[*file]), BTreeSet::new());
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                pending.extend(&imports[next]);
            }
        }
        reached.contains(file)
    };
    imports.keys().filter(reaches_itself).map(String::as_str).collect()
}

#[test]
fn files_do_not_import_each_other_in_circles() {
    let mut imports = file_imports();
    assert_eq!(in_circles(&imports), [""; 0]);
    // One import the wrong way must show.
    imports.get_mut("stats::series").unwrap().insert("stats::shift".into());
    assert_eq!(in_circles(&imports), ["stats::noise", "stats::series", "stats::shift"]);
}

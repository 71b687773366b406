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
        "device/parameters.rs",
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
fn only_these_files_single_out_the_host_or_shaders() {
    let for_host =
        ["device/choice.rs", "mutate/mod.rs", "report/comparison/seen.rs", "schedule/discovery.rs", "spec/library.rs"];
    let for_shaders = ["cli/check.rs", "plan/mod.rs", "starter/"];
    let for_both = ["device/target.rs", "spec/devices.rs"];
    is_confined(r"\bApi::HOST\b", &[&for_host[..], &for_both].concat());
    is_confined(r"\bApi::SHADERS\b", &[&for_shaders[..], &for_both].concat());
}

#[test]
fn a_language_is_told_apart_only_by_its_table_and_the_compilers() {
    is_confined(
        r"\bLanguage::([A-Z]([a-z]|\b)|[*{])",
        &driver_folders().iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Names a file as a module, such as `job::launch`.
fn module_of(path: &str) -> String {
    path.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::")
}

/// Splits `a::{b, c as d}` into the paths `a::b` and `a::c`, each with the name that it gets.
fn paths_in(tree: &str) -> Vec<(String, &str)> {
    let (stem, items) = tree.split_once('{').unwrap_or(("", tree));
    let mut paths = Vec::new();
    for item in items.split(',').map(|item| item.trim_matches([' ', '\n', '}'])) {
        let path = item.split(' ').next().unwrap();
        paths.push((format!("{stem}{path}"), item.rsplit([' ', ':']).next().unwrap()));
    }
    paths
}

/// Maps each re-export, such as `job::Launch`, to the path that it stands for.
fn re_exports() -> BTreeMap<String, String> {
    let export = Regex::new(r"(?m)^(?:pub\S* )?use ([^;]*);").unwrap();
    let mut exports = BTreeMap::new();
    for (_, file, text) in sources().into_iter().filter(|(_, file, _)| file.ends_with("mod.rs")) {
        let module = module_of(&file);
        for found in export.captures_iter(&text) {
            assert!(!found[1].contains('*') || !found[0].starts_with("pub"), "{file} re-exports with `*`");
            for (path, name) in paths_in(&found[1]) {
                exports.insert(format!("{module}::{name}"), absolute(&path, &module));
            }
        }
    }
    exports
}

/// Returns the path from the crate's root, given the module in which it is written.
fn absolute(path: &str, module: &str) -> String {
    match (path.strip_prefix("crate::"), path.strip_prefix("super::")) {
        (Some(rest), _) => rest.into(),
        (_, Some(rest)) => absolute(rest, module.rsplit_once("::").map_or("", |(parent, _)| parent)),
        _ => format!("{module}::{path}").trim_start_matches(':').into(),
    }
}

/// Maps each file to the files that it imports from, directly or through re-exports. What a `mod.rs` itself defines
/// belongs to all the files of its folder.
fn file_imports() -> Imports {
    let files = sources().into_iter().filter(|(_, path, _)| !path.ends_with("mod.rs"));
    let files: BTreeMap<_, _> = files.map(|(_, path, text)| (module_of(&path), code_of(&text))).collect();
    let exports = re_exports();
    let defining_file = |mut path: String| loop {
        let ends = path.match_indices("::").map(|(at, _)| at).chain([path.len()]);
        let starts = Vec::from_iter(ends.map(|end| &path[..end]));
        if let Some(file) = starts.iter().rfind(|start| files.contains_key(**start)) {
            return Some(file.to_string());
        }
        let exported = starts.iter().find_map(|start| exports.get(*start))?;
        if *exported == path {
            return None;
        }
        path = exported.clone();
    };
    let tree = Regex::new(r"\b(?:crate|super)::(?:\w+::)*(?:\w+|\{[^;]*\})").unwrap();
    let mut imports = Imports::new();
    for (file, code) in &files {
        let paths = tree.find_iter(code).flat_map(|found| paths_in(found.as_str()));
        let imported = paths.filter_map(|(path, _)| defining_file(absolute(&path, file)));
        imports.insert(file.clone(), imported.filter(|other| other != file).collect());
    }
    imports
}

/// Returns the files that import themselves by way of others.
fn in_cycles(imports: &Imports) -> BTreeSet<&str> {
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

/// Each of these imports closes a cycle, because what the two files define is recursive.
const RECURSIVE: [(&str, &str); 4] = [
    // A struct's fields are arguments.
    ("job::struct_argument", "job::argument"),
    // A build has a language, whose row of the table has functions of a build.
    ("job::build", "job::language"),
    // A problem may hold another fault.
    ("outcome::problem", "outcome::fault"),
    // A struct's members are elements.
    ("tensor::structs", "tensor::element"),
];

#[test]
fn files_import_each_other_in_a_cycle_only_where_their_types_are_recursive() {
    let mut imports = file_imports();
    for (file, imported) in RECURSIVE {
        assert!(in_cycles(&imports).contains(file), "`{file}` needs no exception");
        imports.get_mut(file).unwrap().remove(imported);
    }
    // Lowering is recursive: a name's value is an expression, which reads names.
    let others = Vec::from_iter(in_cycles(&imports).into_iter().filter(|file| !file.starts_with("expr::lower::")));
    assert_eq!(others, [""; 0]);
}

//! `bench --against` succeeds only where it has compared two versions.

use super::*;

/// Its threshold is one that no noise reaches.
fn against(project: &Project, version: &str, flags: &[&str]) -> Ran {
    project.run(&[&["--bench", "--against", version, "--threshold", "1000000%"], flags].concat())
}

#[test]
fn a_version_that_shares_a_file_with_this_one_is_refused() {
    let in_file = in_c("").split("source").next().unwrap().to_owned() + "file = '../shared.c'";
    let generated = in_file.replace("file = '../shared.c'", "source.command = ['cat', '../shared.c']");
    let cases = [(in_file, "shared.c"), (generated, "shared.c"), (in_c("\n#include \"../shared.h\"\n"), "shared.h")];
    for (spec, file) in cases {
        let project = on_the_host();
        for root in [".", "whole"] {
            project.write(&format!("{root}/specs/k.toml"), &spec).write(&format!("{root}/shared.h"), "");
            project.write(&format!("{root}/shared.c"), "void run(int *y) { *y = 1; }");
        }
        project.write("copy/k.toml", &spec);
        against(&project, "copy", &[]).exits(2).says("timed against itself").says(file);
        against(&project, "specs", &[]).exits(2).says("timed against itself");
        against(&project, "whole", &[]).exits(0);
    }
}

#[test]
fn a_header_that_is_installed_on_the_machine_may_be_shared() {
    let project = on_the_host();
    let spec = in_c(&format!("\n#include \"{}\"\n", project.path("installed.h").display()));
    project.write("installed.h", "").write("old/k.toml", &spec).spec("k", spec);
    against(&project, "old", &[]).exits(0);
}

#[test]
fn a_header_in_the_working_folder_is_shared_unless_each_version_has_its_own() {
    let project = on_the_host();
    let spec = in_c("\n#include \"own.h\"\n").replace("language", "options = ['-I.']\nlanguage");
    project.write("own.h", "").write("old/k.toml", &spec).spec("k", spec);
    against(&project, "old", &[]).exits(2).says("own.h");
    against(project.write("old/own.h", ""), "old", &[]).exits(0);
}

#[test]
fn a_run_that_compares_nothing_is_an_error() {
    let project = on_the_host();
    project.spec("a", in_c("")).spec("b", in_c(""));
    project.write("unrelated/c.toml", in_c("")).write("wrong/a.toml", in_c("*y = 2;")).write("half/a.toml", in_c(""));
    against(&project, "unrelated", &[]).exits(2).says("has none of this run's benchmarks");
    against(&project, "unrelated", &["--shard", "2/2"]).exits(2);
    against(&project, "unrelated", &["--allow-empty"]).exits(0);
    against(&project, "wrong", &[]).exits(2).says("not one benchmark was compared");
    project.devmatrix(&["report", "results.jsonl"]).exits(101).says("not one benchmark was compared");
    against(&project, "half", &[]).exits(0);
    against(&project, "half", &["--shard", "2/2"]).exits(0).says("not compared");
}

#[test]
fn a_crash_while_it_is_compared_fails_the_test() {
    let project = on_the_host();
    project.write("old/k.toml", in_c(r#"close(creat("compared", 0600));"#));
    project.spec("k", in_c(r#"if (!access("compared", F_OK)) abort();"#));
    let ran = against(&project, "old", &[]).exits(101).says("failed while it was being compared");
    assert_eq!(ran.verdict("k"), "crash");
}

#[test]
fn python_versions_are_timed_apart_and_refused_where_they_import_one_module() {
    if !has_torch() {
        return;
    }
    let spec = |imports: &str| {
        format!(
            "arrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\nlaunch = [{{ call = 'run(y)' }}]\nbench = {{}}\n\
             [kernel]\nlanguage = 'python'\nsource = '''\nimport os, sys\n{imports}\nfrom library import run\n'''"
        )
    };
    let library = |name| format!("def run(y):\n    open('ran-{name}', 'w')\n    y.fill_(1)");
    let own = spec("sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'src'))");
    let project = on_the_host();
    project.write("src/library.py", library("new")).write("old/src/library.py", library("old"));
    project.spec("k", &own).write("old/specs/k.toml", &own).write("copy/k.toml", &own);
    against(&project, "old", &[]).exits(0);
    assert!(project.path("ran-new").exists() && project.path("ran-old").exists());
    against(&project, "copy", &[]).exits(2).says("library.py, so it would be timed against itself");

    // These are the ways in which `pip install -e` leads to a project: a path on `sys.path`, or a finder.
    let mapping = format!("MAPPING: dict[str, str] = {{'library': {:?}}}", project.path("src/library"));
    project.write("packages/__editable___library_1_0_finder.py", mapping);
    project.spec("k", spec("")).write("old/specs/k.toml", spec(""));
    for folder in ["src", "packages"] {
        let mut command = project.command(BINARY);
        let ran = Ran::of(command.args(["bench", "--against", "old"]).env("PYTHONPATH", folder));
        ran.exits(2).says("library.py, so it would be timed against itself");
    }

    // The other version's own copy hides the installed one, and all that only that one imports.
    let included = spec("").replace("language", "include = ['../src']\nlanguage");
    project.write("src/library.py", format!("import added\n{}", library("new"))).write("src/added.py", "");
    project.spec("k", &included).write("old/specs/k.toml", &included);
    against(&project.with_env([("PYTHONPATH", "src")]), "old", &[]).exits(0);
}

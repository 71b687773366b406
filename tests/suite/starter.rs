//! `devmatrix init`, `schema` and `completions`.

mod drafts;
mod triton;

use crate::support::{Project, Ran, available, has_program, shipped};
use serde_json::Value;

/// With no OpenCL driver, which would only slow these tests.
fn host_only() -> Project {
    Project::new().with_env([("OCL_ICD_VENDORS", "/nonexistent")])
}

const PACKAGE: &str = "[package]\nname    = 'mine'  # aligned\nversion = '0.1.0'\nedition = '2021'\n";

fn manifest(project: &Project, path: &str) -> toml::Table {
    project.read(path).parse().unwrap()
}

#[test]
fn the_starter_passes_at_once_on_devices_that_it_describes() {
    let project = Project::new();
    project.devmatrix(&["init"]).exits(0);
    let ran = project.run(&[]).exits(0);
    assert_eq!([ran.verdict("axpy"), ran.verdict("row-sums")], ["passed", "passed"]);
    let listing = project.devmatrix(&["devices", "--json"]).json();
    assert!(listing["targets"].as_array().unwrap().iter().all(|target| target["device_spec"].is_string()), "{listing}");
    assert!(!project.path("tests").exists());
}

#[test]
fn nothing_is_overwritten() {
    let project = host_only();
    let files = ["specs/row-sums.kernel", "device_specs/local.toml", "tests/matrix.rs"];
    files.iter().for_each(|file| _ = project.write(file, "# mine\n"));
    project.write("Cargo.toml", PACKAGE).devmatrix(&["init"]).exits(0).says("does not call devmatrix");
    assert_eq!(files.map(|file| project.read(file)), ["# mine\n"; 3]);
    assert_eq!(project.read("Cargo.toml"), PACKAGE);
}

#[test]
fn a_crate_gains_a_test_target_once_and_keeps_its_own_text() {
    let own = format!("{PACKAGE}\n[profile.test.package.'*']\nopt-level = 1 # quick\n").replace('\n', "\r\n");
    let project = host_only();
    project.write("Cargo.toml", &own).write("src/lib.rs", "").devmatrix(&["init"]).exits(0);
    let (text, after) = (project.read("Cargo.toml"), manifest(&project, "Cargo.toml"));
    assert!(text.starts_with(&own) && !text.replace("\r\n", "").contains('\n'), "{text}");
    assert_eq!(after["test"][0]["harness"].as_bool(), Some(false));
    assert_eq!(after["profile"]["test"]["package"]["devmatrix"]["opt-level"].as_integer(), Some(3));
    assert!(after["dev-dependencies"].get("devmatrix").is_some());
    assert!(project.read("tests/matrix.rs").contains("devmatrix::main()"));
    project.devmatrix(&["init"]).exits(0);
    assert_eq!(project.read("Cargo.toml"), text);
}

#[test]
fn in_a_workspace_the_profile_goes_to_the_root() {
    let project = host_only();
    let root = "[workspace]\nmembers = ['mine']\nresolver = '2'\ndependencies = { devmatrix = '0.1' }\n";
    project.write("Cargo.toml", root).write("mine/Cargo.toml", PACKAGE).write("mine/src/lib.rs", "");
    Ran::of(project.command(crate::support::BINARY).arg("init").current_dir(project.path("mine"))).exits(0);
    let member = manifest(&project, "mine/Cargo.toml");
    assert_eq!(member["dev-dependencies"]["devmatrix"]["workspace"].as_bool(), Some(true));
    assert!(!member.contains_key("profile") && manifest(&project, "Cargo.toml").contains_key("profile"));
    let cargo =
        Ran::of(project.command(env!("CARGO")).args(["metadata", "--no-deps", "--offline", "--format-version=1"]));
    let targets = cargo.exits(0).json()["packages"][0]["targets"].clone();
    assert!(targets.as_array().unwrap().iter().any(|target| target["name"] == "matrix"));
}

#[test]
fn a_manifest_that_does_not_parse_is_an_error_with_its_line() {
    let project = host_only();
    project.write("Cargo.toml", "[package]\nname =\n").devmatrix(&["init"]).exits(2).says("Cargo.toml").says("line 2");
    assert!(!project.path("tests").exists());
}

/// Validates each TOML file as an editor would, with dates as text, and prints the errors.
const VALIDATE: &str = r#"
import json, sys, tomllib, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
for path in sys.argv[2:]:
    document = json.loads(json.dumps(tomllib.load(open(path, "rb")), default=str))
    for error in jsonschema.Draft7Validator(schema).iter_errors(document):
        print(path, error.message)
"#;

#[test]
fn the_schemas_accept_the_shipped_files_and_refuse_an_unknown_key() {
    let project = Project::new();
    let python = ["python3", "/usr/bin/python3"].into_iter().find(|python| {
        project
            .command(python)
            .args(["-c", "import tomllib, jsonschema"])
            .output()
            .is_ok_and(|ran| ran.status.success())
    });
    available("Python's jsonschema", python.is_some());
    let Some(python) = python else { return };
    let wrong =
        [("computation", "specs", "[arrays.x]\nexpcet = 1"), ("device", "device_specs", "[[device]]\nexpcet = 1")];
    for (kind, folder, wrong) in wrong {
        let schema: Value = project.devmatrix(&["schema", kind]).exits(0).json();
        let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
        for (key, about) in tables.filter_map(|table| table["properties"].as_object()).flatten() {
            assert!(about["description"].is_string(), "`{key}` has no hover text");
        }
        project.write("schema.json", schema.to_string()).write("wrong.toml", wrong);
        let files = walkdir::WalkDir::new(shipped(folder)).into_iter().map(|entry| entry.unwrap().into_path());
        let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "toml")).collect();
        assert!(!files.is_empty());
        let ran = Ran::of(project.command(python).args(["-c", VALIDATE, "schema.json", "wrong.toml"]).args(files));
        let ran = ran.exits(0).says("'expcet' was unexpected");
        assert!(ran.stdout.lines().all(|line| line.starts_with("wrong.toml")), "{}", ran.stdout);
    }
}

#[test]
fn bash_completes_a_flag() {
    let project = Project::new();
    project.devmatrix(&["completions", "nonesuch"]).exits(2).says("zsh");
    if has_program("bash") {
        project.write("completions", project.devmatrix(&["completions", "bash"]).exits(0).stdout);
        let script = "source ./completions; COMP_WORDS=(devmatrix mutate --min-s); COMP_CWORD=2
            _devmatrix devmatrix --min-s mutate; echo ${COMPREPLY[@]}";
        assert_eq!(Ran::of(project.command("bash").args(["-c", script])).exits(0).stdout, "--min-score\n");
    }
}

//! The Python package and its pytest plugin, on the suites in `tests/pytest`.

use crate::support::*;
use serde_json::Value;
use std::path::Path;
use std::process::Command;

const RESULTS: &str = "--devmatrix-results=results.jsonl";
const HOST: &str = "--devmatrix-api=host";

pub fn has_pytest() -> bool {
    let found = Command::new(python()).args(["-c", "import pytest, xdist"]).output();
    has_torch() && available("pytest or pytest-xdist", found.is_ok_and(|found| found.status.success()))
}

/// Has `python3` and `pytest` use the package's source and the binary under test, as if the wheel were installed.
pub fn as_if_installed(command: &mut Command) -> &mut Command {
    let before = |variable: &str, folders: &[&Path]| {
        let later = std::env::var_os(variable).unwrap_or_default();
        let folders = folders.iter().map(|&folder| folder.to_owned()).chain(std::env::split_paths(&later));
        std::env::join_paths(folders.filter(|folder| !folder.as_os_str().is_empty())).unwrap()
    };
    let interpreter = python();
    command
        .env("PATH", before("PATH", &[BINARY, &interpreter].map(|program| Path::new(program).parent().unwrap())))
        .env("PYTHONPATH", before("PYTHONPATH", &[&shipped("src/python")]))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PYTEST_ADDOPTS", "-p devmatrix.plugin")
}

fn pytest(project: &Project, arguments: &[&str]) -> Ran {
    Ran::of(as_if_installed(&mut project.command(python())).args(["-m", "pytest"]).args(arguments))
}

pub fn with_suites() -> Option<Project> {
    let project = has_pytest().then(Project::new)?;
    for entry in std::fs::read_dir(shipped("tests/pytest")).unwrap().map(Result::unwrap) {
        if let Ok(text) = std::fs::read(entry.path()) {
            project.write(entry.file_name().to_str().unwrap(), text);
        }
    }
    Some(project)
}

fn tests(project: &Project) -> Vec<Value> {
    project.records("results.jsonl").into_iter().filter(|record| record["type"] == "test").collect()
}

#[track_caller]
fn assert_verdicts_are_as_named(project: &Project, ran: &Ran, count: usize) {
    let tests = tests(project);
    for test in &tests {
        let verdict = test["cause"].as_str().or(test["status"].as_str()).unwrap().replace('-', "_");
        let name = test["name"].as_str().unwrap();
        assert!(name.contains(&format!("::test_{verdict}")), "{name} is {verdict}:\n{}", ran.text());
    }
    assert_eq!(tests.len(), count, "{}", ran.text());
}

#[test]
fn check_judges_results_gradients_and_memory() {
    let Some(project) = with_suites() else { return };
    for flag in ["-n0", "--devmatrix"] {
        let ran = pytest(&project, &["test_check.py", RESULTS, flag]).exits(1).says("lean one way").says("`x.grad`");
        assert_verdicts_are_as_named(&project, &ran, 33);
    }
}

#[test]
fn one_flag_sharpens_a_suite_that_passes() {
    let Some(project) = with_suites() else { return };
    pytest(&project, &["test_sharpened.py"]).exits(0);
    for workers in ["-n0", "-n2"] {
        let ran = pytest(&project, &["test_sharpened.py", "--devmatrix", RESULTS, workers])
            .exits(1)
            .says("the comparison at test_sharpened.py:25 passes its own tolerance, but not the measured bound")
            .says("That tensor was allocated at fused.py:")
            .says("3  it does not hold")
            .says("1  a side is a constant")
            .says("2  a side is a statistic of random numbers")
            .says("2 tests could not be rerun")
            .says("1  it runs out of memory")
            .says("would pass zeros:\n      1  test_sharpened.py:45\n");
        assert_verdicts_are_as_named(&project, &ran, 28);
    }
    let reports = &tests(&project).into_iter().find(|test| test["reports"][1].is_object()).unwrap()["reports"];
    assert_eq!((&reports[0]["bound"], &reports[0]["checked"]), (&"measured".into(), &4000.into()));
    project.devmatrix(&["report", "results.jsonl"]).exits(101).says("test_mismatch_by_allclose");
}

#[test]
fn an_accepted_excess_passes_until_it_grows() {
    let Some(project) = with_suites() else { return };
    let chosen = ["test_sharpened.py", "-k", "by_allclose or either_order"];
    let run = |flags: &[&str]| pytest(&project, &[&chosen[..], flags].concat());
    run(&["--devmatrix-accept"]).exits(0);
    let accepted: Value = serde_json::from_str(&project.read("devmatrix-accepted.json")).unwrap();
    assert_eq!(Vec::from_iter(accepted.as_object().unwrap().keys()), ["test_sharpened.py::test_mismatch_by_allclose"]);
    run(&["--devmatrix", "--devmatrix-results=base.jsonl"]).exits(0).says("1 passed with an excess");

    project.write("test_sharpened.py", project.read("test_sharpened.py").replace("1.0001", "1.0002"));
    run(&["--devmatrix", RESULTS]).exits(1).says("beyond the excess of");
    project.devmatrix(&["compare", "base.jsonl", "results.jsonl"]).exits(101).says("test_mismatch_by_allclose");
    project.write("devmatrix-accepted.json", "[]");
    run(&["--devmatrix"]).exits(4).says("devmatrix-accepted.json: this must give each test its scales");
}

#[test]
fn a_crash_or_a_spoilt_context_fails_one_test() {
    let Some(project) = with_suites() else { return };
    for workers in ["-n0", "-n1"] {
        let ran = pytest(&project, &["test_crashes.py", "--devmatrix", RESULTS, "--junitxml=junit.xml", workers])
            .exits(1)
            .says("this test left CUDA unusable: CUDA error: an illegal memory access")
            .says("4 failed, 2 passed, 1 skipped");
        assert_verdicts_are_as_named(&project, &ran, 7);
        assert_eq!(project.read("junit.xml").matches("<testcase ").count(), 7);
    }
}

#[test]
fn fuzzing_finds_each_kind_of_bug_and_shrinks_it() {
    let Some(project) = with_suites() else { return };
    let ran = pytest(&project, &["test_fuzzed.py", "--devmatrix-fuzz-cases=30", RESULTS])
        .exits(1)
        .says("test_mismatch_in_a_tail[8-64] with rows=1,cols=1 ----")
        .says("have it raise, or the test skip, unless cols % 4 == 0")
        .says("needs: count=65\n")
        .says("add `scaled(x)` to devmatrix_fuzz_skip")
        .says("needs: unread\n")
        .says("needs: autotune(N = 4,")
        .says("needs: search\n")
        .says("the launch has [1, 65536, 1] groups")
        .says("test_crash_at_one_size[fuzz]: 30 cases: 29 passed, 1 failed");
    assert_verdicts_are_as_named(&project, &ran, 16);
    let refusing = tests(&project).into_iter().find(|test| test["name"].to_string().contains("preconditions")).unwrap();
    assert!(refusing["message"].as_str().unwrap().contains(" refused"), "{refusing}");
}

#[test]
fn fuzzing_follows_its_seed_and_its_settings() {
    let Some(project) = with_suites() else { return };
    let fuzz = |project: &Project, flags: &[&str]| {
        pytest(project, &[&["test_fuzzed.py", RESULTS, "-k", "in_a_tail or large_values"], flags].concat())
    };
    // pytest-xdist starts a message with the name of its worker.
    let message = |test: &Value| test["message"].as_str().unwrap().rsplit("---- test").next().unwrap().to_owned();
    let messages = |project: &Project| Vec::from_iter(tests(project).iter().map(message));
    project.write("pytest.ini", "[pytest]\ndevmatrix_fuzz_skip =\n  limits\n  scaled(x)");
    fuzz(&project, &["--devmatrix-fuzz-cases=20"]).exits(1).says("1 failed, 1 passed");
    let first = messages(&project);
    fuzz(&project, &["--devmatrix-fuzz-cases=20", "-n1"]).exits(1);
    assert_eq!(messages(&project), first);
    let project = project.with_env([("DEVMATRIX_SEED", "7")]);
    fuzz(&project, &["--devmatrix-fuzz=1s"]).says("devmatrix fuzz, seed 7");

    fuzz(&project, &["--devmatrix-fuzz=soon"]).exits(4).says("--devmatrix-fuzz: `soon` is not a length of time");
    project.write("pytest.ini", "[pytest]\ndevmatrix_fuzz_skip = layout");
    fuzz(&project, &["--devmatrix-fuzz=1s"]).exits(4).says("devmatrix_fuzz_skip: in `layout`,").says("`layouts`");
}

#[test]
fn autotune_configurations_are_compiled_ahead_by_other_processes() {
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let Some(project) = with_suites().filter(|_| available("a second core", has_cores)) else { return };
    let cache = project.path("triton");
    let project = project.with_env([("TRITON_CACHE_DIR", cache.to_str().unwrap())]);
    pytest(&project, &["test_compiling.py", "--devmatrix"]).exits(0).says("4 passed");
    assert_eq!(project.read("compiled"), format!("first True\n{}", "tuned False\n".repeat(3)));
}

#[test]
fn a_comparison_that_does_not_resolve_is_an_error() {
    let Some(project) = with_suites() else { return };
    project.write("pytest.ini", "[pytest]\ndevmatrix_comparisons = fused.assert_neat");
    pytest(&project, &["test_sharpened.py", "--devmatrix"])
        .exits(4)
        .says("pytest.ini: devmatrix_comparisons has `fused.assert_neat`, but module 'fused' has no attribute");
}

#[test]
fn specs_are_tests_on_the_selected_targets() {
    let Some(project) = has_pytest().then(Project::new) else { return };
    let right = elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];");
    project.spec("sub/right", &right).spec("wrong", right.replace("= 2 * x[i]", "= 3 * x[i]"));
    project.spec("broken", right.replace("2 * x\"", "2 * z\"")).write("specs/other.toml", "title = 'not a spec'");
    let own = project.run(&["--api", "host"]);
    let verdicts = |tests: Vec<Value>| {
        let mut verdicts = Vec::from_iter(tests.iter().map(|test| format!("{} {}", test["name"], test["cause"])));
        verdicts.retain(|verdict| !verdict.starts_with("\"other"));
        verdicts.sort();
        verdicts
    };
    for workers in ["-n0", "-n2"] {
        pytest(&project, &["specs", HOST, RESULTS, workers])
            .exits(1)
            .says("mismatch: `y` is wrong")
            .says("broken.toml:");
        assert_eq!(verdicts(tests(&project)), verdicts(own.tests().cloned().collect()));
    }
    pytest(&project, &["specs/sub/right.toml", HOST, "-v"]).exits(0).says("right.toml::host:");
    pytest(&project, &["specs/sub", HOST, "--device-include=("]).exits(2).says("not a regular expression");
}

#[test]
fn the_fixture_gives_each_selected_device() {
    let Some(project) = has_pytest().then(Project::new) else { return };
    project.write("test_on.py", "def test_on(devmatrix_device): assert devmatrix_device.type == 'cpu'");
    pytest(&project, &["-v", "--device-include=cpu"]).exits(0).says("test_on[host:").says("1 passed");
    pytest(&project, &["-rs", "--device-exclude=.*"]).exits(0).says("PyTorch can use no selected target");
}

#[test]
fn with_no_flag_and_no_spec_nothing_changes() {
    let Some(project) = has_pytest().then(Project::new) else { return };
    let test = "import os, sys\n\
                def test_alone(pytestconfig):\n    \
                assert 'devmatrix.plugin' in sys.modules and 'torch' not in sys.modules\n    \
                assert pytestconfig.option.device == 'mine'\n    \
                assert not open(f'/proc/self/task/{os.getpid()}/children').read()\n";
    project.write("test_alone.py", test).write("specs/api.toml", "title = 'not a spec'");
    project
        .write("conftest.py", "def pytest_addoption(parser): parser.addoption('--device'); parser.addoption('--api')");
    assert!(!pytest(&project, &["-q", "--device=mine"]).exits(0).says("1 passed").text().contains("devmatrix"));
}

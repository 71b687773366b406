//! `devmatrix mutate`.

use crate::support::{BINARY, HOST, POCL, Project, Ran, elementwise, eventually, has_platform, has_torch};
use serde_json::Value;
use std::collections::BTreeSet;

fn mutate(project: &Project, arguments: &[&str]) -> Ran {
    let ran = project.devmatrix(&[&["mutate", "--results", "mutants.jsonl"], arguments].concat());
    Ran { records: project.records("mutants.jsonl"), ..ran }
}

fn mutants(ran: &Ran) -> impl Iterator<Item = &Value> {
    ran.records.iter().filter(|record| record["type"] == "mutant")
}

fn survivors<'r>(ran: &'r Ran, spec: &str) -> Vec<&'r Value> {
    mutants(ran).filter(|mutant| mutant["status"] == "survived" && mutant["spec"] == spec).collect()
}

fn square() -> String {
    elementwise("x * x", "if (i < n) y[i] = x[i] * x[i];")
}

#[test]
fn inputs_that_are_all_one_let_more_through_and_fail_the_gate() {
    let project = Project::new();
    project.spec("sound", square()).spec("ones", square().replace("\"uniform(-1, 1)\"", "1"));
    let sound = mutate(&project, &[HOST, &["sound", "--min-score", "100%"]].concat()).exits(0);
    assert!(mutants(&sound).count() >= 6 && sound.stderr.contains("sound: tried 0 of "));
    assert!(mutants(&sound).all(|mutant| mutant["by"].as_str().unwrap().starts_with("sound::host:")));

    let ones = mutate(&project, &[HOST, &["ones", "--min-score", "90"]].concat())
        .exits(101)
        .says("specs/ones.toml:12: survived: `*` became `/`\n")
        .says("  - if (i < n) y[i] = x[i] * x[i];\n  + if (i < n) y[i] = x[i] / x[i];")
        .says("hint: every element of x is 1");
    assert_eq!(survivors(&ones, "ones").len(), 3);
    assert_eq!([&ones.records[0]["type"], &ones.records.last().unwrap()["type"]], ["run", "end"]);
}

#[test]
fn a_guard_that_no_case_needs_survives_with_a_hint() {
    let project = Project::new();
    project.spec("whole", elementwise("x", "if (i < n) y[i] = x[i];").replace("[1000]", "[64, 1024]"));
    let ran = mutate(&project, HOST).exits(0);
    let found: Vec<_> = survivors(&ran, "whole").iter().map(|mutant| [&mutant["change"], &mutant["hint"]]).collect();
    let hint = "every n is a multiple of the group size";
    assert_eq!(found, [["a guard was dropped", hint], ["`<` became `<=`", hint]]);
}

#[test]
fn endless_loops_and_missing_barriers_are_caught() {
    let body = "LOCAL_MEM_DECL float own[64];
        own[get_local_id(0)] = x[i];
        LOCAL_BARRIER;
        volatile uint left = 3;
        while (left) left--;
        y[i] = own[63 - get_local_id(0)];";
    let project = Project::new();
    project.spec("flip", elementwise("|i| x[i ^ 63]", body).replace("[1000]", "[128]"));
    let ran = mutate(&project, HOST).exits(0);
    for after in [";", "while (left) ;"] {
        let statuses: Vec<_> = mutants(&ran).filter(|it| it["after"] == after).map(|it| &it["status"]).collect();
        assert!(!statuses.is_empty() && statuses.iter().all(|&status| status == "caught"), "{}", ran.text());
    }
    assert!(mutants(&ran).any(|mutant| mutant["change"] == "a barrier was dropped"));
    // A loop that is only a little longer is no hang.
    assert!(survivors(&ran, "flip").iter().any(|mutant| mutant["after"] == "volatile uint left = 4;"));
}

#[test]
fn mutants_that_do_not_build_or_change_nothing_do_not_count() {
    let project = Project::new();
    project.spec("idle", elementwise("x", "uint unused = 7;\n    if (i < n) y[i] = *(i + x);"));
    let ran = mutate(&project, HOST).exits(0).says("1 that do not build, 1 that compile to the same program");
    assert!(survivors(&ran, "idle").is_empty(), "{}", ran.text());
}

const UNREACHED: &str = "\
#ifdef NEVER
#define TWICE(a) spare(a)
#else
#define TWICE(a) (a + a)
#endif
float spare(float a) { return a * 3; }
kernel void other(global float *y) { y[1] = 5; }
kernel void run(uint n, global float *x, global float *y) {
#if 0
    y[2] = 6;
#endif
    *y = TWICE(*x);
}
";

#[test]
fn code_that_is_left_out_or_never_called_gets_no_bugs() {
    if !has_platform("Portable") {
        return;
    }
    let spec = r#"
        arrays.x = { type = "f32", shape = [1], init = 3 }
        arrays.y = { type = "f32", shape = [1], expect = "2 * x" }
        kernel.file = "twice.cl"
        launch = [{ call = "run(1u32, x, y)", global = [1] }]"#;
    let project = Project::new();
    project.spec("twice", spec).write("specs/twice.cl", UNREACHED);
    let ran = mutate(&project, &[POCL, &["--min-score", "100%"]].concat()).exits(0);
    let mut lines = Vec::from_iter(mutants(&ran).map(|mutant| mutant["line"].as_u64().unwrap()));
    lines.sort_unstable();
    assert_eq!(lines, [4, 12]);
}

#[test]
fn headers_get_bugs_in_a_copy_and_the_cache_gets_none() {
    let (project, header) = (Project::new(), "#pragma once\nFUNCTION float square(float a) { return a * a; }\n");
    let spec = square().replace("x[i] * x[i]", "square(x[i])").replace("KERNEL", "#include \"../lib/all.h\"\nKERNEL");
    project
        .spec("square", spec)
        .write("lib/all.h", "#include \"maths/square.h\"\n")
        .write("lib/maths/square.h", header);
    let in_header = |flags: &[&str]| {
        let ran = mutate(&project, &[HOST, &["--cache-dir", "cache", "--min-score", "1"], flags].concat()).exits(0);
        let found = mutants(&ran).filter(|mutant| mutant["file"].as_str().unwrap().ends_with("maths/square.h"));
        Vec::from_iter(found.map(|mutant| mutant["line"].clone()))
    };
    assert_eq!(in_header(&[]), [2]);
    assert!(in_header(&["--no-headers"]).is_empty());
    assert_eq!(project.read("lib/maths/square.h"), header);
    let entries = |folder| std::fs::read_dir(project.path(folder)).unwrap().count();
    // The one entry describes the compiler.
    assert_eq!([entries("cache/builds"), entries("cache/scratch")], [1, 0]);
}

#[test]
fn a_spec_that_fails_as_it_is_gets_no_score() {
    let project = Project::new();
    project.spec("wrong", square().replace("x * x", "x + x")).spec("broken", "nonsense = 1");
    let ran = mutate(&project, HOST).exits(101).says("does not pass as it is").says("unknown key");
    assert_eq!(mutants(&ran).count(), 0);
    assert_eq!([ran.verdict("wrong"), ran.verdict("broken")], ["mismatch", "spec"]);
}

#[test]
fn nothing_to_mutate_and_a_bad_score_are_errors() {
    let project = Project::new();
    project.spec("square", square());
    mutate(&project, &[HOST, &["absent", "--min-score", "0"]].concat()).exits(2).says("none matches the filters");
    project.devmatrix(&["mutate", "--min-score", "101%"]).exits(2).says("from 0% to 100%");
}

fn calling(source: &str) -> String {
    format!(
        r#"arrays.x = {{ type = "f32", shape = [13], init = "uniform(1, 2)" }}
        arrays.y = {{ type = "f32", shape = [13], expect = "2 * x" }}
        kernel = {{ language = "python", include = ["../lib"], source = "{source}" }}
        launch = [{{ call = "y = run(x)" }}]"#
    )
}

const OPERATOR: &str = "\
import pathlib, torch, triton, triton.language as tl
assert pathlib.Path(__file__).with_name('table.json').exists()
@triton.jit
def twice(a): return a + a
@triton.jit
def kernel(x, y, n):
    i = tl.arange(0, 16)
    tl.store(y + i, twice(tl.load(x + i, i < n, 0)), i < n)
@triton.jit
def backward_kernel(x): tl.store(x, 1)
class Operator(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty_like(x)
        kernel[(1,)](x, y, len(x))
        return y
    @staticmethod
    def backward(ctx, grad):
        backward_kernel[(1,)](grad)
";

fn places(ran: &Ran) -> BTreeSet<String> {
    let file = |mutant: &Value| mutant["file"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    mutants(ran).map(|mutant| format!("{}:{}", file(mutant), mutant["line"])).collect()
}

#[test]
fn of_a_package_only_the_triton_functions_that_ran_get_bugs() {
    if !has_torch() {
        return;
    }
    let project = Project::new();
    project.spec("a", calling("from pack import used; run = used.Operator.apply"));
    project.write("lib/pack/__init__.py", "from . import unused, used").write("lib/pack/table.json", "");
    project.write("lib/pack/used.py", OPERATOR).write("lib/pack/unused.py", OPERATOR);
    let ran = mutate(&project, HOST).exits(0);
    // The interpreter refuses a range that is no power of two, so the mutants of line 7 do not count.
    assert_eq!(Vec::from_iter(places(&ran)), ["used.py:4", "used.py:8"]);
    let unmasked = mutants(&ran).filter(|mutant| mutant["change"] == "a mask was dropped");
    let unmasked = BTreeSet::from_iter(unmasked.map(|it| (it["after"].as_str().unwrap(), it["status"] == "caught")));
    let load = ("tl.store(y + i, twice(tl.load(x + i, None, None)), i < n)", false);
    assert_eq!(unmasked, [load, ("tl.store(y + i, twice(tl.load(x + i, i < n, 0)), None)", true)].into());
}

const PLAIN: &str = "\
class Scale:
    def __call__(self, x):
        # A comment comes first.
        return x + x
    def unused(self, x): return x * 3
run = Scale()
";

#[test]
fn with_no_triton_the_plain_functions_that_ran_get_bugs() {
    if !has_torch() {
        return;
    }
    let project = Project::new();
    project.spec("a", calling("from plain import run")).write("lib/plain.py", PLAIN);
    assert_eq!(Vec::from_iter(places(&mutate(&project, HOST).exits(0))), ["plain.py:4"]);
}

#[test]
fn a_run_that_is_killed_keeps_the_mutants_that_it_has_tried() {
    let project = Project::new();
    let many = "y[i] += 0 * x[i];".repeat(200);
    project.spec("a", elementwise("x * x", &format!("if (i < n) {{ y[i] = x[i] * x[i]; {many} }}")));
    let mut command = project.command(BINARY);
    command.args(["mutate", "--results", "mutants.jsonl"]).args(HOST).stderr(std::process::Stdio::null());
    let mut running = command.spawn().unwrap();
    let read = || std::fs::read_to_string(project.path("mutants.jsonl")).unwrap_or_default();
    let waited = std::panic::catch_unwind(|| eventually(|| read().contains(r#""type":"mutant""#)));
    running.kill().and_then(|()| running.wait()).unwrap();
    waited.unwrap();
    assert!(read().lines().count() < 200 && !read().contains(r#""type":"end""#));
}

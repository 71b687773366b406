//! `devmatrix mutate`.

use crate::support::{HOST, POCL, Project, Ran, elementwise, has_platform};
use serde_json::Value;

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
    assert_eq!(Vec::from_iter(mutants(&ran).map(|mutant| &mutant["line"])), [4, 12]);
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

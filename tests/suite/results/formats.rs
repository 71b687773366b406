//! Markdown, JUnit XML and CSV, in each of which users' text stays text.

use super::*;
use crate::support::{Ran, has_program};

const AWKWARD: &str = "=1+1 | `<b>` \"]]>&, \u{1b}[2J\u{ffff}";

fn awkward_project() -> Project {
    let (project, message) = (Project::new(), format!("{AWKWARD}\n```\n# heading"));
    let failure = with(test(&format!("{AWKWARD}::host:a"), "failed"), json!({"cause": "build", "message": message}));
    save(&project, "r.jsonl", run(&["host:a"]), [failure, timed("k::host:a", 1500.0)]);
    project
}

#[test]
fn markdown_keeps_names_within_their_cells_and_messages_within_their_fences() {
    let ran = awkward_project().devmatrix(&["report", "r.jsonl"]).exits(101);
    let ran = ran.says("| `` =1+1 \\| `<b>` \"]]>&,  [2J\u{ffff} `` | **1 failed** |\n| `k` | 1 passed |");
    ran.says("````text\n=1+1").says("```\n# heading\n````\n").says("| `k::host:a` | 1.50 µs |");
}

#[test]
fn markdown_fits_a_job_summary_however_much_failed() {
    let (project, message) = (Project::new(), json!({"message": "long ".repeat(400)}));
    let failure = |number| with(test(&format!("k{number}::host:a{}", number % 50), "failed"), message.clone());
    save(&project, "r.jsonl", run(&[]), (0..2000).map(failure));
    let ran = project.devmatrix(&["report", "r.jsonl"]).says("and 1970 more failures").says("and 20 more targets");
    assert!(ran.stdout.len() < 1 << 20);
}

#[test]
fn csv_has_a_row_for_each_test_and_no_formula() {
    let project = awkward_project();
    project.devmatrix(&["report", "r.jsonl", "--csv", "out/t.csv"]).exits(101);
    let mut reader = csv::Reader::from_path(project.path("out/t.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    assert_eq!([&rows[0]["spec"], &rows[0]["cause"]], [&format!("'{AWKWARD}"), "build"]);
    assert_eq!([&rows[1]["device"], &rows[1]["median_ns"], &rows[1]["clock"]], ["the host:a", "1500.0", "wall"]);
    assert!(rows.iter().flat_map(|row| row.values()).all(|cell| !cell.starts_with('=')));
}

#[test]
fn junit_is_well_formed_and_shows_a_gap_as_a_failure() {
    if !has_program("python3") {
        return;
    }
    let project = awkward_project();
    project.write("cut.jsonl", lines([run(&[])]));
    project.devmatrix(&["report", "r.jsonl", "cut.jsonl", "--junit", "j.xml"]).exits(101);
    let script = "import xml.etree.ElementTree as T; r = T.parse('j.xml').getroot(); \
                  print(r.get('tests'), r.get('failures'), [f.get('message')[:20] for f in r.iter('failure')])";
    let parsed = Ran::of(project.command("python3").args(["-c", script])).exits(0);
    parsed.says("3 2 ['=1+1 | `<b>` \"]]>&, ', 'cut.jsonl is cut off']");
}

#[test]
fn a_regression_that_bench_found_fails_the_report() {
    let (project, mut slower) = (Project::new(), timed("k::host:a", 120.0));
    slower["time"]["against"] =
        json!({"change": "slower", "ratio": 1.2, "low": 1.1, "high": 1.3, "rounds": 12, "other_median_ns": 100});
    save(&project, "r.jsonl", run(&["host:a"]), [slower]);
    project.devmatrix(&["report", "r.jsonl"]).exits(101).says("- `k::host:a: slower: +20.0%");
    project.devmatrix(&["report", "r.jsonl", "--junit", "j.xml"]).exits(101);
    assert!(project.read("j.xml").contains("<failure message=\"slower: +20.0%"));
}

#[test]
fn every_junit_failure_has_its_reason_as_text() {
    let (project, mut slower) = (Project::new(), timed("k::host:a", 2.0));
    slower["time"]["against"] =
        json!({"change": "slower", "ratio": 2, "low": 2, "high": 2, "rounds": 12, "other_median_ns": 1});
    save(&project, "r.jsonl", shard(&["host:a"], 1, 2), [slower]);
    project.devmatrix(&["report", "r.jsonl", "--junit", "j.xml"]).exits(101);
    let xml = project.read("j.xml");
    assert!(xml.contains(">slower: +100.0% (+100.0% to +100.0%)</failure>"), "{xml}");
    assert!(xml.contains(">shard 2/2 is missing from the tests on host:a</failure>"), "{xml}");
}

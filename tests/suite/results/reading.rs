//! What a results file may hold, and what is said of one that is damaged.

use super::*;
use crate::support::{HOST, Ran, elementwise};

fn report(contents: impl AsRef<[u8]>) -> Ran {
    Project::new().write("r.jsonl", contents).devmatrix(&["report", "r.jsonl"])
}

fn passing() -> String {
    lines([run(&["host:a"]), test("k::host:a", "passed"), end()])
}

#[test]
fn a_file_of_format_1_is_still_read() {
    let records: Vec<Value> = fixture().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [passed, failed, known, ignored] =
        ["passed", "failed", "known", "ignored"].map(|key| &records.last().unwrap()[key]);
    let counts = format!("{passed} passed, {failed} failed, {known} known to fail, {ignored} ignored");
    report(fixture()).exits(101).says(&counts).says("mismatch").says("### Benchmarks");
}

#[test]
fn a_real_run_is_read_back() {
    let project = Project::new();
    project.spec("double", elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];")).run(HOST).exits(0);
    project.devmatrix(&["report", "results.jsonl"]).exits(0).says("| `double` | 1 passed |");
    project.devmatrix(&["compare", "results.jsonl", "results.jsonl"]).exits(0).says("1 tests in both");
}

#[test]
fn a_byte_order_mark_crlf_blank_lines_and_no_last_newline_are_accepted() {
    report(format!("\u{feff}{}", passing().replace('\n', "\r\n\r\n").trim_end())).exits(0).says("1 passed");
}

#[test]
fn unknown_records_are_passed_over_and_unknown_fields_are_kept() {
    let (project, novel) = (Project::new(), with(test("k::host:a", "passed"), json!({"joules": 3})));
    let reordered = json!({"status": "passed", "name": "j", "type": "test"});
    save(
        &project,
        "r.jsonl",
        run(&["host:a"]),
        [json!({"type": "weather", "format": "wet"}), novel.clone(), reordered],
    );
    project.devmatrix(&["report", "r.jsonl", "--results", "m.jsonl"]).exits(0).says("2 passed");
    assert_eq!(project.records("m.jsonl")[1], novel);
}

#[test]
fn a_file_of_many_processes_is_whole_only_if_each_ended() {
    let (begin, one, two) = (run(&["host:a"]), test("k::host:a", "passed"), test("j::host:a", "passed"));
    let most = lines([begin.clone(), begin, one, end(), two]);
    report(&most).exits(101).says("r.jsonl is cut off: it has 2 `run` lines and 1 `end` lines");
    report(most + &lines([end()])).exits(0).says("2 passed");
}

#[test]
fn a_file_whose_end_counts_other_tests_is_incomplete() {
    let ending = |counts| lines([run(&["host:a"]), test("k::host:a", "passed"), with(end(), counts)]);
    report(ending(json!({"passed": 1}))).exits(0);
    report(ending(json!({"passed": 1, "failed": 1}))).exits(101).says("counts 1 failed, but it holds 0");
    report(ending(json!({"passed": 2}))).exits(101).says("counts 2 passed, but it holds 1");
    let project = Project::new();
    project.write("lost.jsonl", ending(json!({"passed": 2}))).write("whole.jsonl", passing());
    project.devmatrix(&["compare", "whole.jsonl", "lost.jsonl"]).exits(101).says("lost.jsonl is incomplete");
}

#[test]
fn a_file_cut_at_any_byte_keeps_what_it_finished_and_never_passes() {
    let whole = lines([run(&[]), with(test("µ::host:a", "passed"), json!({"seconds": 1.5e-3, "cause": null})), end()]);
    let project = Project::new();
    let lengths = 0..whole.len() - 1;
    lengths.clone().for_each(|length| _ = project.write(&format!("cut/{length}.jsonl"), &whole.as_bytes()[..length]));
    let ran = project.devmatrix(&["report", "cut"]).exits(101).says("Incomplete: 1 passed");
    lengths.for_each(|length| assert!(ran.stderr.contains(&format!("cut/{length}.jsonl is cut off")), "{length}"));
}

#[test]
fn damage_is_reported_with_its_file_line_and_cause() {
    let damaged = [
        (passing().replace("passed", "fine"), "r.jsonl:2: unknown variant `fine`"),
        (passing().replace("\"passed\"}", "\"pas"), "r.jsonl:2: EOF while parsing a string"),
        (passing().replace("\"format\":1", "\"format\":2,\"seed\":[]"), "r.jsonl:1: the file is of format 2"),
        (lines([test("k::host:a", "passed"), end()]), "r.jsonl:1: a results file starts with a `run` line"),
        (lines([shard(&[], 3, 2), end()]), "r.jsonl:1: there can be no shard 3/2"),
        ("<?xml?>".into(), "r.jsonl:1: this is not a results file"),
    ];
    damaged.into_iter().for_each(|(contents, error)| _ = report(contents).exits(2).says(error));
    Project::new().devmatrix(&["report", "absent.jsonl"]).exits(2).says("cannot read absent.jsonl");
    Project::new().devmatrix(&["report", "."]).exits(2).says("there is no results file");
}

#[test]
fn a_pipe_is_read_like_a_file() {
    let project = Project::new();
    project.write("r.jsonl", passing());
    let script = r#""$0" report <(cat r.jsonl)"#;
    Ran::of(project.command("bash").args(["-c", script, crate::support::BINARY])).exits(0).says("| 1 passed |");
}

/// Puts an awkward value in place of one that lies anywhere within.
fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
    let mut inner: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Number(_) => {
            *value = json!([0, -1, 1e308, -1e308, 5e-324, u32::MAX, u64::MAX])[random.usize(..7)].clone();
            return;
        }
        _ => {
            *value = json!(["", "::", "\u{0}\u{ffff}`|", "failed", "end", null])[random.usize(..6)].clone();
            return;
        }
    };
    if !inner.is_empty() {
        spoil(inner.swap_remove(random.usize(..inner.len())), random);
    }
}

fn mutated(original: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut records: Vec<Value> = original.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (a, b) = (random.usize(..records.len()), random.usize(..records.len()));
    match random.u8(..8) {
        0 => records.swap(a, b),
        1 => records.insert(a, records[b].clone()),
        2 => spoil(&mut records[0], random),
        _ => {
            let timed = records.iter_mut().filter_map(|record| record.get_mut("time"));
            timed.take(random.usize(..3)).for_each(|time| spoil(time, random));
            spoil(&mut records[a], random);
        }
    }
    let mut bytes = lines(records).into_bytes();
    let at = random.usize(..bytes.len());
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes[at] = random.u8(..),
        _ => {}
    }
    bytes
}

#[test]
fn no_mutation_of_a_real_file_causes_a_panic() {
    let (project, original, mut random) = (Project::new(), fixture(), fastrand::Rng::with_seed(6));
    project.write("past/good.jsonl", &original).write("good.jsonl", &original);
    let mut codes = std::collections::BTreeSet::new();
    for round in 0..150 {
        project.write("past/r.jsonl", mutated(&original, &mut random));
        let report = "report past/r.jsonl --html h --markdown m --junit j --csv c --results o";
        for command in [report, "compare past past/r.jsonl", "compare past good.jsonl"] {
            let ran = project.devmatrix(&Vec::from_iter(command.split(' ')));
            assert!(!ran.stderr.contains("panicked"), "round {round}, {command}: {}", ran.stderr);
            codes.insert(ran.code.expect("it ends by itself"));
        }
    }
    assert!(codes.contains(&2) && codes.contains(&101), "some mutants are refused, and some are read: {codes:?}");
}

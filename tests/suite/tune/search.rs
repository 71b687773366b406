//! `tune --budget`.

use super::*;

#[test]
fn a_space_that_is_too_large_needs_a_budget_and_then_has_a_winner() {
    let project = Project::new();
    let table = "A = '1..=2000'\nB = '1..=2000'\nwhere = 'A % 7 == 3'";
    let spec = tunable(&[], table, "a + b", "").replace("uint n,", "uint n, int a, int b,");
    project.spec("copy", spec.replace("n as u32,", "n as u32, A as i32, B as i32,"));
    project.devmatrix(&["tune"]).exits(2).says("4000000 configurations").says("--budget");
    project.devmatrix(&["run", "--every-config"]).exits(2).says("--axis");

    let ran = recorded(&project, &["tune", "--budget", "500ms"], HOST).exits(0).says("the budget ran out");
    assert!(ran.tests().all(|test| test["config"]["A"].as_u64().unwrap() % 7 == 3));
    let (first, winner) = (ran.tests().count(), winners(&ran)[0]);
    assert_eq!((&winner["is_partial"], &winner["timed"]), (&json!(true), &json!(first - 1)));
    let ran = recorded(&project, &["tune", "--budget", "500ms", "--resume"], HOST).exits(0);
    let names: std::collections::HashSet<_> = ran.tests().map(|test| &test["name"]).collect();
    assert!(names.len() > first && names.len() == ran.tests().count(), "none is tried twice");

    let last = format!("{}::A=1998,B=2000", winner["name"].as_str().unwrap());
    project.devmatrix(&["run", "--every-config", "--exact", &last]).exits(0).says("1 passed");
}

#[test]
fn a_budget_that_is_long_enough_tries_everything() {
    let project = Project::new();
    project.spec("copy", two_axes(""));
    let ran = recorded(&project, &["tune", "--budget", "1h"], HOST).exits(0).says("6 timed, in");
    assert_eq!(winners(&ran)[0]["config"], json!({"A": 2, "B": 1}));
}

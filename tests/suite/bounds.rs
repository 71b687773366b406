//! The bounds: a right kernel passes in any usual order of evaluation, and one with a small error fails.
//! `SEEDS=20` runs more expressions and data.

mod evaluators;
mod formula;
mod indices;
mod invariance;
mod kernel;
mod measured;
mod narrow;
mod outside;
mod vacuous;

use crate::support::{HOST, Project, Ran, evaluators, seeds};
use formula::Formula;

/// Tests with `planted = false` must pass, and the others must fail as a mismatch.
#[track_caller]
pub fn only_planted_errors_fail(ran: &Ran, explain: impl Fn(&serde_json::Value) -> String) {
    // Now and then a random formula sits on a jump in every element, as `fmod(z, 0.1)` does, and is rightly vacuous.
    let is_vacuous = |test: &&serde_json::Value| test["cause"] == "vacuous" && test["spec"] == "formulas";
    let vacuous = ran.tests().filter(is_vacuous).count();
    let is_right = |test: &serde_json::Value| match test["case"]["planted"].as_bool() {
        Some(true) => test["cause"] == "mismatch",
        _ => test["status"] == "passed" || (is_vacuous(&test) && vacuous * 20 < ran.tests().count()),
    };
    let wrong: Vec<_> = ran.tests().filter(|test| !is_right(test)).collect();
    let show = |test: &&serde_json::Value| {
        format!("{} {}\n{}\n", test["name"], explain(test), test["message"].as_str().unwrap_or("passed"))
    };
    assert!(
        wrong.is_empty(),
        "{} wrong verdicts:\n{}",
        wrong.len(),
        String::from_iter(wrong.iter().take(12).map(show))
    );
    assert!(ran.tests().count() > 1, "{}", ran.text());
}

#[test]
fn random_formulas_pass_in_every_order_and_fail_with_an_error_planted() {
    const COUNT: usize = 16;
    for seed in seeds(1) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let formulas: Vec<_> = (0..COUNT).map(|at| Formula::grown(&mut rng, 2 + at % 2)).collect();
        let spec = formula::fill(include_str!("bounds/formulas.toml"), &formulas);
        let project = Project::new();
        project.spec("formulas", spec);
        for backend in evaluators() {
            only_planted_errors_fail(&project.run(&[backend, &["--seed", &seed.to_string()]].concat()), |test| {
                test["case"]["formula"].as_u64().map_or(String::new(), |at| formulas[at as usize].spec.clone())
            });
        }
    }
}

#[test]
fn sums_pass_in_every_order_and_fail_with_an_error_planted() {
    let project = Project::new();
    project.spec("sums", include_str!("bounds/sums.toml"));
    for seed in seeds(1).map(|seed| seed.to_string()) {
        for backend in evaluators() {
            only_planted_errors_fail(&project.run(&[backend, &["--seed", &seed]].concat()), |_| String::new());
        }
    }
}

#[test]
fn where_rounding_straddles_a_jump_either_side_is_right() {
    let project = Project::new();
    project.spec("jumps", include_str!("bounds/jumps.toml"));
    only_planted_errors_fail(&project.run(HOST), |_| String::new());
}

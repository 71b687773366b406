//! A verdict does not change with an unused array, a reshape, the order of the tests or the evaluator.

use super::formula::{Formula, fill};
use crate::support::{HOST, Project, Ran, evaluators, seeds, shipped};
use std::collections::BTreeMap;

const UNUSED: &str = "unused = { type = 'bf16', shape = [100000], init = '1' }";

/// Each test's cause of failure, or `null`, by its spec and case.
fn verdicts(ran: &Ran) -> BTreeMap<String, String> {
    ran.tests().map(|test| (format!("{} {}", test["spec"], test["case"]), test["cause"].to_string())).collect()
}

#[test]
fn generated_formulas_with_a_planted_element_get_one_verdict() {
    for seed in seeds(1) {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Those of no depth are copies, whose bound is 0.
        let formulas: Vec<_> = (0..12).map(|at| Formula::grown(&mut rng, at % 4)).collect();
        let spec = fill(include_str!("planted.toml"), &formulas);
        let run = |flags: &[&str], shape: &str, faults: &str, unused: &str| {
            let project = Project::new();
            project.spec("planted", spec.replace("SHAPE", shape).replace("FAULTS", faults).replace("UNUSED", unused));
            verdicts(&project.run(&[flags, &["--seed", &seed.to_string(), "--test-threads", "1"]].concat()))
        };
        let (flat, faults) = ("[6144]", "[0, 1, 2, 3, 4]");
        let plain = run(HOST, flat, faults, "");
        for (case, cause) in &plain {
            // An answer may be zero, and an element may lie at a jump.
            let is_certain =
                case.contains("\"fault\":4") || (case.contains("\"formula\":0") && !case.contains("\"fault\":0"));
            assert!(cause == "\"mismatch\"" || !is_certain, "{case}");
            assert!(cause != "\"mismatch\"" || !case.contains("\"fault\":0"), "{case}");
        }
        assert!(plain.values().filter(|cause| *cause == "\"mismatch\"").count() >= 40, "{plain:?}");
        assert_eq!(run(HOST, flat, faults, UNUSED), plain);
        assert_eq!(run(HOST, flat, "[4, 2, 0, 3, 1]", ""), plain);
        for shape in ["[1, 6144]", "[6144, 1]", "[8, 8, 96]"] {
            assert_eq!(run(HOST, shape, faults, ""), plain, "{shape}");
        }
        for flags in evaluators() {
            assert_eq!(run(flags, flat, faults, ""), plain, "{flags:?}");
        }
    }
}

#[test]
fn deep_kernels_get_one_verdict() {
    let read = |name: &str| std::fs::read_to_string(shipped("benches/verdicts/specs").join(name)).unwrap();
    let run = |flags: &[&str], edit: &dyn Fn(String) -> String| {
        let project = Project::new();
        for name in ["_base.toml", "storage.h", "sinkhorn.toml"] {
            project.write(&format!("specs/{name}"), edit(read(name)));
        }
        verdicts(&project.run(&[flags, &["--axis", "style=0", "--axis", "T=f32,bf16", "--test-threads", "1"]].concat()))
    };
    let plain = run(HOST, &|text| text);
    assert!(plain.values().any(|cause| cause == "null") && plain.values().any(|cause| cause == "\"mismatch\""));
    assert_eq!(run(HOST, &|text| text.replace("[arrays]\n", &format!("[arrays]\n{UNUSED}\n"))), plain);
    assert_eq!(run(HOST, &|text| text.replace("\"0..4 + bugs\"", "[6, 5, 4, 3, 2, 1, 0]")), plain);
    let flat = |text: String| {
        let reshaped = text.replace("[\"N\", \"N\"], expect = \"", "[\"N * N\"], expect = \"reshape(");
        reshaped.replace("3)))))\"", "3))))), [N * N])\"")
    };
    assert_eq!(run(HOST, &flat), plain);
}

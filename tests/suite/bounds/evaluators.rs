//! The device's evaluator gives the host's verdicts on integers, long folds and checks, and passes right kernels by itself.

use super::formula::Formula;
use crate::cuda::has_toolkit;
use crate::support::{POCL, POCL_EVALUATING, Project, Ran, has_platform, seeds};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::path::Path;

const SPEC: &str = include_str!("evaluators.toml");
/// One work item takes no more than 2^18 terms of a fold.
const LONG: usize = 270_000;

/// `FLOAT` and `INTEGER` stand for random formulas, in the spec and in C alike.
struct Form {
    name: &'static str,
    length: usize,
    /// The type of `out`, and how many elements it has.
    out: (&'static str, &'static str),
    /// Either `out`'s answer, or the two sides of a check.
    answer: &'static [&'static str],
    /// Statements that set `result` to the element `j` of `out`.
    code: &'static str,
}

const FORMS: &[Form] = &[
    Form {
        name: "integer",
        length: 5000,
        out: ("u64", "n"),
        answer: &["INTEGER * 0x9e3779b97f4a7c15"],
        code: "AT(j) result = INTEGER * 0x9e3779b97f4a7c15UL;",
    },
    // Rounding decides most of these, since `f32` has only 24 bits.
    Form {
        name: "quantised",
        length: 5000,
        out: ("i32", "n"),
        answer: &["min(rint((y + 0.1) * 7654321) as i32 + a, 5000000)"],
        code: "AT(j) result = min((int)rint((y + 0.1f) * 7654321) + (int)a, 5000000);",
    },
    Form {
        name: "mask",
        length: 5000,
        out: ("bool", "n"),
        answer: &["FLOAT * y < 0.1"],
        code: "AT(j) result = FLOAT * y < 0.1f;",
    },
    Form {
        name: "row_argmax",
        length: 5000,
        out: ("i16", "n / 50"),
        answer: &["argmax(reshape(INTEGER, [n / 50, 50]), axis = 1)"],
        code: "long best = LONG_MIN; for (int k = 0; k < 50; k++) { AT(j * 50 + k) if (INTEGER > best) best = INTEGER, result = k; }",
    },
    Form {
        name: "sum",
        length: LONG,
        out: ("f32", "1"),
        answer: &["sum(x * y)"],
        code: "EACH(total += x * y) result = total;",
    },
    Form {
        name: "variance",
        length: LONG,
        out: ("f32", "1"),
        answer: &["mean((z - mean(z)) * (z - mean(z)))"],
        code: "EACH(total += z) double mean = total / n; total = 0; EACH(total += (z - mean) * (z - mean)) result = total / n;",
    },
    Form {
        name: "extremes",
        length: LONG,
        out: ("f32", "1"),
        answer: &["max(z) + argmin(z) + min(a)"],
        code: "float high = 0, low = 0; long least = 0; \
               EACH(high = fmax(high, z); least = min(least, a); if (z < low) { low = z; total = i; }) result = high + total + least;",
    },
    Form {
        name: "histogram",
        length: LONG,
        out: ("u32", "3"),
        answer: &["map(0..3, |bin| count(INTEGER & 3 == bin)) + sum(b)"],
        code: "EACH(result += ((INTEGER & 3) == j) + b)",
    },
    Form {
        name: "checked_elements",
        length: 5000,
        out: ("f32", "n"),
        answer: &["sqrt(after.out)", "fabs(x) + fabs(z)"],
        code: "AT(j) total = (double)fabs(x) + fabs(z); result = total * total;",
    },
    Form {
        name: "checked_total",
        length: LONG,
        out: ("i32", "n"),
        answer: &["sum(after.out)", "sum(a * b)"],
        code: "AT(n - 1 - j) result = a * b;",
    },
];

/// Returns a formula of `a` and `b` that is the same in a spec and in C.
fn integer_formula(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return rng.choice(["a", "b"]).unwrap().into();
    }
    let forms = ["(A + B)", "(A - 3 * B)", "(A * B % 1009)", "(A / 7 + B)", "(A ^ B)", "((A >> 1) | B)", "max(A, B)"];
    let form = rng.choice(forms).unwrap();
    form.replace('A', &integer_formula(rng, depth - 1)).replace('B', &integer_formula(rng, depth - 1))
}

fn spec(form: &Form, rng: &mut Rng) -> String {
    let (float, integer) = (Formula::grown(rng, 1), format!("({} + a)", integer_formula(rng, 2)));
    let (expect, check) = match form.answer {
        [actual, expect] => (String::new(), format!("[[check]]\nactual = '{actual}'\nexpect = '{expect}'")),
        answer => (format!(", expect = '{}'", answer[0].replace("FLOAT", &float.spec)), String::new()),
    };
    let text =
        SPEC.replace("CODE", &form.code.replace("FLOAT", &float.code[2])).replace("LENGTH", &form.length.to_string());
    let text = text.replace("OUT_TYPE", form.out.0).replace("OUT_COUNT", form.out.1);
    text.replace("EXPECT", &expect).replace("CHECK", &check).replace("INTEGER", &integer)
}

/// Each test's spec and fault, with its cause of failure or `null`.
fn verdicts(ran: &Ran) -> Vec<String> {
    let verdict = |test: &serde_json::Value| format!("{} {} {}", test["spec"], test["case"]["fault"], test["cause"]);
    let mut verdicts = Vec::from_iter(ran.tests().map(verdict));
    verdicts.sort();
    verdicts
}

#[test]
fn integers_long_folds_and_checks_get_one_verdict() {
    if !has_platform("Portable") {
        return;
    }
    for seed in seeds(1) {
        let (mut rng, drivers_files) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let kept = [
            ("POCL_CACHE_DIR", drivers_files.path().to_str().unwrap()),
            ("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1"),
        ];
        let project = Project::new().with_env(kept);
        for form in FORMS {
            project.spec(form.name, spec(form, &mut rng));
        }
        let seed = seed.to_string();
        let [on_host, on_device] = [POCL, POCL_EVALUATING]
            .map(|flags| project.run(&[flags, &["--seed", &seed, "--cache-dir", "cache"]].concat()));
        assert_eq!(verdicts(&on_device), verdicts(&on_host), "{}", on_device.text());
        assert_eq!(on_device.tests().count(), 3 * FORMS.len(), "{}", on_device.text());
        for test in on_device.tests() {
            let found = test["cause"].as_str().or(test["reports"][0]["evaluator"].as_str());
            let wanted = ["device", "mismatch", "unwritten"][test["case"]["fault"].as_u64().unwrap() as usize];
            assert_eq!(found, Some(wanted), "{}\n{}", test["name"], on_device.text());
        }
        if has_toolkit() {
            compile_for_cuda(drivers_files.path());
        }
    }
}

/// Gives NVRTC each of the evaluator's programs that PoCL has left in a folder.
fn compile_for_cuda(folder: &Path) {
    const START: &str = "#define PARAMETERS";
    const SPEC: &str =
        "arrays.y = { type = 'i32', shape = [1], expect = 1 }\nlaunch = [{ call = 'run(y)', global = [1] }]";
    let texts = folder.read_dir().unwrap().filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok());
    let programs = BTreeSet::from_iter(texts.filter_map(|text| Some(text.split_once(START)?.1.to_owned())));
    assert!(programs.len() >= FORMS.len());
    let project = Project::new();
    for (number, program) in programs.iter().enumerate() {
        project
            .write(&format!("{number}.kernel"), format!("{START}{program}\nKERNEL void run(GLOBAL_MEM int *y) {{}}"));
        project.spec(&format!("k{number}"), format!("{SPEC}\nkernel.file = '../{number}.kernel'"));
    }
    project
        .devmatrix(&["check", "--cuda-arch", "sm_90"])
        .exits(0)
        .says(&format!("{} builds for sm_90", programs.len()));
}

//! No wrong kernel passes, no right one fails, and whatever a kernel does costs only its own test.

use crate::support::*;
use std::process::Stdio;
use std::time::Duration;

const COPY: &str = "if (i < n) y[i] = x[i];";
const CRASH: &str = "y[i + ((ulong)n << 33)] = 1;";
const HANG: &str = "while (((GLOBAL_MEM volatile float *)x)[0] < 5) {}";

fn with_timeout(limit: &str, spec: &str) -> String {
    format!("timeout = \"{limit}\"\n{spec}")
}

#[test]
fn each_kind_of_fault_gets_its_cause() {
    let kinds = [
        ("right", "x", COPY, "passed"),
        ("off-by-ulps", "x * 3", "if (i < n) y[i] = x[i] * 3.000002f;", "mismatch"),
        ("small-values", "x * 1e-20", "if (i < n) y[i] = 0;", "mismatch"),
        ("skips-one", "x", "if (i < n && i != 500) y[i] = x[i];", "unwritten"),
        ("skips-nan", "log(x)", "if (i < n && x[i] > 0) y[i] = log(x[i]);", "unwritten"),
        ("overruns", "x", "y[i] = i < n ? x[i] : 1;", "out-of-bounds"),
        ("underruns-input", "x", "if (i < n) y[i] = x[i]; if (i == 0) x[-3] = 1;", "out-of-bounds"),
        ("reads-past", "|i| max(x[i], x[min(i + 2, n - 1)])", "if (i < n) y[i] = fmax(x[i], x[i + 2]);", "mismatch"),
        ("spoils-input", "x", "if (i < n) y[i] = x[i]; if (i == 7) x[i] += 1;", "input-modified"),
        ("all-nan", "sqrt(x - 2)", "if (i < n) y[i] = sqrt(x[i] - 2);", "vacuous"),
        ("all-rounding", "(x + 1e9) - 1e9", COPY, "vacuous"),
        ("typo", "x", "y[i] = z;", "build"),
        ("crashes", "x", CRASH, "crash"),
    ];
    let project = Project::new();
    kinds.iter().for_each(|(name, expect, body, _)| _ = project.spec(name, elementwise(expect, body)));
    for backend in evaluators() {
        let ran = project.run(backend).exits(101);
        for (name, .., verdict) in kinds {
            assert_eq!(ran.verdict(name), verdict, "{name} on {backend:?}\n{}", ran.text());
        }
    }
}

#[test]
fn an_integer_output_never_starts_as_its_answer() {
    let bytes = elementwise("|i| i % 256", "if (i < n && i % 256 != HOLE) y[i] = i;")
        .replace("y = { type = \"f32\"", "y = { type = \"u8\"")
        .replace("float *y", "uchar *y")
        .replace("n = [1000]", "n = [1000]\nHOLE = [0, 165, 255]")
        .replace("[kernel]", "[kernel]\ndefines = [\"HOLE\"]");
    assert_eq!(Project::new().spec("bytes", bytes).run(HOST).verdict("bytes"), "unwritten");
}

#[test]
fn a_call_is_held_against_the_signature() {
    let call = |call: &str| elementwise("x", COPY).replace("run(n as u32, x, y)", call);
    let project = Project::new();
    project.spec("signed", call("run(n as i32, x, y)")).spec("short", call("run(x, y)"));
    project.spec("misnamed", call("rum(n as u32, x, y)")).spec("too-large", call("run((1 << 32) as u32, x, y)"));
    for backend in backends() {
        let ran = project.run(backend).says("argument 1 of `run` is `uint n`, but the call gives a value of i32");
        let ran = ran.says("takes 3 arguments").says("did you mean `run`?").says("4294967296 does not fit in u32");
        assert_eq!(
            ["signed", "short", "misnamed", "too-large"].map(|name| ran.verdict(name)),
            ["launch", "launch", "launch", "spec"]
        );
    }
}

#[test]
fn a_compiler_message_points_into_the_users_file() {
    let project = Project::new();
    project.spec("typo", elementwise("x", "y[i] = missing;"));
    backends().into_iter().for_each(|backend| _ = project.run(backend).says("specs/typo.toml:12"));
}

#[test]
fn a_failure_tells_what_to_mend_and_its_command_repeats_it() {
    let project = Project::new();
    project.write("my specs/it's.toml", elementwise("2 * x", "if (i < n) y[i] = i < 993 ? 2 * x[i] : x[i];"));
    let ran = project.run(&["--api", "host", "--specs", "my specs", "--seed", "5"]).exits(101);
    let message = ran.tests().next().unwrap()["message"].as_str().unwrap().to_owned();
    for part in [
        "7 of 1000 elements: the last 7",
        "first  y[993]: expected",
        "worst",
        "allowed error",
        "inputs: x[993] =",
        "device: host:",
    ] {
        assert!(message.contains(part), "{part:?} in {message}");
    }
    let (details, command) = message.split_once("\nrepeat: ").unwrap();
    Ran::of(project.command("sh").args(["-c", command])).exits(101).says("running 1 test").says(details);
}

#[test]
fn crashes_and_hangs_leave_the_other_tests_their_verdicts() {
    let body = format!("if (n % 20 == 3) {CRASH} if (n == 33 || n == 73) {HANG} if (i < n) y[i] = n % 7 ? x[i] : 0;");
    let spec = elementwise("x", &body).replace("n = [1000]", "n = \"20..100\"");
    let project = Project::new();
    project.spec("mixed", with_timeout("3s", &spec));
    for backend in backends() {
        let ran = project.run(backend).exits(101);
        assert_eq!(ran.tests().count(), 80);
        for test in ran.tests() {
            let cause = match test["case"]["n"].as_u64().unwrap() {
                33 | 73 => Some("timeout"),
                n if n % 20 == 3 => Some("crash"),
                n => (n % 7 == 0).then_some("mismatch"),
            };
            assert_eq!(test["cause"].as_str(), cause, "{test}");
        }
    }
}

/// The processes whose working folder is the project's.
fn processes_in(project: &Project) -> usize {
    let folder = project.path("").canonicalize().unwrap();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.filter(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder)).count()
}

#[test]
fn a_killed_run_keeps_its_results_and_leaves_no_process() {
    for signal in ["-INT", "-KILL"] {
        let project = Project::new();
        project
            .spec("a", elementwise("x", COPY))
            .spec("b", elementwise("x", &format!("if (i == 0) printf(\"in\"); {HANG}")));
        let arguments = ["--api", "host", "--test-threads", "1", "--results", "results.jsonl"];
        let mut run = project
            .command("env")
            .args(["--default-signal", BINARY])
            .args(arguments)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually(|| std::fs::read_to_string(project.path("results.jsonl")).is_ok_and(|text| text.contains("passed")));
        std::thread::sleep(Duration::from_millis(300));
        assert!(processes_in(&project) >= 2);
        Ran::of(project.command("sh").args(["-c", &format!("kill {signal} {}", run.id())])).exits(0);
        run.wait().unwrap();
        eventually(|| processes_in(&project) == 0);
        let kinds: Vec<_> = project.records("results.jsonl").iter().map(|record| record["type"].clone()).collect();
        assert_eq!(kinds, ["run", "test"]);
    }
}

#[test]
fn what_a_kernel_prints_is_shown_only_on_request() {
    let project = Project::new();
    project.spec("talks", elementwise("x", &format!("if (i == 3) printf(\"item %u\\n\", i); {COPY}")));
    for backend in backends() {
        assert!(!project.run(backend).exits(0).text().contains("item 3"));
        project.run(&[backend, &["--no-capture"]].concat()).exits(0).says("item 3");
    }
}

fn through_local_memory(expect: &str, steps: &str) -> String {
    let body = format!("LOCAL_MEM_DECL float tile[64]; uint lane = get_local_id(0); {steps}");
    elementwise(expect, &body).replace("n = [1000]", "n = [64]")
}

#[test]
fn the_host_shows_a_missing_barrier_whichever_way_the_data_flows() {
    let flows = [
        ("from-below", "max(i - 1, 0)", "max((int)lane - 1, 0)"),
        ("from-above", "min(i + 1, 63)", "min(lane + 1, 63u)"),
        ("from-first", "0", "0"),
    ];
    let project = Project::new();
    for (name, index, lane) in flows {
        let steps = |barrier| format!("tile[lane] = x[i]; {barrier} y[i] = tile[{lane}];");
        project.spec(name, through_local_memory(&format!("|i| x[{index}]"), &steps("")));
        project.spec(
            &format!("{name}-mended"),
            through_local_memory(&format!("|i| x[{index}]"), &steps("LOCAL_BARRIER;")),
        );
    }
    project.spec("assumes-zeros", through_local_memory("x", "tile[lane] += x[i]; y[i] = tile[lane];"));
    let ran = project.run(HOST);
    for (name, ..) in flows {
        assert_eq!(
            (ran.verdict(name), ran.verdict(&format!("{name}-mended"))),
            ("mismatch".into(), "passed".into()),
            "{name}"
        );
    }
    assert_eq!(ran.verdict("assumes-zeros"), "mismatch");
}

#[test]
fn the_host_sees_an_index_outside_local_memory() {
    let project = Project::new();
    project.spec("overrun", through_local_memory("x", "tile[lane + 1] = x[i]; LOCAL_BARRIER; y[i] = tile[lane + 1];"));
    assert_eq!(project.run(HOST).says("64, at specs/overrun.toml:12").verdict("overrun"), "out-of-bounds");
}

#[test]
fn oclgrind_reports_races_and_stray_reads_at_the_kernels_line() {
    if !has_platform("Oclgrind") {
        return;
    }
    let project = Project::new();
    project.spec("a-race", through_local_memory("x", "tile[lane % 2] = x[i]; y[i] = tile[0] > 5 ? 0 : x[i];"));
    project.spec("b-read", elementwise("x", "if (i < n) { ((GLOBAL_MEM volatile float *)x)[i + 1]; y[i] = x[i]; }"));
    project.spec("c-clean", elementwise("x", COPY));
    let ran = project.run(OCLGRIND).exits(101);
    assert_eq!(["a-race", "b-read", "c-clean"].map(|name| ran.verdict(name)), ["race", "out-of-bounds", "passed"]);
    ran.says("line 12").says("specs/b-read.toml");
}

#[test]
fn a_known_failure_must_fail_as_recorded_and_in_time() {
    let known = |body: &str, keys: &str| format!("{}\n[[known]]\nreason = \"a slip\"\n{keys}", elementwise("-x", body));
    let negate = "if (i < n) y[i] = -x[i];";
    let cases = [
        ("as-recorded", known(COPY, "cause = \"mismatch\"\nuntil = 2999-01-01"), "known"),
        ("mended", known(negate, "cause = \"mismatch\""), "unexpected-pass"),
        ("flaky", known(negate, "cause = \"mismatch\"\nflaky = true"), "passed"),
        ("another-way", known(COPY, "cause = \"crash\""), "mismatch"),
        ("lapsed", known(COPY, "cause = \"mismatch\"\nuntil = \"2020-01-01\""), "mismatch"),
        ("elsewhere", known(COPY, "cause = \"mismatch\"\non = { tags = [\"gpu\"] }"), "mismatch"),
        ("other-case", known(COPY, "cause = \"mismatch\"\nwhere = \"n < 10\""), "mismatch"),
    ];
    let project = Project::new();
    cases.iter().for_each(|(name, spec, _)| _ = project.spec(name, spec));
    let ran = project.run(HOST).says("excused only until 2020-01-01");
    cases.iter().for_each(|(name, _, verdict)| assert_eq!(ran.verdict(name), *verdict, "{name}"));
    project.run(&["--api", "host", "as-recorded"]).exits(0).says("known failures");
}

#[test]
fn repeats_report_results_that_differ_between_runs() {
    let sums_in_turn = "if (lane == 0) tile[0] = 0; LOCAL_BARRIER; tile[0] += x[i]; LOCAL_BARRIER; y[i] = tile[0];";
    let project = Project::new();
    project.spec("varies", through_local_memory("sum(x)", sums_in_turn)).spec("steady", elementwise("x", COPY));
    let ran = project.run(&["--api", "host", "--repeat", "12"]).exits(0).says("results differ between runs");
    let varied: Vec<_> = ran.tests().filter(|test| test["varied"][0] == "y").map(|test| &test["spec"]).collect();
    assert_eq!(varied, ["varies"]);
}

#[test]
fn dump_saves_a_failing_tests_arrays_and_source() {
    let project = Project::new();
    project.spec("good", elementwise("x", COPY)).spec("bad", elementwise("-x", COPY));
    project.run(&["--api", "host", "--dump", "dump"]).exits(101);
    let folders: Vec<_> = std::fs::read_dir(project.path("dump")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let [folder] = &folders[..] else { panic!("{folders:?}") };
    let read = |name: &str| {
        npyz::NpyFile::new(std::fs::File::open(folder.join(name)).unwrap()).unwrap().into_vec::<f32>().unwrap()
    };
    assert_eq!(read("y.actual.npy"), read("x.input.npy"));
    assert_eq!(read("y.expected.npy"), read("x.input.npy").iter().map(|x| -x).collect::<Vec<_>>());
    assert!(std::fs::read_to_string(folder.join("source.txt")).unwrap().contains(COPY));
}

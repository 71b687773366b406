//! What `[tune]` means to the other commands, and mistakes in it.

use super::*;

#[test]
fn where_reads_the_case_and_the_device_and_the_first_that_it_keeps_is_the_default() {
    let project = Project::new();
    let table = "\"A,B\" = [[48, 0], [32, 1], [16, 2]]\nwhere = 'n % A == 0 && device.max_group_size > 0'";
    project.spec("copy", tunable(&["A", "B"], table, "0", "if (B == 2) y[i] = 0;").replace("n = [64]", "n = [64, 7]"));
    let ran = recorded(&project, &["run"], HOST).exits(0).says("no configuration of [tune] is kept");
    assert_eq!(ran.tests().find(|test| test["status"] == "passed").unwrap()["config"], json!({"A": 32, "B": 1}));
    let ran = recorded(&project, &["run", "--every-config"], HOST).exits(101).says("n=64::A=32,B=1");
    assert_eq!(others(&ran), ["A=16,B=2 mismatch", "n=7 ignored"]);
    recorded(&project, &["run", "--axis", "B=2"], HOST).exits(101);
    project.devmatrix(&["run", "--axis", "B=3"]).exits(2).says("no case has `B=3`");
}

#[test]
fn a_plan_launches_a_tunable_spec_in_its_default_or_in_what_it_gives() {
    let plan = |with: &str, more: &str| {
        let arrays = elementwise("x", "").split("[kernel]").next().unwrap().replace("[1000]", "[64]");
        format!("{arrays}[[launch]]\nspec = '_copy'\nwith = {{ x = 'x', y = 'y'{with} }}\n{more}")
    };
    let project = Project::new();
    project.spec("_copy", two_axes("if (A == 3) y[i] = 0;"));
    project.spec("default", plan("", "")).spec("given", plan(", A = 'OUTER'", "[tune]\nOUTER = [2, 3]"));
    assert_eq!(others(&recorded(&project, &["run", "--every-config"], HOST).exits(101)), ["OUTER=3 mismatch"]);
}

#[test]
fn mistakes_name_their_place() {
    let mistakes = [
        (tunable(&["A"], "A = [1]\nB = [1, 2]", "0", ""), "no build or launch uses `B`"),
        (
            two_axes("").replace("expect = \"x\"", "expect = \"scaled\"") + "[let]\nscaled = 'A * x'",
            "cannot change an output",
        ),
        (tunable(&["n"], "n = [1]", "0", ""), "`n` is defined twice"),
        (tunable(&["A"], "A = []", "0", ""), "the axis `A` is empty"),
        (tunable(&["A"], "A = [1]\nwhere = 'C > 1'", "0", ""), "`C` is not defined"),
        (tunable(&["A"], "A = [1]\nwhere = 'A'", "0", ""), "specs/bad.toml:"),
        (two_axes("").replace("n = [64]", "n = [64]\nwhere = 'A > 1'"), "`A` is not defined"),
        (two_axes("") + "[bench]\nbaseline = 'other'", "a baseline is { spec"),
        (two_axes("") + "[bench]\nbaseline = { spec = 'other' }", "there is no spec"),
        (two_axes("") + "[bench]\nbaseline = { troch = 'x' }", "did you mean `torch`"),
    ];
    for (spec, words) in mistakes {
        Project::new().spec("bad", spec).devmatrix(&["check"]).exits(2).says(words).says("specs/bad.toml:");
    }
}

#[test]
fn a_file_of_winners_is_checked() {
    let project = Project::new().with_env([("DEVMATRIX_API", "host")]);
    project.spec("plain", elementwise("x", "") + "[bench]");
    project.devmatrix(&["tune"]).exits(2).says("no selected benchmark has a [tune] table");
    project.spec("copy", two_axes(""));
    let target = project.run(&["copy"]).exits(0).tests().next().unwrap()["target"].as_str().unwrap().to_owned();
    let with = |text: String| project.write("tuned.json", text).run(&["copy", "--tuned", "tuned.json"]);
    let file = |config: Value| format!("{:#}", json!({"copy": {&target: {"n=64": config}}}));

    let from_windows = format!("\u{feff}{}", file(json!({"B": 1, "A": 3})).replace('\n', "\r\n"));
    assert_eq!(configs(&with(from_windows).exits(0)), json!([{"A": 3, "B": 1}]));
    with("{}".into()).exits(0).says("no winner for 1 of the tests");
    for stale in [json!({"A": 4, "B": 1}), json!({"A": 1}), json!({"A": 1, "B": 1, "C": 1}), json!({"A": null, "B": 1})]
    {
        with(file(stale)).exits(2).says("tune it again");
    }
    with("{\n\"copy\": 3}".into()).exits(2).says("tuned.json:2: this is not a file that `tune --save` writes");
    project.devmatrix(&["tune", "--save", "tuned.json"]).exits(2);
    assert_eq!(project.read("tuned.json"), "{\n\"copy\": 3}");
    project.devmatrix(&["run", "--tuned", "missing.json"]).exits(2).says("cannot read missing.json");
}

#[test]
fn the_default_is_found_however_late_it_comes_in_a_large_space() {
    let axes = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J"];
    let lists = axes.map(|axis| format!("{axis} = [1, 2, 3, 4, 5, 6, 7, 8]\n")).concat();
    let project = Project::new();
    let run = |command: &[&str], keeps: &str| {
        project.spec("copy", tunable(&axes, &format!("{lists}where = '{keeps}'"), "0", ""));
        recorded(&project, command, HOST)
    };
    let values = |ran: Ran| axes.map(|axis| configs(&ran)[0][axis].to_string()).concat();
    assert_eq!(values(run(&["run"], "A * 8 >= n").exits(0)), "8111111111");
    assert_eq!(values(run(&["run"], "A + J > 12").exits(0)), "5111111118");
    let sparse = "A * B * C * D * E * F * G * H * I * J > 0 && A + J > 15 && B + I > 14 && C + H > 15 && D == 8";
    assert_eq!(values(run(&["run"], sparse).exits(0)), "8788111888");
    assert_eq!(values(run(&["tune", "--budget", "1ms"], sparse).exits(0)), "8788111888");
    run(&["run"], "A + J > 16").exits(2).says("no configuration of [tune] is kept");
    run(&["run"], "A + B + C + D + E + F + G + H + I + J == 80").exits(2).says("has no default");
}

/// The first that `--every-config` lists is found without backtracking.
#[test]
fn the_default_is_the_first_of_all_that_where_keeps() {
    let (axes, project) = (["A", "B", "C", "D"], Project::new());
    let lists = axes.map(|axis| format!("{axis} = [0, 1, 2]\n")).concat();
    for seed in seeds(30) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut part = |_| {
            let [first, second] = [(); 2].map(|()| axes[random.usize(..4)]);
            format!("({first} + 2 * {second}) % 4 != {} && {first} + {second} > {}", random.u8(..4), random.u8(..3))
        };
        let keeps = [0, 1, 2].map(&mut part).join(" && ");
        let spec = tunable(&[], &format!("{lists}where = '{keeps}'"), "0", "");
        project.spec(&format!("s{seed}"), spec.replace("global = [\"n\"]", "global = ['n + A + B + C + D']"));
    }
    let every = project.devmatrix(&["--list", "--every-config", "--api", "host"]).exits(0);
    for test in recorded(&project, &["run"], HOST).exits(0).tests() {
        let name = test["name"].as_str().unwrap();
        let first = every.stdout.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        let default = axes.map(|axis| format!("{axis}={}", test["config"][axis])).join(",");
        assert_eq!(first, if test["status"] == "passed" { format!("::{default}: test") } else { ": test".into() });
    }
}

//! The file of winners, and `--tuned`.

use super::*;

/// `tune --save` of version 0.1.0 wrote this for the spec beside it.
const RELEASED: &str = include_str!("released/tuned.json");

fn on_the_host() -> Project {
    let project = Project::new();
    project.write("device_specs/here.toml", "[[device]]\nid = 'here'");
    project
}

fn tuned(project: &Project, flags: &[&str]) -> Ran {
    recorded(project, &["run", "--api", "host", "--tuned", "tuned.json"], flags)
}

#[test]
fn a_file_from_the_released_version_is_used_and_kept_whole() {
    let project = on_the_host();
    project.spec("copy", include_str!("released/copy.toml")).write("tuned.json", RELEASED);
    let winner = json!({"A": 2, "WAY": "fast"});
    let ran = tuned(&project, &[]).exits(0);
    assert_eq!(configs(&ran), json!([winner, winner]));
    assert!(!ran.stderr.contains("tuned.json"), "{}", ran.stderr);

    project.spec("other", two_axes(""));
    recorded(&project, &["tune", "other", "--axis", "B=1", "--save", "tuned.json"], HOST).exits(0);
    let [before, after] = [RELEASED, &project.read("tuned.json")].map(|text| text.parse::<Value>().unwrap());
    assert!(after["copy"] == before["copy"] && after["other"].is_object(), "{after}");
    assert_eq!(configs(&tuned(&project, &["copy"]).exits(0)), json!([winner, winner]));
}

#[test]
fn a_winner_is_refused_once_a_size_has_changed() {
    let spec = tunable(&["A"], "A = [1, 2]", "A", "").replace("[matrix]\nn = [64]", "[let]\nn = 64\neps = 0.5");
    let project = on_the_host();
    recorded(project.spec("copy", &spec), &["tune", "--save", "tuned.json"], HOST).exits(0);
    tuned(project.spec("copy", spec.replace("n = 64", "n = 128")), &[]).exits(2).says("`n` was 64, and it is now 128");
    let longer = spec.replacen("shape = [\"n\"]", "shape = [1, \"n\"]", 1);
    tuned(project.spec("copy", longer), &[]).exits(2).says("`x` was f32[64], and it is now f32[1, 64]");

    let same_sizes = spec.replace("eps = 0.5", "eps = 0.25\nmore = 1").replace("n = 64", "n = '2 * 32'");
    let ran = tuned(project.spec("copy", same_sizes), &[]).exits(0);
    assert!(!ran.stderr.contains("tuned.json"), "{}", ran.stderr);
    tuned(project.spec("copy", spec.replace("spin++", "++spin")), &[]).exits(0).says("their kernels were edited");

    project.spec("copy", spec.replace("n = 64", "n = 128"));
    recorded(&project, &["tune", "--save", "tuned.json"], HOST).exits(0);
    tuned(&project, &[]).exits(0);
}

#[test]
fn an_axis_on_the_command_line_overrides_the_winner_and_keeps_its_other_values() {
    let project = on_the_host();
    let table = "A = [1, 2, 3, 4]\nB = [0, 1]\nwhere = 'A + B < 5'";
    project.spec("copy", tunable(&["A", "B"], table, "B", "if (A == 3) y[i] = 0;"));
    project.write("tuned.json", r#"{"copy": {"host:here": {"n=64": {"A": 2, "B": 1}}}}"#);
    for (axis, code, a, b) in [("A=3", 101, 3, 1), ("A=1,2", 0, 2, 1), ("B=0", 0, 2, 0), ("A=4", 0, 4, 0)] {
        assert_eq!(configs(&tuned(&project, &["--axis", axis]).exits(code)), json!([{"A": a, "B": b}]), "{axis}");
    }
}

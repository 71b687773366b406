//! The HTML report, as Chromium draws it.

use super::*;
use crate::support::{Ran, has_program};

/// Runs `probe.js` after the page's own script, and gives what it saw.
fn look(project: &Project, arguments: &[&str]) -> Value {
    project.devmatrix(&[&["report", "--html", "page.html"], arguments].concat());
    let (before, after) =
        ("<script>window.onerror = (error) => (window.fault = error)</script>", include_str!("probe.js"));
    let page = project.read("page.html").replacen("<body>", &format!("<body>{before}"), 1);
    project.write("page.html", page.replacen("</body>", &format!("<script>{after}</script></body>"), 1));
    let profile = format!("--user-data-dir={}", project.path("profile").display());
    // Chromium's sandbox does not start as root. It looks up no name, so it reaches no network.
    let flags = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"];
    let ran = Ran::of(project.command("chromium").args(flags).arg(profile).arg(project.path("page.html"))).exits(0);
    let seen = ran.stdout.split_once("<script type=\"seen\">").and_then(|(_, rest)| rest.split_once("</script>"));
    let seen: Value =
        serde_json::from_str(seen.unwrap_or_else(|| panic!("the probe failed: {}", ran.stderr)).0).unwrap();
    assert_eq!(seen["fault"], Value::Null);
    seen
}

#[test]
fn the_page_shows_the_grid_failures_plots_and_history_and_users_text_as_text() {
    if !has_program("chromium") {
        return;
    }
    let (project, markup) = (Project::new(), "</script><!--<i id=markup>{data}");
    let sized = |target: &'static str, scale: f64| {
        [10, 100, 1000].map(|n| {
            with(timed(&format!("k::{target}::n={n}"), scale * f64::from(n)), json!({"case": {"n": n, "m": 2 * n}}))
        })
    };
    let targets = ["cuda:b", "host:a"];
    for night in 1..=2 {
        save(&project, &format!("past/{night}.jsonl"), run(&targets), sized("host:a", f64::from(night)));
    }
    let name = format!("{markup}::host:a");
    let failure = with(test(&name, "failed"), json!({"cause": "mismatch", "message": markup}));
    let mut quicker = sized("cuda:b", 1.0);
    quicker[0]["time"]["baseline"] =
        json!({"name": markup, "speedup": 2, "low": 1.5, "high": 3, "rounds": 6, "median_ns": 20});
    let winner = json!({"type": "tuned", "config": {"T": markup}, "ranking": [{"config": {"T": 1}, "time_ns": 5}]});
    let winner = with(quicker[0].clone(), winner);
    let tests = sized("host:a", 3.0).into_iter().chain(quicker).chain([failure, winner]);
    save(&project, "r.jsonl", with(run(&targets), json!({"machine": markup})), tests);

    let seen = look(&project, &["r.jsonl", "--history", "past"]);
    assert_eq!(seen["grid"], json!([[markup, "", "1 failed"], ["k", "3 passed", "3 passed"]]));
    assert_eq!(seen["failures"], json!([format!("mismatch{name}{markup}")]));
    assert_eq!(seen["chosen"], seen["failures"], "pressing a cell lists its tests");
    assert_eq!((&seen["scaling"], &seen["history"]), (&json!([3, 3]), &json!([3, 3, 3])), "the points on each line");
    assert_eq!((&seen["runs"], &seen["markup"], &seen["fetched"]), (&json!(3), &json!(false), &json!(0)));
    assert_eq!(seen["winners"][1], format!("T={markup}T=1: 5 ns"));
    assert_eq!(seen["benchmarks"][0], format!("k::cuda:b::n=1010 ns fastest2.00x (1.50 to 3.00) over {markup}"));
    assert_eq!(seen["benchmarks"][1], "k::host:a::n=1030 ns");
    assert_eq!(seen["filtered"], json!([["k", "", "1 passed"]]));
}

#[test]
fn fifty_thousand_tests_draw_only_a_few_thousand_elements() {
    if !has_program("chromium") {
        return;
    }
    let project = Project::new();
    let one = |number: u32| {
        let name = format!("k{}::host:a{}::n={number}", number % 5000, number / 5000);
        if number.is_multiple_of(7) { test(&name, "failed") } else { timed(&name, f64::from(number)) }
    };
    project.write("r.jsonl", lines(std::iter::once(run(&[])).chain((0..50_000).map(one))));
    let seen = look(&project, &["r.jsonl"]);
    assert!(seen["elements"].as_u64().unwrap() < 5000, "{}", seen["elements"]);
    assert_eq!((seen["failures"].as_array().unwrap().len(), &seen["failures_after_more"]), (50, &json!(100)));
    assert_eq!(seen["gaps"], json!(["r.jsonl is cut off: it has no `end` line"]));
}

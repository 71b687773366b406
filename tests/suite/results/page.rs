//! The HTML report, as a reader uses it in Chromium.

use super::browser::Browser;
use super::*;
use crate::support::{BINARY, HOST, Ran, has_program};

const OPEN_TESTS: &str = "details.test[open]";

/// Writes the page and opens it, where Chromium is installed.
fn open(project: &Project, arguments: &[&str]) -> Option<Browser> {
    project.devmatrix(&[&["report", "--html", "page.html"], arguments].concat());
    let browser = has_program("chromium").then(|| Browser::start(project))?;
    browser.open(&format!("file://{}", project.path("page.html").display()));
    Some(browser)
}

fn at(run: Value, time: &str) -> Value {
    with(run, json!({"started": format!("2027-01-{time}:00:00Z")}))
}

fn failure(name: &str) -> Value {
    with(
        test(name, "failed"),
        json!({"cause": "mismatch", "message": format!("it is wrong\nrepeat: devmatrix {name}")}),
    )
}

fn ignored(name: &str, reason: &str) -> Value {
    with(test(name, "ignored"), json!({"message": reason}))
}

/// Has 60 failures, some ignored tests and two benchmarks, after a night in which all passed.
fn busy_night() -> Project {
    let (project, targets) = (Project::new(), ["cuda:b", "host:a"]);
    let benchmarks =
        |scale: f64| [timed("saxpy::host:a::T=f32", 900.0 * scale), timed("saxpy::host:a::T=f64", 2e4 * scale)];
    let gone = test("Saxpy-old::host:a::T=f64", "passed");
    save(&project, "past/1.jsonl", at(run(&targets), "01T02"), benchmarks(1.0).into_iter().chain([gone]));
    let failures = (0..60).map(|n| failure(&format!("gemm::cuda:b::n={n}")));
    let left_out = [
        ignored("gemm::host:a::n=1", "it needs 12 GB"),
        ignored("saxpy::cuda:b::T=f64", "it has no fp64"),
        ignored("gemm::host:a::n=2", "it needs 48 GB"),
    ];
    let corrupted = with(test("scan::host:a", "passed"), json!({"corruption": "it crashed after saxpy f64"}));
    let tests = failures.chain(left_out).chain(benchmarks(1.003)).chain([corrupted]);
    save(&project, "r.jsonl", at(run(&targets), "02T02"), tests);
    project
}

#[test]
fn the_page_shows_the_grid_failures_and_plots_and_users_text_as_text() {
    let (project, markup) = (Project::new(), "</script><!--<i id=markup>{data}");
    let sized = |target: &'static str, scale: f64| {
        [10, 100, 1000].map(|n| {
            with(timed(&format!("k::{target}::n={n}"), scale * f64::from(n)), json!({"case": {"n": n, "m": 2 * n}}))
        })
    };
    let name = format!("{markup}::host:a");
    let mut quicker = sized("cuda:b", 1.0);
    quicker[0]["time"]["baseline"] =
        json!({"name": markup, "speedup": 2, "low": 1.5, "high": 3, "rounds": 6, "median_ns": 20});
    let winner = json!({"type": "tuned", "config": {"T": markup}, "ranking": [{"config": {"T": 1}, "time_ns": 5}]});
    let winner = with(quicker[0].clone(), winner);
    let tests = sized("host:a", 3.0).into_iter().chain(quicker).chain([failure(&name), winner]);
    save(&project, "r.jsonl", with(run(&["cuda:b", "host:a"]), json!({"machine": markup})), tests);
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    let grid = json!([
        ["computation", "cuda:b", "host:a"],
        [markup, "not for cuda, or not selected", "1 failed"],
        ["k", "3 passed", "3 passed"]
    ]);
    assert_eq!(page.table("grid"), grid);
    assert_eq!(page.texts("#failures code"), json!([format!("devmatrix {name}")]));
    assert_eq!(page.each("#scaling polyline", "node.points.length"), json!([3, 3]));
    assert_eq!(page.texts("#winners td")[1], format!("T={markup}T=1: 5 ns"));
    let benchmarks = page.texts("#benchmarks tbody tr");
    assert_eq!(
        benchmarks[0],
        format!("k::cuda:b::n=1010 ns fastest9.95 ns to 10.1 nswall2.00x (1.50 to 3.00) over {markup}")
    );
    assert_eq!(benchmarks[1], "k::host:a::n=1030 ns29.9 ns to 30.1 nswall");
    page.click("#grid td button");
    assert_eq!(page.texts("#chosen summary"), json!([format!("mismatch{name}")]));
    assert_eq!(page.evaluate("document.activeElement.textContent"), format!("{markup} on host:a"));
    assert_eq!(page.texts("#markup, [src], [href]"), json!([]));
}

#[test]
fn a_pass_says_what_it_was_worth() {
    let (project, markup) = (Project::new(), "<i id=markup>");
    let report = json!({
        "array": markup, "checked": 1000, "too_wide": 20, "allowed": 0.0078, "used": 0.5, "resolution": 0.02,
        "blunt": true, "suits_f32": true, "bound": "measured", "evaluator": "device",
    });
    save(&project, "r.jsonl", run(&["host:a"]), [with(test("k::host:a", "passed"), json!({"reports": [report]}))]);
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    page.click("#grid td button");
    assert_eq!(page.texts("#chosen summary small"), json!(["less sharp than usual"]));
    let text = page.texts("#chosen .report")[0].to_string();
    for words in [markup, "device held 1000 elements to the measured", "about 20", "0.78% off", "2% too high", "f32"] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn the_address_opens_on_what_was_shown_and_back_returns_to_it() {
    let project = busy_night();
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    page.press("/gemm cuda");
    page.click("#failures .more");
    page.click("[data-name='gemm::cuda:b::n=57'] summary");
    let link = page.evaluate("location.href");

    page.evaluate("history.back()");
    page.waits_for("!location.hash.includes('test=')");
    assert_eq!(page.each("#filter", "node.value"), json!(["gemm cuda"]));
    assert_eq!(page.each(OPEN_TESTS, "node.dataset.name"), json!(["gemm::cuda:b::n=0"]));
    page.evaluate("history.back()");
    page.waits_for("filterBox.value === '' && document.querySelector('h1').textContent.startsWith('Failed')");

    page.open(link.as_str().unwrap());
    assert_eq!(page.each("#filter", "node.value"), json!(["gemm cuda"]));
    assert_eq!(page.each(OPEN_TESTS, "node.dataset.name"), json!(["gemm::cuda:b::n=0", "gemm::cuda:b::n=57"]));
    assert_eq!(page.evaluate("document.activeElement.textContent"), "mismatchgemm::cuda:b::n=57");
}

#[test]
fn each_open_failure_stays_in_the_address_and_has_a_link_of_its_own() {
    let project = busy_night();
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    let entry = |n: u32, part: &str| format!("[data-name='gemm::cuda:b::n={n}'] {part}");
    let open_tests = || page.each(OPEN_TESTS, "Number(node.dataset.name.split('=')[1])");
    [0, 3, 5, 5].into_iter().for_each(|n| page.click(&entry(n, "summary")));
    page.open(page.evaluate("location.href").as_str().unwrap());
    assert_eq!(open_tests(), json!([3]));

    page.click(&entry(7, "summary"));
    page.waits_for("document.querySelectorAll('.command').length === 2");
    page.allow_clipboard();
    let button = entry(3, ".command button:nth-of-type(2)");
    page.click(&button);
    for label in ["Copied", "Copy link"] {
        page.waits_for(&format!("document.querySelector({button:?}).textContent === {label:?}"));
    }
    let link = page.evaluate("navigator.clipboard.readText()");

    page.click(&entry(7, "pre"));
    page.press("j");
    assert_eq!(open_tests(), json!([8]));
    page.open(link.as_str().unwrap());
    assert_eq!(open_tests(), json!([3]));
}

#[test]
fn fastest_needs_one_clock_and_intervals_that_are_apart() {
    let project = Project::new();
    let mut tests = [("apart", 110.0), ("overlap", 100.5), ("clocks", 110.0)]
        .map(|(spec, other)| [timed(&format!("{spec}::host:a"), 100.0), timed(&format!("{spec}::cuda:b"), other)]);
    tests[2][1]["time"]["clock"] = "cupti".into();
    save(&project, "r.jsonl", run(&["cuda:b", "host:a"]), tests.concat());
    assert_eq!(project.devmatrix(&["report", "r.jsonl"]).stdout.matches("fastest").count(), 1);
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    assert_eq!(page.texts("#benchmarks tr:has(b) td:first-child"), json!(["apart::host:a"]));
    assert_eq!(page.table("benchmarks")[6], json!(["clocks::cuda:b", "110 ns", "109 ns to 111 ns", "cupti"]));
}

#[test]
fn a_slowdown_is_told_at_the_top_and_its_points_are_read_with_no_mouse() {
    let project = Project::new();
    for (file, day, time) in [("past/1", "01", 100.0), ("past/2", "02", 101.0), ("r", "09", 142.0)] {
        let night = with(at(run(&["host:a"]), &format!("{day}T02")), json!({"commit": format!("abc{day}")}));
        save(&project, &format!("{file}.jsonl"), night, [timed("steady::host:a", 50.0), timed("k::host:a", time)]);
    }
    let Some(page) = open(&project, &["r.jsonl", "--history", "past"]) else { return };
    assert_eq!(page.texts("#slower"), json!(["k::host:a is 42% slower than on 2027-01-01. See the history"]));
    let steps = "Math.round((node.points[2].x - node.points[1].x) / (node.points[1].x - node.points[0].x))";
    assert_eq!(page.each("#history polyline", steps), json!([7, 7]));

    let readout = || page.texts("#history .readout")[0].clone();
    assert_eq!(readout(), "2027-01-09 02:00, commit abc09: 142 ns");
    page.press("\t\r\t←");
    assert_eq!(readout(), "2027-01-02 02:00, commit abc02: 101 ns");
    page.resize(390, 844);
    page.tap("#history circle", -10.0);
    assert_eq!(readout(), "2027-01-01 02:00, commit abc01: 100 ns");
    page.press("/steady");
    assert_eq!(page.texts("#slower"), json!([""]));
}

#[test]
fn an_empty_cell_says_why_and_the_filter_finds_a_cause() {
    let project = Project::new();
    let broken = json!({"type": "test", "name": "broken", "spec": "broken", "status": "failed", "cause": "spec"});
    let tests = [failure("a::cuda:b"), test("a::host:a", "passed"), failure("b::host:a"), broken];
    save(&project, "r.jsonl", run(&["cuda:b", "host:a"]), tests);
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    assert_eq!(page.table("grid")[2], json!(["b", "not for cuda, or not selected", "1 failed", "no error"]));
    assert_eq!(page.table("grid")[3], json!(["broken", "failed in setup", "failed in setup", "1 failed"]));
    page.press("/mismatch");
    assert_eq!(page.each("#failures .test", "node.dataset.name"), json!(["a::cuda:b", "b::host:a"]));
    assert_eq!(page.table("grid")[1], json!(["a", "1 failed", "hidden by the filter"]));
}

#[test]
fn a_file_of_the_first_format_opens_and_names_no_folder() {
    let project = Project::new();
    project.write("r.jsonl", fixture());
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    page.press("/mismatch");
    assert!(page.texts("#failures code")[0].as_str().unwrap().starts_with("devmatrix bench "));
    assert_eq!(page.texts(".command small"), json!([]));
}

#[test]
fn every_section_follows_the_filter_in_any_letter_case() {
    let project = busy_night();
    let Some(page) = open(&project, &["r.jsonl", "--history", "past"]) else { return };
    assert_eq!(page.texts("#corruptions li").as_array().unwrap().len(), 1);
    page.press("/Saxpy F64");
    assert_eq!(page.texts("h1"), json!(["2 of 66 tests: 1 passed, 0 failed, 0 known to fail, 1 ignored"]));
    assert!(page.texts("#whole")[0].as_str().unwrap().contains("Failed: 3 passed, 60 failed"));
    assert_eq!(page.texts("#failures, #corruptions"), json!([]));
    assert_eq!(page.table("ignored")[1], json!(["cuda:b", "1", "it has no fp64", "saxpy"]));
    assert_eq!(page.texts("#history figcaption, #benchmarks td:first-child"), json!(vec!["saxpy::host:a::T=f64"; 2]));
    assert_eq!(page.texts("#history td[data-title=passed]"), json!(["1", "2"]));
    page.press(" host");
    assert_eq!(page.table("grid"), json!([["computation", "host:a"], ["saxpy", "1 passed"]]));
    assert_eq!(page.texts("#devices td:first-child"), json!(["host:a"]));
}

#[test]
fn reasons_are_summed_up_tables_sort_and_a_steady_history_is_flat() {
    let project = busy_night();
    let Some(page) = open(&project, &["r.jsonl", "--history", "past"]) else { return };
    assert_eq!(page.table("ignored")[2], json!(["host:a", "2", "it needs 12 GB (the numbers vary)", "gemm"]));
    assert_eq!(page.table("benchmarks")[0], json!(["benchmark", "median", "interval", "clock"]));
    for medians in [["903 ns", "20.1 µs"], ["20.1 µs", "903 ns"]] {
        page.click("#benchmarks th:nth-child(2) button");
        assert_eq!(page.texts("#benchmarks td:nth-child(2)"), json!(medians));
    }
    page.press("/f32");
    assert_eq!(page.each("#history polyline", "Math.round(node.getBBox().height)"), json!([2]));
    assert_eq!(page.texts("#history text[text-anchor=end]"), json!(["806 ns", "1.01 µs", "901 ns"]));
}

#[test]
fn the_keyboard_reaches_each_failure_and_a_phone_shows_every_number() {
    let project = busy_night();
    let Some(page) = open(&project, &["r.jsonl", "--history", "past"]) else { return };
    let focused = || page.evaluate("document.activeElement.textContent");
    page.press("\t\t\r\t");
    assert_eq!(focused(), "mismatchgemm::cuda:b::n=0");
    page.press(&format!("{}k", "j".repeat(52)));
    assert_eq!(focused(), "mismatchgemm::cuda:b::n=51");
    assert_eq!(page.each(OPEN_TESTS, "node.dataset.name"), json!(["gemm::cuda:b::n=51"]));

    page.resize(390, 844);
    page.open(&format!("file://{}", project.path("page.html").display()));
    let past_the_edge = "[...document.querySelectorAll('td, pre, svg, h1')].filter((node) => \
                         node.getBoundingClientRect().right > 390 || node.scrollWidth > node.clientWidth + 1).length";
    assert_eq!(page.evaluate(past_the_edge), 0);
    assert_eq!(page.each("#failures pre", "node.getBoundingClientRect().bottom < 422"), json!([true]));
}

#[test]
fn the_files_of_a_night_are_one_run_and_tonight_is_there_once() {
    let (project, host) = (Project::new(), ["host:a"]);
    let passing = |spec: &str| [test(&format!("{spec}::host:a"), "passed")];
    save(&project, "past/whole-1.jsonl", at(shard(&host, 1, 2), "01T02"), passing("a"));
    project.write("past/whole-2-cut.jsonl", lines([at(shard(&host, 2, 2), "01T03"), failure("b::host:a")]));
    save(&project, "past/whole-2.jsonl", at(shard(&host, 2, 2), "01T04"), passing("b"));
    save(&project, "past/whole-gpu.jsonl", at(run(&["cuda:b"]), "01T05"), [test("a::cuda:b", "passed")]);
    save(&project, "past/lacks-2.jsonl", at(shard(&host, 1, 2), "02T02"), passing("a"));
    save(&project, "past/lacks-1.jsonl", at(shard(&host, 2, 2), "03T02"), passing("b"));
    save(&project, "r.jsonl", at(run(&host), "04T02"), passing("a"));
    project.write("past/copy.jsonl", project.read("r.jsonl"));
    let Some(page) = open(&project, &["r.jsonl", "--history", "past"]) else { return };
    let lacking = |shard| format!("no: shard {shard}/2 is missing from the tests on host:a");
    assert_eq!(page.texts("#history td[data-title=complete]"), json!(["yes", lacking(1), lacking(2), "yes"]));
    assert_eq!(page.texts("#history td[data-title=passed]"), json!(["1", "1", "1", "3"]));
    assert_eq!(page.texts("#history td[data-title=failed]"), json!(vec!["0"; 4]));
}

#[test]
fn a_real_failure_has_a_picture_and_a_broken_spec_a_command_to_copy() {
    let tiles = r#"arrays.y = { type = "i32", shape = [100, 256], expect = 1 }
        launch = [{ call = "run(y)", global = [256, 100] }]
        kernel.source = """KERNEL void run(GLOBAL_MEM int *y) {
            int row = get_global_id(1), column = get_global_id(0);
            y[row * 256 + column] = row % 32 != 31 || column % 32 != 30;
        }""""#;
    let project = Project::new();
    let ran =
        project.write(".git/HEAD", "").spec("tiles", tiles).spec("my broken", "nonsense = 1").run(HOST).exits(101);
    let map = &ran.tests().find(|test| test["spec"] == "tiles").unwrap()["error_map"];
    assert_eq!(
        [&map["pictures"][0]["cell"], &map["pictures"][0]["rows"][15]],
        [&json!([2, 4]), &json!("00000002".repeat(8))]
    );

    let Some(page) = open(&project, &["results.jsonl"]) else { return };
    page.allow_clipboard();
    page.click(".command button");
    page.waits_for("document.querySelector('.command button').textContent === 'Copied'");
    let copied = page.evaluate("navigator.clipboard.readText()");
    assert!(copied.as_str().unwrap().starts_with("devmatrix run "), "{copied}");
    let script = format!("devmatrix() {{ '{BINARY}' \"$@\"; }}; {}", copied.as_str().unwrap());
    let again = Ran::of(project.command("sh").args(["-c", &script]));
    again.exits(101).says("unknown key").says("0 passed; 1 failed");

    assert_eq!(page.texts(".command small"), json!(["Run it at the top of the checkout."]));

    page.press("j");
    page.waits_for("document.querySelectorAll('.error-map').length === 2");
    assert_eq!(page.texts(".error-map figcaption"), json!(["Where y is wrong", "Where y is wrong, close up"]));
    assert!(page.texts(".error-map .legend")[1].to_string().contains("among the first 64 × 64 of 100 × 256"));
    let corner = "M30 31h1v1h-1zM62 31h1v1h-1zM30 63h1v1h-1zM62 63h1v1h-1z";
    assert_eq!(page.each(".error-map:last-child path", "node.getAttribute('d')"), json!([corner]));
}

#[test]
fn fifty_thousand_tests_draw_only_a_few_thousand_elements() {
    let project = Project::new();
    let one = |number: u32| {
        let name = format!("k{}::host:a{}::n={number}", number % 5000, number / 5000);
        if number.is_multiple_of(7) { test(&name, "failed") } else { timed(&name, f64::from(number)) }
    };
    project.write("r.jsonl", lines(std::iter::once(run(&[])).chain((0..50_000).map(one))));
    let Some(page) = open(&project, &["r.jsonl"]) else { return };
    let count = |selector| page.evaluate(&format!("document.querySelectorAll('{selector}').length")).as_u64().unwrap();
    assert!(count("*") < 5000 && count("#failures .test") == 50);
    page.click("#failures .more");
    assert_eq!(count("#failures .test"), 100);
    assert_eq!(page.texts("#gaps li"), json!(["r.jsonl is cut off: it has no `end` line"]));
}

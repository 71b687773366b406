//! How often the regression gates are wrong, on this machine's real noise.

use crate::place::{Place, doubling, fails, median, rounds, seconds, shipped};
use serde_json::{Value, json};

/// The runs that are stored before the first night is judged.
const FIRST_RUNS: usize = 10;

/// `bench --against`, on the same kernel and on one that does a tenth more.
pub fn against() {
    let place = Place::new();
    place.write("before/work.toml", &doubling("[256]", 1000));
    for (what, steps) in [("unchanged", 1000), ("10% more work", 1100)] {
        place.write("specs/work.toml", &doubling("[256]", steps));
        let trial = |_: &u32| fails(&mut place.devmatrix(&["bench", "--api", "host", "--against", "before"]));
        println!("--against, {what}: {} alarms in 100 trials", (0..100).filter(trial).count());
    }
}

/// The sizes of fifty benchmarks: bound by arithmetic, caches or memory, with barriers and without.
pub struct Sizes {
    saxpy: [u32; 5],
    matmul: [u32; 5],
    transpose: [u32; 5],
    /// An expression, for each of two more kernels.
    others: &'static str,
}

/// Each is over too soon for a second thread to join in.
pub const SHORT: Sizes = Sizes {
    saxpy: [3000, 10_000, 25_000, 50_000, 90_000],
    matmul: [8, 20, 32, 44, 56],
    transpose: [20, 32, 48, 64, 80],
    others: "map(1..=10, |e| 1500 * e)",
};
/// From a microsecond to milliseconds, so that a third of them use all cores.
pub const MIXED: Sizes = Sizes {
    saxpy: [4000, 20_000, 60_000, 300_000, 4_000_000],
    matmul: [16, 48, 64, 128, 192],
    transpose: [32, 64, 128, 256, 512],
    others: "map(8..18, |e| 1 << e)",
};

fn write_benchmarks(place: &Place, sizes: &Sizes) {
    let squares = |sides: [u32; 5], times: usize| json!(sides.map(|side| [vec![side; times], vec![1]].concat()));
    let library = [
        ("blas/saxpy", format!("n = {}", json!(sizes.saxpy))),
        ("blas/matmul", format!("'m,n,k,grow' = {}", squares(sizes.matmul, 3))),
        ("basics/transpose", format!("T = ['f32', 'f64']\n'rows,cols,grow' = {}", squares(sizes.transpose, 2))),
    ];
    for (spec, axes) in library {
        let base = json!(shipped(&format!("specs/{spec}")));
        place
            .write(&format!("specs/{spec}.toml"), &format!("extends = {base}\nbench.where = 'true'\n[matrix]\n{axes}"));
    }
    let sizes = &json!(sizes.others).to_string();
    place.write("specs/chain.toml", &doubling(sizes, 20));
    let waves = doubling(sizes, 0).replace("state = x[i] + 1", "state = 2 + sin((float)x[i])");
    place.write("specs/waves.toml", &waves);
}

/// A results file in which one benchmark took 30% longer, and that one's name.
fn slowed(results: &str, number: usize) -> (String, String) {
    let mut records: Vec<Value> = results.lines().map(|line| serde_json::from_str(line).expect("JSON")).collect();
    let mut timed: Vec<_> = records.iter_mut().filter(|record| record["time"].is_object()).collect();
    assert_eq!(timed.len(), 50);
    let test = timed.swap_remove(number % 50);
    for key in ["median_ns", "low_ns", "high_ns"] {
        test["time"][key] = json!(1.3 * test["time"][key].as_f64().expect("a time"));
    }
    let name = test["name"].as_str().expect("a name").to_owned();
    (records.iter().map(|record| format!("{record}\n")).collect(), name)
}

/// `compare`, on runs that follow one another. Each is judged as it is, and again with a slowdown planted in it.
pub fn nightly(sizes: &Sizes) {
    let (place, nights) = (Place::new(), rounds(100));
    write_benchmarks(&place, sizes);
    let (mut times, mut counts) = (Vec::new(), [[0; 2]; 2]);
    for night in 0..FIRST_RUNS + nights {
        times.push(seconds(&mut place.devmatrix(&["bench", "--api", "host", "--results", "tonight.jsonl"])));
        let results = std::fs::read_to_string(place.path("tonight.jsonl")).expect("results");
        let (planted, name) = slowed(&results, night);
        place.write("slowed.jsonl", &planted);
        for (base, [alarms, caught]) in
            ["history", "last.jsonl"].iter().zip(&mut counts).filter(|_| night >= FIRST_RUNS)
        {
            *alarms += usize::from(fails(&mut place.devmatrix(&["compare", base, "tonight.jsonl"])));
            let mut compare = place.devmatrix(&["compare", base, "slowed.jsonl"]);
            let findings = compare.stdout(std::process::Stdio::piped()).output().expect("it runs").stdout;
            let names_it =
                |section: &str| section.starts_with("regressions:") && section.contains(&format!(" {name}: "));
            *caught += usize::from(String::from_utf8_lossy(&findings).split("\n\n").any(names_it));
        }
        place.write(&format!("history/{night:03}.jsonl"), &results);
        place.write("last.jsonl", &results);
    }
    println!("a run of 50 benchmarks: {:.1} s", median(times));
    for (base, [alarms, caught]) in ["all past runs", "the last run"].iter().zip(counts) {
        println!(
            "compare with {base}: of {nights} nights, {alarms} unchanged ones fail, and {caught} slowdowns are caught"
        );
    }
}

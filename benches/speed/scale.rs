//! Latency, and how time and memory grow.

use crate::place::{Place, doubling, median, rounds, seconds};

pub fn edit() {
    let place = Place::new();
    (0..1000).for_each(|number| place.write(&format!("specs/other-{number}.toml"), &doubling("[1, 100, 1000]", 0)));
    let after_edit = |steps| {
        place.write("specs/edited.toml", &doubling("[1, 100, 1000]", steps));
        seconds(&mut place.devmatrix(&["edited", "--api", "host"]))
    };
    println!(
        "from an edit to its verdict, among 1,000 specs: {:.0} ms",
        1e3 * median((0..9).map(after_edit).collect())
    );
    place.write("device_specs/here.toml", "[[device]]\nid = \"here\"");
    let alone = |_| seconds(&mut place.devmatrix(&["--exact", "edited::host:here::n=100"]));
    println!(
        "one test in a process of its own, as under cargo-nextest: {:.1} ms",
        1e3 * median((0..21).map(alone).collect())
    );
}

pub fn list() {
    for specs in [20, 200, 2000] {
        let (place, arguments) = (Place::new(), ["--list", "--api", "host"]);
        (0..specs).for_each(|number| place.write(&format!("specs/{number}.toml"), &doubling("\"1..=1000\"", 0)));
        let time = median((0..rounds(3)).map(|_| seconds(&mut place.devmatrix(&arguments))).collect());
        println!("listing {} tests: {time:.2} s, {:.0} MB", specs * 1000, place.peak(&arguments));
    }
}

pub fn memory() {
    let (place, count) = (Place::new(), 50_000_000);
    place.write("specs/large.toml", &doubling(&format!("[{count}]"), 0));
    println!(
        "peak memory over a test's arrays: {:.2}x",
        place.peak(&["--api", "host"]) / (8.0 * f64::from(count) / 1e6)
    );
}

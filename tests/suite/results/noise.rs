//! How often `compare` is wrong, on seeded noise.

use super::*;

const BENCHMARKS: usize = 50;
const NIGHTS: usize = 100;

struct Machine {
    random: fastrand::Rng,
    /// Each benchmark's standard deviation between runs, as a share of its time.
    noises: Vec<f64>,
    /// The chance that a time is 20% to 70% longer, as when a neighbour takes half of a core.
    crowding: f64,
}

impl Machine {
    fn new(seed: u64, least: f64, most: f64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            noises: (0..BENCHMARKS).map(|_| least * (most / least).powf(random.f64())).collect(),
            random,
            crowding: 0.0,
        }
    }

    /// By the Box-Muller transform.
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.random.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.random.f64()).cos()
    }

    /// The whole machine drifts by 1%, and one time in fifty strays twice as far as usual. Each time's own interval
    /// is ±0.5%, which tells nothing of that.
    fn night(&mut self, slowed: Option<usize>) -> Vec<Value> {
        let drift = 0.01 * self.normal();
        let time = |number: usize| {
            let stray = self.noises[number] * self.normal() * if self.random.u8(..50) == 0 { 2.0 } else { 1.0 };
            let crowded = if self.random.f64() < self.crowding { 1.2 + 0.5 * self.random.f64() } else { 1.0 };
            let factor = crowded * if slowed == Some(number) { 1.3 } else { 1.0 };
            let test = timed(&format!("k{number}::host:a"), 1000.0 * factor * (drift + stray).exp());
            with(test, json!({"kernel_hash": "the same"}))
        };
        (0..BENCHMARKS).map(time).collect()
    }

    /// Of `NIGHTS`, each after its own past runs: how many unchanged ones fail, and how many slowdowns are named.
    fn rates(&mut self, past_runs: usize) -> (usize, usize) {
        let (project, mut alarms, mut caught) = (Project::new(), 0, 0);
        for night in 0..NIGHTS {
            for past in 0..past_runs {
                save(&project, &format!("past/{past:02}.jsonl"), run(&["host:a"]), self.night(None));
            }
            let mut compare = |slowed| {
                save(&project, "new.jsonl", run(&["host:a"]), self.night(slowed));
                project.devmatrix(&["compare", "past", "new.jsonl"])
            };
            alarms += usize::from(compare(None).code != Some(0));
            let (slowed, ran) = (night % BENCHMARKS, compare(Some(night % BENCHMARKS)));
            let regressions = ran.stdout.split("\n\n").find(|section| section.starts_with("regressions:"));
            caught += usize::from(regressions.is_some_and(|section| section.contains(&format!(" k{slowed}::"))));
        }
        eprintln!("after {past_runs} runs: {alarms} false alarms, {caught} caught");
        (alarms, caught)
    }
}

#[test]
fn with_past_runs_few_unchanged_nights_fail_and_slowdowns_of_30_percent_are_caught() {
    let (alarms, caught) = Machine::new(1, 0.005, 0.04).rates(15);
    assert!(alarms <= 5 && caught >= 95, "{alarms} false alarms, {caught} caught");
}

#[test]
fn one_past_run_is_enough_on_a_quiet_machine() {
    let (alarms, caught) = Machine::new(2, 0.005, 0.02).rates(1);
    assert!(alarms <= 5 && caught >= 95, "{alarms} false alarms, {caught} caught");
}

#[test]
fn a_loud_machine_does_not_cry_wolf() {
    let (alarms, _) = Machine::new(3, 0.03, 0.2).rates(15);
    assert!(alarms <= 5, "{alarms} false alarms");
}

#[test]
fn a_machine_with_occasional_spikes_does_not_cry_wolf() {
    let (alarms, _) = Machine { crowding: 0.02, ..Machine::new(4, 0.005, 0.02) }.rates(15);
    assert!(alarms <= 5, "{alarms} false alarms");
}

//! Student's t distribution.

use std::f64::consts::FRAC_PI_2;

/// Returns the chance that |T| is below √freedom · tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4.
fn chance_within(angle: f64, freedom: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

/// Returns the value that T exceeds with this chance, which is under a half. `freedom` is at least 1, and sets the
/// cost.
pub fn critical_value(chance: f64, freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        *if chance_within(middle, freedom) < 1.0 - 2.0 * chance { &mut low } else { &mut high } = middle;
    }
    (freedom as f64).sqrt() * high.tan()
}

#[cfg(test)]
mod tests {
    #[test]
    fn critical_values_are_those_of_the_tables() {
        let tables = [(0.025, 1, 12.706), (0.025, 2, 4.303), (0.005, 5, 4.032), (0.001, 10, 4.144), (0.05, 29, 1.699)];
        for (chance, freedom, value) in tables {
            assert!((super::critical_value(chance, freedom) - value).abs() < 1e-3, "{chance} at {freedom}");
        }
    }
}

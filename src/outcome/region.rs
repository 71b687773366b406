//! Describes where in an array some elements lie: "the last 7", "every 32nd", "row 0".

use super::error_map::{ErrorMap, Histogram};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A summary of flat indices, which are added in rising order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Region {
    pub count: usize,
    pub first: usize,
    last: usize,
    shape: Vec<usize>,
    /// It is the greatest common divisor of the gaps.
    stride: usize,
    spans: Vec<(usize, usize)>,
    histogram: Option<Box<Histogram>>,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Region {
    pub fn add(&mut self, flat: usize, shape: &[usize]) {
        if self.count == 0 {
            let spans = vec![(usize::MAX, 0); shape.len()];
            let histogram = Histogram::of(shape).map(Box::new);
            *self = Self { count: 0, first: flat, last: flat, shape: shape.into(), stride: 0, spans, histogram };
        }
        if let Some(histogram) = &mut self.histogram {
            histogram.add(flat);
        }
        self.stride = gcd(self.stride, flat - self.last);
        self.last = flat;
        self.count += 1;
        let mut rest = flat;
        for (span, length) in self.spans.iter_mut().zip(shape).rev() {
            *span = (span.0.min(rest % length), span.1.max(rest % length));
            rest /= length;
        }
    }

    pub fn merge(&mut self, later: &Self) {
        if self.count == 0 {
            *self = later.clone();
        } else if later.count > 0 {
            self.stride = gcd(gcd(self.stride, later.stride), later.first - self.last);
            self.last = later.last;
            self.count += later.count;
            if let (Some(own), Some(other)) = (&mut self.histogram, &later.histogram) {
                own.merge(other);
            }
            self.spans
                .iter_mut()
                .zip(&later.spans)
                .for_each(|(own, other)| *own = (own.0.min(other.0), own.1.max(other.1)));
        }
    }

    /// Draws the region, where it is in a matrix and is neither one element nor all of them.
    pub fn map(&self, array: &str, is_partial: bool) -> Option<ErrorMap> {
        let is_telling = (2..self.shape.iter().product()).contains(&self.count);
        self.histogram.as_ref().filter(|_| is_telling).map(|histogram| histogram.map(array, is_partial))
    }

    fn place(&self, shape: &[usize], all: usize) -> String {
        let Self { count, first, last, stride, .. } = *self;
        let narrowed =
            self.spans.iter().zip(shape).enumerate().filter(|(_, (span, length))| span.1 - span.0 + 1 < **length);
        let name = |axis: usize| match shape.len() - axis {
            1 => "column".into(),
            2 => "row".into(),
            _ => format!("axis-{axis} position"),
        };
        let region = narrowed.map(|(axis, (&(low, high), _))| match low == high {
            true => format!("{} {low}", name(axis)),
            false => format!("{}s {low} to {high}", name(axis)),
        });
        let region = region.collect::<Vec<_>>().join(", ");
        let fills_region = count == self.spans.iter().map(|(low, high)| high - low + 1).product::<usize>();
        let is_run = count == last - first + 1;
        match () {
            () if shape.len() > 1 && fills_region => region,
            () if count == 1 && last + 1 == all => "the last".into(),
            () if count == 1 && first == 0 => "the first".into(),
            () if count == 1 => format!("number {first}"),
            () if is_run && last + 1 == all => format!("the last {count}"),
            () if is_run && first == 0 => format!("the first {count}"),
            () if is_run => format!("numbers {first} to {last}"),
            () if count > 2 && count == (last - first) / stride + 1 => {
                format!("every {}, from {first} to {last}", ordinal(stride))
            }
            () if shape.len() > 1 && !region.is_empty() => format!("scattered in {region}"),
            () if shape.len() > 1 => "scattered over the whole array".into(),
            () => format!("scattered from {first} to {last}"),
        }
    }
}

/// Writes such words as `7 of 1000 elements: the last 7`.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.count, self.shape.iter().product::<usize>()) {
            (_, 1) => f.write_str("its one element"),
            (count, all) if count == all => write!(f, "all {all} elements"),
            (count, all) => write!(f, "{count} of {all} elements: {}", self.place(&self.shape, all)),
        }
    }
}

fn ordinal(number: usize) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}

#[cfg(test)]
mod tests {
    use super::Region;

    /// It is described from two halves, as threads would find them.
    fn place(shape: &[usize], is_wrong: impl Fn(usize) -> bool) -> String {
        let all: usize = shape.iter().product();
        let mut halves = [Region::default(), Region::default()];
        (0..all).filter(|&flat| is_wrong(flat)).for_each(|flat| halves[2 * flat / all].add(flat, shape));
        let [mut whole, later] = halves;
        whole.merge(&later);
        whole.to_string()
    }

    #[test]
    fn usual_faults_are_named() {
        assert_eq!(place(&[1000], |at| at >= 993), "7 of 1000 elements: the last 7");
        assert_eq!(place(&[128], |at| at % 32 == 31), "4 of 128 elements: every 32nd, from 31 to 127");
        assert_eq!(place(&[4, 10], |at| at < 10), "10 of 40 elements: row 0");
        assert_eq!(place(&[4, 10], |at| at % 10 >= 8), "8 of 40 elements: columns 8 to 9");
        assert_eq!(place(&[100], |at| [3, 4, 90].contains(&at)), "3 of 100 elements: scattered from 3 to 90");
        assert_eq!(place(&[3, 3], |at| [0, 1, 8].contains(&at)), "3 of 9 elements: scattered over the whole array");
        assert_eq!(place(&[6], |_| true), "all 6 elements");
    }
}

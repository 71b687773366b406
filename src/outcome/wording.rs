//! Puts faults into words, for every report.

use super::{
    Advice, Bias, BiasCause, Fault, InputNumber, Note, Problem, Vacuity, Value, WrongCount, WrongElement, percent,
};
use crate::job::Adjustment;
use crate::tensor::Scalar;
use std::fmt::{self, Display, Formatter};

const MOST_INPUTS: usize = 6;
const MOST_LOG_LINES: usize = 60;

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.problem.fmt(f)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Unsuited(message) | Self::Other { message, .. } => f.write_str(message),
            Self::DoesNotCompile { log } => write_log(f, log),
            Self::LimitExceeded(exceeded) | Self::PastLimit(exceeded) => exceeded.fmt(f),
            Self::ConnectionLost { runner, status } => {
                write!(f, "the connection through `{runner}` was lost, with {status}")
            }
            Self::ReferenceFails { name, fault } => write!(f, "the reference, `{name}`, fails on the host: {fault}"),
            Self::StrayWrite { array, length, strides, first, last, count } => {
                let strides = strides.as_ref().map(|strides| format!(" with the strides {strides:?}"));
                write!(f, "the kernel wrote outside `{array}`, which has {length} elements")?;
                write!(f, "{}: at ", strides.unwrap_or_default())?;
                match count {
                    1 => write!(f, "{array}[{first}]"),
                    _ => write!(f, "{count} places from {array}[{first}] to {array}[{last}]"),
                }
            }
            Self::MaskedWrite { array, region } => {
                write!(f, "the kernel wrote to `{array}` where `written` is false, in {region}")
            }
            Self::InputChanged { array, region, example } => {
                write!(f, "the kernel changed the input `{array}` in {region}")?;
                if let Some((InputNumber { place, value }, now)) = example {
                    write!(f, "\n  first  {place}: was {value}, is {now}")?;
                }
                f.write_str("\n  If that is meant, give it an `expect`, or `scratch = true`.")
            }
            Self::WrongElements { array, region, count, unwritten, first, worst } => {
                let region_text = match count {
                    WrongCount::Exact => region.to_string(),
                    WrongCount::AtMost => format!("up to {region}"),
                    WrongCount::AtLeast => format!("at least {} elements", region.count),
                    WrongCount::Sampled { share } => {
                        let decimals = usize::from(*share < 0.1);
                        format!("about {:.decimals$}% of its elements, going by a sample", 100.0 * share)
                    }
                };
                match *unwritten {
                    0 => write!(f, "`{array}` is wrong in {region_text}")?,
                    all if all == region.count => {
                        return write!(f, "`{array}` was not written in {region_text}\n  first  {first}");
                    }
                    some => write!(f, "`{array}` is wrong in {region_text} ({some} never written)")?,
                }
                write!(f, "\n  first  {first}")?;
                worst.iter().try_for_each(|worst| write!(f, "\n  worst  {worst}"))
            }
            Self::RepeatedIndex { array, index, places: [first, second] } => {
                write!(f, "`{array}` has the index {index} twice in one order, at {first} and {second}")
            }
            Self::EvaluatorsDisagree { flat, quick, exact } => write!(
                f,
                "two evaluations of the answer disagree, so the kernel cannot be judged: element {flat} is {quick} by the \
                 quick one, and {exact} term by term on the host\n  The device or its compiler may be at fault. \
                 `--reference host` does without it."
            ),
            Self::Bias(bias) => bias.fmt(f),
            Self::Scatter { array, within, found, allowed, example } => {
                write!(f, "the errors of `{array}`")?;
                within.iter().try_for_each(|[first, last]| write!(f, " from {first} to {last}"))?;
                write!(
                    f,
                    " are too large together: they are {found:.1} times as far as rounding moves its answer, and \
                     {allowed:.1} is allowed"
                )?;
                example.iter().filter(|_| within.is_none()).try_for_each(|example| write!(f, "\n  such as  {example}"))
            }
            Self::UnusableResult(reason) => write!(f, "a check cannot use what the kernel wrote: {reason}"),
            Self::Vacuous { array, reason } => write_vacuity(f, array, *reason),
            Self::LateWrite => {
                f.write_str("the results changed after the kernel had returned, so some of its work was not timed")
            }
            Self::PastPeak { nanoseconds, rate, peak, is_arithmetic } => {
                let (unit, key) = if *is_arithmetic { ("GFLOP/s", "flops") } else { ("GB/s", "bytes") };
                write!(
                    f,
                    "a time of {nanoseconds:.0} ns means {rate:.0} {unit} or more, and the device's peak is at most \
                     {peak:.0}; if the kernel does all of its work, give `{key}` in [bench] the amount that it really does"
                )
            }
        }
    }
}

/// A long log is shown from its first error on.
fn write_log(f: &mut Formatter, log: &str) -> fmt::Result {
    let lines: Vec<_> = log.trim_matches(['\n', '\0']).lines().collect();
    let first_error = lines.iter().position(|line| line.contains("error"));
    let first = first_error.filter(|_| lines.len() > MOST_LOG_LINES).unwrap_or(0);
    let shown = &lines[first..lines.len().min(first + MOST_LOG_LINES)];
    write!(f, "the kernel does not compile\n{}", shown.join("\n"))?;
    match lines.len() - shown.len() {
        0 => Ok(()),
        hidden => write!(f, "\n({hidden} more lines)"),
    }
}

fn write_vacuity(f: &mut Formatter, array: &str, reason: Vacuity) -> fmt::Result {
    let advice = |is_stated: bool, remedy: &str| match is_stated {
        true => "its tolerance is as large as that. Tighten the tolerance, or leave it out".into(),
        false => format!("rounding alone could account for it. {remedy}"),
    };
    match reason {
        Vacuity::AllNan => {
            write!(f, "the answer for `{array}` is NaN throughout. Choose inputs within the domain of its expression")
        }
        Vacuity::ZerosPass { is_stated } => {
            let advice = advice(is_stated, "Use inputs that cancel less, or fewer terms");
            write!(f, "zeros would pass for `{array}`, though its answer is not zero: {advice}")
        }
        Vacuity::UnchangedPasses { is_stated } => {
            let advice = advice(is_stated, "Use inputs that make a larger change");
            write!(f, "`{array}` would pass if it were left as it was, though its answer is a change: {advice}")
        }
        Vacuity::TooWide { share, is_stated } => {
            let advice = advice(is_stated, "Use inputs that cancel less, or that keep clear of jumps and poles");
            let elements = percent(share);
            write!(f, "any value of the right size would pass in {elements} of the elements of `{array}`: {advice}")
        }
    }
}

impl Display for WrongElement {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { place, expected, actual, allowed, inputs } = self;
        write!(f, "{place}: expected {expected}")?;
        if let &Value::Float(scalar, value) = expected
            && scalar.is_minifloat()
            && value.is_finite()
            && scalar.round(value) != value
        {
            write!(f, " ({} in {scalar})", Value::Float(scalar, scalar.round(value)))?;
        }
        f.write_str(", actual ")?;
        match actual {
            Some(actual) => actual.fmt(f)?,
            None => f.write_str("the poison that it started as")?,
        }
        if let (Value::Float(_, expected), Some(Value::Float(_, actual))) = (expected, actual)
            && (expected - actual).is_finite()
        {
            write!(f, ", error {:.2e}", (expected - actual).abs())?;
        }
        if *allowed == 0.0 { f.write_str(", allowed error 0") } else { write!(f, ", allowed error {allowed:.2e}") }?;
        for (number, InputNumber { place, value }) in inputs.iter().take(MOST_INPUTS).enumerate() {
            write!(f, "{}{place} = {value}", if number == 0 { "\n         inputs: " } else { ", " })?;
        }
        if inputs.len() > MOST_INPUTS { f.write_str(", …") } else { Ok(()) }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Integer(digits) => f.write_str(digits),
            Self::Float(scalar, value) => f.write_str(&scalar.show(*value)),
        }
    }
}

impl Display for Bias {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { array, share, allowed, cause } = self;
        let direction = match (cause, *share > 0.0) {
            (BiasCause::Offset, true) => "too high",
            (BiasCause::Offset, false) => "too low",
            (_, true) => "too large in magnitude",
            (_, false) => "too small in magnitude",
        };
        write!(
            f,
            "the errors of `{array}` lean one way, though each is small: on average its elements are {} {direction}, \
             and {} is allowed\n  ",
            percent(share.abs()),
            percent(*allowed)
        )?;
        match cause {
            BiasCause::Truncation(storage) => {
                write!(f, "They are cut toward zero; a conversion to {storage} must round to nearest.")
            }
            BiasCause::Scale => f.write_str("Look for a wrong scale, lost terms, or a conversion that truncates."),
            BiasCause::Offset => f.write_str("Look for an offset, or a conversion that always rounds one way."),
        }
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Also(fault) => fault.fmt(f),
            Self::Norm { found, allowed } => {
                write!(f, "  The error's norm is {found:.3e} of the answer's, and {allowed:e} is allowed.")
            }
            Self::Advice(advice) => advice.fmt(f),
            Self::MayBePoison => f.write_str(
                "  Guard bands, gaps, local memory and outputs start as NaN and huge numbers, so look for a read past an \
                 array or of memory that was never written.",
            ),
        }
    }
}

impl Display for Advice {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { tolerance, is_precision, allowed, resolution, is_sampled } = *self;
        let what = if is_sampled { "Its worst elements and a sample pass" } else { "It passes" };
        write!(f, "  {what} with `tolerance = {{ {} }}`. That accepts a kernel which ", keys(tolerance))?;
        match tolerance.precision.filter(|_| is_precision) {
            Some(Scalar::Tf32) => f.write_str("rounds to tf32 at every step, as tensor cores do their factors")?,
            Some(precision) => write!(f, "rounds to {precision} at every step and running total")?,
            None => f.write_str("uses an approximation or another formula")?,
        }
        let [allowed, resolution] = [allowed, resolution].map(percent);
        write!(f, ". A typical element could then be {allowed} off, and all of them {resolution} too high.")
    }
}

fn keys(Adjustment { scale, precision }: Adjustment) -> String {
    let precision = precision.map(|precision| format!("precision = \"{precision}\""));
    let scale = (scale != 1.0).then(|| format!("scale = {scale}"));
    precision.into_iter().chain(scale).collect::<Vec<_>>().join(", ")
}

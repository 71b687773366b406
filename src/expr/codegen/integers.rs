//! Exact integers in a device's 64 bits. Each is held modulo 2^64, with the range that its true value lies in.
//! An operation that needs more than the low bits is refused unless that range fits.

use crate::expr::graph::integer::{Comparison, IntOp, Ring, Wide};
use crate::tensor::Scalar;

pub const UNSUPPORTED: &str = "a device cannot compute this operation";
const TOO_WIDE: &str = "an integer here may not fit in a device's 64 bits; wrap it first, as in `(a * b) as i64`";
/// Ranges are cut off here, which is far past 64 bits and small enough to multiply.
const FAR: i128 = 1 << 100;

#[derive(Clone)]
pub struct Integer {
    /// A C expression of type `long`.
    pub text: String,
    pub low: Wide,
    pub high: Wide,
}

impl Integer {
    /// Makes an integer whose range takes in all of `ends`.
    pub fn new(text: String, ends: &[Wide]) -> Self {
        let (low, high) = ends.iter().fold((Wide::MAX, Wide::MIN), |(low, high), &end| (low.min(end), high.max(end)));
        let is_far = low <= -FAR || high >= FAR;
        Self { text, low: if is_far { Wide::new(-FAR) } else { low }, high: if is_far { Wide::new(FAR) } else { high } }
    }

    pub fn constant(value: Wide) -> Self {
        Self::new(format!("(long){}UL", value.as_u64()), &[value])
    }

    pub fn of_type(scalar: Scalar, text: &str) -> Self {
        let (low, high) = scalar.range();
        let text = match scalar {
            Scalar::I4 => format!("((((long){text} & 15) ^ 8) - 8)"),
            Scalar::U4 => format!("((long){text} & 15)"),
            _ => format!("(long)({}){text}", scalar.c_name()),
        };
        Self::new(text, &[low.into(), high.into()])
    }

    pub fn wrapped(self, to: Scalar) -> Self {
        if self.fits(to) { self } else { Self::of_type(to, &self.text) }
    }

    pub fn fits(&self, scalar: Scalar) -> bool {
        let (least, most) = scalar.range();
        self.low >= least && self.high <= most
    }

    /// Casts a float as Rust does, where C leaves NaN and overflow undefined.
    pub fn saturated(to: Scalar, from: &str, float: &str) -> Self {
        let (low, high) = to.range();
        let [least, most] = [low, high].map(|end| Self::constant(end.into()).text);
        let ends = format!("{from} <= ({float}){low}.0f ? {least} : {from} >= ({float}){}.0f ? {most}", high + 1);
        let whole = if to == Scalar::I4 { Scalar::I8 } else { to };
        let text = format!("{from} != {from} ? 0 : {ends} : (long)({}){from}", whole.c_name());
        Self { text, ..Self::of_type(to, from) }
    }

    pub fn compared(how: Comparison, left: &str, right: &str) -> Self {
        let operator = match how {
            Comparison::Equal => "==",
            Comparison::Unequal => "!=",
            Comparison::Less => "<",
            Comparison::AtMost => "<=",
            Comparison::Greater => ">",
            Comparison::AtLeast => ">=",
        };
        Self::new(format!("{left} {operator} {right}"), &[Wide::ZERO, Wide::ONE])
    }

    /// Returns the expression in the C type that holds its true value.
    pub fn exactly(&self) -> Result<String, &'static str> {
        both_exactly(self, self).map(|(text, _)| text)
    }

    fn magnitude(&self) -> Wide {
        self.low.abs().max(self.high.abs())
    }
}

/// Returns both expressions in the narrowest of C's types that holds both, since a GPU works slowly in 64 bits.
fn both_exactly(left: &Integer, right: &Integer) -> Result<(String, String), &'static str> {
    let (low, high) = (left.low.min(right.low), left.high.max(right.high));
    // The least `int` is left out, since dividing it by -1 overflows.
    let holds = |scalar: &Scalar| {
        let (least, most) = scalar.range();
        low >= least + i128::from(*scalar == Scalar::I32) && high <= most
    };
    let kind = [Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64].into_iter().find(holds).ok_or(TOO_WIDE)?.c_name();
    Ok((format!("({kind}){}", left.text), format!("({kind}){}", right.text)))
}

pub fn apply(op: IntOp, left: &Integer, right: &Integer) -> Result<Integer, &'static str> {
    let exact = || both_exactly(left, right);
    let up_to = |most: Wide, is_signed: bool| [if is_signed { -most } else { Wide::ZERO }, most];
    Ok(match op {
        IntOp::Exact(ring) | IntOp::Wrapping(ring) => in_ring(ring, left, right),
        IntOp::Within | IntOp::SameLength => left.clone(),
        IntOp::Compare(how) => exact().map(|(a, b)| Integer::compared(how, &a, &b))?,
        IntOp::Min => {
            let range = [left.low.min(right.low), left.high.min(right.high)];
            exact().map(|(a, b)| Integer::new(format!("{a} < {b} ? {a} : {b}"), &range))?
        }
        IntOp::Max => {
            let range = [left.low.max(right.low), left.high.max(right.high)];
            exact().map(|(a, b)| Integer::new(format!("{a} > {b} ? {a} : {b}"), &range))?
        }
        IntOp::Divide => {
            let range = up_to(left.magnitude(), left.low < 0 || right.low < 0);
            exact().map(|(a, b)| Integer::new(format!("{a} / {b}"), &range))?
        }
        IntOp::Remainder => {
            exact().map(|(a, b)| Integer::new(format!("{a} % {b}"), &up_to(right.magnitude(), left.low < 0)))?
        }
        IntOp::Modulo => {
            let text = |(a, b)| format!("{a} % {b} + ({a} % {b} >= 0 ? 0 : {b} < 0 ? -{b} : {b})");
            Integer::new(exact().map(text)?, &up_to(right.magnitude(), false))
        }
        IntOp::ShiftRight => {
            let (a, count) =
                (format!("({}){}", if left.low < 0 { "long" } else { "ulong" }, left.exactly()?), &right.text);
            let least = right.low.clamp(Wide::ZERO, Wide::new(64)).as_u32();
            let ends = [left.low >> least, left.high >> least, Wide::ZERO];
            Integer::new(format!("(ulong){count} < 64 ? {a} >> {count} : {a} >> 63 >> 1"), &ends)
        }
        IntOp::Popcount => Integer::new(format!("popcount((ulong){})", left.exactly()?), &up_to(Wide::new(64), false)),
        IntOp::Power if right.low == right.high && (0..=8).contains(&right.low.as_i128()) => {
            (0..right.low.as_u32()).fold(Integer::constant(Wide::ONE), |power, _| in_ring(Ring::Multiply, &power, left))
        }
        IntOp::Power | IntOp::Draw => return Err(UNSUPPORTED),
    })
}

/// Applies the operation to unsigned numbers, since C leaves signed overflow undefined.
fn in_ring(ring: Ring, left: &Integer, right: &Integer) -> Integer {
    let (a, b) = (&left.text, &right.text);
    let text = |operator: &str| format!("(long)((ulong){a} {operator} (ulong){b})");
    let products = |low: Wide, high: Wide| [left.low * low, left.low * high, left.high * low, left.high * high];
    let mask = (Wide::ONE << (256 - left.high.max(right.high).max(!left.low.min(right.low)).leading_zeros())) - 1;
    let bits = [if left.low.min(right.low) < 0 { !mask } else { Wide::ZERO }, mask];
    let masks = [left, right].into_iter().filter(|side| side.low >= 0).map(|side| side.high);
    match (ring, masks.min()) {
        (Ring::Add, _) => Integer::new(text("+"), &[left.low + right.low, left.high + right.high]),
        (Ring::Subtract, _) => Integer::new(text("-"), &[left.low - right.high, left.high - right.low]),
        (Ring::Multiply, _) => Integer::new(text("*"), &products(right.low, right.high)),
        (Ring::ShiftLeft, _) => {
            let most = Wide::ONE << right.high.clamp(Wide::ZERO, Wide::new(100)).as_u32();
            Integer::new(format!("((ulong){b} < 64 ? {} : 0)", text("<<")), &products(Wide::ONE, most))
        }
        (Ring::And, Some(most)) => Integer::new(text("&"), &[Wide::ZERO, most]),
        (Ring::And, None) => Integer::new(text("&"), &bits),
        (Ring::Or, _) => Integer::new(text("|"), &bits),
        (Ring::Xor, _) => Integer::new(text("^"), &bits),
    }
}

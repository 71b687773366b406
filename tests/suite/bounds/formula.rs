//! Random formulas of `x`, `y` and `z`, each as a spec's expression and as C in several orders of evaluation.

use fastrand::Rng;

/// As written; reassociated; and with fused multiply-adds, reciprocals and identities.
const ORDERS: usize = 3;

pub struct Formula {
    pub spec: String,
    pub code: [String; ORDERS],
}

/// The expression, and then each order that differs from it. `A` to `D` are operands, and `K` is a constant.
/// Arguments stay within each function's domain, and values within the range of `f32`.
const FORMS: &[&[&str]] = &[
    &["(A + B)"],
    &["(A - B + C)", "(A + (C - B))", "(C + A - B)"],
    &["(A + (B - C))", "(A + B - C)", "(A - C + B)"],
    &["((A + B) - (C + D))", "(A - C + B - D)", "((A - D) + (B - C))"],
    &["(A * B * C)", "(A * (B * C))", "(C * A * B)"],
    &["(A * B + C)", "(C + B * A)", "fma(A, B, C)"],
    &["(A * B - C * D)", "fma(-C, D, A * B)", "fma(A, B, -(C * D))"],
    &["(A * K + B)", "(B + K * A)", "fma(A, K, B)"],
    &["(A / (fabs(B) + K))", "(A / (K + fabs(B)))", "(A * (1 / (fabs(B) + K)))"],
    &["(A / K)", "(A * (1 / K))"],
    &["sqrt(fabs(A))"],
    &["rsqrt(fabs(A) + K)", "(1 / sqrt(fabs(A) + K))"],
    &["exp(fmin(A, K))", "exp(fmin(K, A))", "exp2(fmin(A, K) * (T)1.4426950408889634)"],
    &["log(fabs(A) + K)", "log(K + fabs(A))", "(log2(fabs(A) + K) * (T)0.6931471805599453)"],
    &["log1p(fabs(A))"],
    &["expm1(fmin(A, K))"],
    &["pow(fabs(A) + K, sin(B))"],
    &["sin(A)"],
    &["cos(A)"],
    &["tan(tanh(A))"],
    &["erf(A)"],
    &["atan2(A, fabs(B) + K)"],
    &["hypot(A, B)", "sqrt(A * A + B * B)"],
    &["cbrt(A)"],
    &["fmax(A, B)", "fmax(B, A)"],
    &["fmod(A, K)"],
    &["floor(A * K)"],
    &["rint(A / K)", "rint(A * (1 / K))"],
    &["(if A * K < B { C } else { D })", "(A * K < B ? C : D)", "(fma(A, K, -B) < 0 ? C : D)"],
    &["(if A >= K && B < C { D } else { K })", "(A >= K && B < C ? D : K)", "(A < K || C <= B ? K : D)"],
    &["((fmin(fabs(A), K) * K) as i32 * 1.0)", "(T)(int)(fmin(fabs(A), K) * K)", "trunc(K * fmin(fabs(A), K))"],
];

impl Formula {
    pub fn grown(rng: &mut Rng, depth: usize) -> Self {
        if depth == 0 {
            let name = rng.choice(["x", "y", "z", "z"]).unwrap();
            return Self { spec: name.into(), code: [name; ORDERS].map(Into::into) };
        }
        let (form, constant) = (*rng.choice(FORMS).unwrap(), rng.choice(["0.1", "0.3", "0.7", "2.5", "3.0"]).unwrap());
        let operands = [0, 1, 1, 1].map(|shallower| {
            let depth = (depth - 1).saturating_sub(shallower * rng.usize(..2));
            Self::grown(rng, depth)
        });
        let filled = |text: &str, constant: &str, operand: &dyn Fn(&Self) -> &String| {
            let part = |letter: char| match letter {
                'A'..='D' => operand(&operands[letter as usize - 'A' as usize]).clone(),
                'K' => constant.into(),
                _ => letter.to_string(),
            };
            text.chars().map(part).collect::<String>()
        };
        let is_c = !form[0].contains("if ") && !form[0].contains(" as ");
        let in_c = &form[usize::from(!is_c)..];
        let code =
            |order: usize| filled(in_c[order % in_c.len()], &format!("(T){constant}"), &|operand| &operand.code[order]);
        Self { spec: filled(form[0], constant, &|operand| &operand.spec), code: std::array::from_fn(code) }
    }
}

/// Fills in a spec's `COUNT`, its `ANSWERS` by the axis `formula`, and the `CASES` of a switch in its kernel.
pub fn fill(spec: &str, formulas: &[Formula]) -> String {
    let (mut answers, mut cases) = (String::new(), String::new());
    for (at, formula) in formulas.iter().enumerate() {
        answers += &format!("if formula == {at} {{ {} }} else ", formula.spec);
        for (order, code) in formula.code.iter().enumerate() {
            cases += &format!("case {}: return {code};\n", at * ORDERS + order);
        }
    }
    spec.replace("COUNT", &formulas.len().to_string()).replace("ANSWERS", &answers).replace("CASES", &cases)
}

//! Expressions that mean nothing, or are past a limit.

use super::{run, spec};

fn expecting(expression: &str) -> String {
    spec(&format!("out = {{ type = 'i64', shape = [6], init = 0, expect = '{expression}' }}"))
}

/// Each spec fails as a fault of its own, with those words and a place in its file.
#[track_caller]
fn all_refused(cases: &[(String, &str)]) {
    let ran = run(cases.iter().map(|(text, _)| text.clone()));
    for (at, (_, words)) in cases.iter().enumerate() {
        let name = format!("s{at}");
        let test = ran.tests().find(|test| test["spec"] == *name).unwrap_or_else(|| panic!("{}", ran.text()));
        let message = test["message"].as_str().unwrap_or_default();
        let is_placed = message.contains(&format!("{name}.toml:"));
        assert!(test["cause"] == "spec" && message.contains(words) && is_placed, "expected {words:?}: {message}");
    }
}

#[test]
fn a_mistake_is_named_and_placed() {
    let cases = [
        ("|i| x[i + 1]", "index 6 is out of range for a length of 6"),
        ("|i| if i > 0 { x[i - 2] } else { 0 }", "index -1 is out of range"),
        ("|i| if i > 0 { sum(x[0..8]) } else { 0 }", "index 6 is out of range"),
        ("|i| if i > 0 { sort(x[i..i + 2])[0] } else { 0 }", "index 6 is out of range"),
        ("x[1..8]", "the slice 1..8 is out of range"),
        ("x / (x - 1)", "division by zero"),
        ("x << x", "cannot shift by -1"),
        ("(x << 200) * (x << 200) > 0", "256 bits"),
        ("x + f", "the shapes [6] and [4] disagree"),
        ("m", "has the shape [2, 3]"),
        ("x[0.5]", "expected a whole number"),
        ("x[0][0]", "too many indices"),
        ("|i| min(x[..i])", "the range is empty"),
        ("|i| sum(x[..i] * x[..2 * i])", "disagree"),
        ("|i, j| 0", "one index for each dimension"),
        ("if x { 1 } else { 0 }", "expected a condition"),
        ("0 < x < 3", "comparisons do not chain"),
        ("x ** 2", "pow(a, b)"),
        ("sqr(x)", "did you mean `sqrt`"),
        ("if n > 8 { erly } else { 0 }", "did you mean `early`"),
        ("sum(m, axis = 2)", "no axis 2"),
        ("sum(m, axis = [1, -1])", "axis 1 is listed twice"),
        ("argmax(x[..0])", "the range is empty"),
        ("to_bits(f[0] * 3)", "no type of its own"),
        ("cumprod(x << 100)", "256 bits"),
        ("matmul(m, m)", "cannot be multiplied"),
        ("reshape(x, [4, -1])", "cannot be reshaped"),
        ("w[0].e", "no field `e`"),
        ("z[0]", "found a complex one"),
        ("ntt(x, 7, 0)", "not a root of unity"),
    ];
    all_refused(&cases.map(|(expression, words)| (expecting(expression), words)));
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let with_lets = |count: usize, define: &dyn Fn(usize) -> String, expression: &str| {
        let lets: String = (1..=count).map(|at| format!("v{at} = '{}'\n", define(at - 1))).collect();
        expecting(expression).replace("[let]\n", &format!("[let]\nv0 = '|a| a'\n{lets}"))
    };
    // Each bracket starts a chain of its own, so this is far deeper than its brackets.
    let tower = |inner: String| (0..100).fold(inner, |inner, _| format!("({inner}{})", "+a".repeat(120)));
    all_refused(&[
        (expecting(&format!("{}x{}", "(".repeat(9999), ")".repeat(9999))), "256 levels"),
        (expecting(&format!("{}x", "-".repeat(9999))), "256 levels"),
        (with_lets(600, &|last| format!("|a| v{last}(a)"), "v600(x)"), "limit of 512"),
        (with_lets(60, &|last| format!("|a| {}", tower(format!("v{last}(a)"))), "v60(x)"), "4096 levels"),
        (with_lets(60, &|last| format!("|a| v{last}(v{last}(a))"), "v60(x)"), "8000000 steps"),
        (expecting(&format!("{}1{}", "[".repeat(17), "]".repeat(17))), "16 dimensions"),
        (expecting("sum(0..1 << 40)"), "terms"),
        (expecting("sort(0..1 << 40)[0]"), "elements"),
    ]);
}

#[test]
fn nesting_below_the_limits_takes_no_exponential_time() {
    let indices = (0..60).fold("0".to_owned(), |inner, _| format!("[0.0][{inner}]"));
    let doubled = (0..40).fold("f[0] * 0".to_owned(), |inner, _| format!("twice({inner})"));
    run([expecting(&indices), expecting(&doubled)]).exits(0);
}

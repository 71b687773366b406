//! The portable language's built-in functions mean the same on every backend.

use crate::support::*;

/// A spec in which each pair of an expression and its code gives one column of `y`, from `a[i]` and `b[i]`.
fn columns(types: &str, init: &str, pairs: &[(&str, &str)]) -> String {
    let expected: Vec<_> = pairs.iter().map(|(expression, _)| *expression).collect();
    let code: String = pairs.iter().map(|(_, code)| format!("*y++ = {code};\n")).collect();
    let (count, expected) = (pairs.len(), expected.join(", "));
    format!(
        r#"matrix.T = {types}
        let.bits = "8 * size_of(T)"
        let.row = "|a, b| [{expected}]"
        arrays.x = {{ type = "T", shape = [2, 200], init = "{init}" }}
        arrays.y = {{ type = "T", shape = [200, {count}], expect = "|i, j| row(x[0][i], x[1][i])[j]" }}
        launch = [{{ call = "run(x, y)", global = [200] }}]
        [kernel]
        defines = ["T"]
        source = '''KERNEL void run(GLOBAL_MEM const T *restrict x, GLOBAL_MEM T *y) {{
            T a = x[get_global_id(0)], b = x[200 + get_global_id(0)];
            y += {count} * get_global_id(0);
            {code}
        }}'''"#
    )
}

#[test]
fn built_in_functions_agree_with_their_definitions() {
    let one = "sqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh erf \
        erfc tgamma lgamma floor ceil trunc round rint fabs rsqrt";
    let two = "pow atan2 hypot fmod copysign fdim fmin fmax min max";
    let calls = one
        .split_whitespace()
        .map(|name| format!("{name}(a)"))
        .chain(two.split(' ').map(|name| format!("{name}(a, b)")));
    let calls: Vec<_> = calls.collect();
    let mut floats: Vec<_> = calls.iter().map(|call| (call.as_str(), call.as_str())).collect();
    floats.extend([("sin(pi * a)", "sinpi(a)"), ("cos(pi * a)", "cospi(a)"), ("a * b + a", "fma(a, b, a)")]);
    let integers = [
        ("abs(a)", "abs(a)"),
        ("(a * b) >> bits", "mul_hi(a, b)"),
        ("popcount(a & ((1 << bits) - 1))", "popcount(a)"),
        ("count(0..bits, |k| (a & ((1 << bits) - 1)) >> k == 0)", "clz(a)"),
        ("a << 5 | (a >> (bits - 5)) & 31", "rotate(a, (T)5)"),
        ("clamp(a, 3, 90)", "clamp(a, (T)3, (T)90)"),
        ("max(min(a, b), 7)", "max(min(a, b), (T)7)"),
    ];
    let project = Project::new();
    project.spec("floats", columns(r#"["f32", "f64"]"#, "uniform(0.05, 0.95)", &floats));
    project.spec("integers", columns(r#"["i32", "u32", "i64", "u64"]"#, "edges()", &integers));
    backends().into_iter().for_each(|backend| _ = project.run(backend).exits(0).says("6 passed"));
    if available("a CUDA toolkit in CUDA_HOME", std::env::var_os("CUDA_HOME").is_some()) {
        project.devmatrix(&["check", "--cuda-arch", "sm_90"]).exits(0);
    }
}

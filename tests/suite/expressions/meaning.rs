//! Each operator and function, on values that can be checked by eye or against a handbook.

use super::{agreement, all_pass, run, spec};
use crate::support::{HOST, Project};
use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_3, FRAC_PI_4, FRAC_PI_6, LN_2, PI, SQRT_2};
use std::fmt::Debug;

/// An expression, its shape, and its values in row-major order.
type Case<'a, T> = (&'a str, &'a [usize], &'a [T]);

#[track_caller]
fn agree<T: Debug>(element: &str, cases: &[Case<T>]) {
    let case = |(expression, shape, values): &Case<T>| {
        (expression.to_string(), agreement(expression, element, shape, &format!("{values:?}").to_lowercase()))
    };
    all_pass(cases.iter().map(case).collect());
}

#[track_caller]
fn singles<T: Debug>(element: &str, cases: &[(&str, T)]) {
    let cases = cases.iter().map(|(expression, value)| (*expression, &[1][..], std::slice::from_ref(value)));
    agree(element, &cases.collect::<Vec<_>>());
}

#[test]
fn integer_operators_have_rusts_meaning_and_precedence() {
    singles::<i64>(
        "i64",
        &[
            ("2 + 3 * 4 - 6 / 4", 13),
            ("10 - 3 - 2", 5),
            ("x[4] / 2", -2),
            ("x[4] % 3", -2),
            ("x[5] % -4", 1),
            ("1 << 2 + 1", 8),
            ("x[4] >> 1", -3),
            ("6 & 3 | 8 ^ 9", 3),
            ("!x[0]", -4),
            ("-x[1] as u8", 1),
            ("x[1] as u8", 255),
            ("200 as i8", -56),
            ("(x[0] * 2654435761) as u32 >> 7", 28_658_906),
            ("0xff + 0o17 + 0b11 + 1_000 + 2u8", 1275),
            ("x[0] & 1 == 1", 1),
            ("x[0] < 3 || x[0] <= 3 && !(x[1] > 0) && x[2] >= 4 && x[3] != 2", 1),
            ("true ^ (x[0] == 3)", 0),
            ("T == f32 && T != f64", 1),
            ("late + twice(2) // a comment", 8),
            ("size_of(T) + size_of(c128) + size_of(q4)", 24),
            ("popcount(x[1] as u16)", 16),
            ("100 * div_ceil(7, 2) + 10 * div_ceil(8, 2) + div_ceil(-7, 2)", 437),
            ("abs(x[4]) + min(x[0], 2) + max(x[1], -3) + clamp(x[5], 0, 7)", 13),
            ("x[4].abs()", 5),
            ("pow(x[0], 4)", 81),
            ("device.has(\"host\") && !device.has(\"cuda\")", 1),
            ("min(min(device.max_group_size, device.warp_size), min(device.compute_units, 1))", 1),
        ],
    );
}

#[test]
fn casts_from_floats_truncate_and_saturate() {
    agree::<i64>(
        "i64",
        &[
            ("f as i32", &[4], &[0, -1, 2, 4]),
            ("(f * 100) as u8", &[4], &[50, 0, 250, 255]),
            ("[nan, inf, -inf] as i16", &[3], &[0, 32767, -32768]),
            ("x[log2(4)] + sum(0..sqrt(9))", &[1], &[7]),
            ("x[floor(abs(f))]", &[4], &[3, -1, 4, -5]),
            ("isnan([nan, 1.0, inf]) + 2 * isinf([nan, 1.0, -inf])", &[3], &[1, 0, 2]),
        ],
    );
}

#[test]
fn integers_are_exact_far_past_64_bits() {
    let modulus = u128::from(u64::MAX - (1 << 32) + 2);
    singles::<u64>(
        "u64",
        &[
            ("(x[0] << 200) >> 199", 6),
            ("(x[1] as u64) * (x[1] as u64) >> 64", u64::MAX - 1),
            ("(x[1] as u64) * (x[4] as u64)", 5),
            ("(x[1] as u64) / 2 + ((x[1] as u64) > 0)", 1 << 63),
            ("sum(0..3000, |i| x[1] as u64) >> 64", 2999),
            ("product(1..=30) / product(1..=28)", 870),
            ("mulmod(x[1] as u64, x[1] as u64, 0xffffffff00000001)", (u128::from(u64::MAX).pow(2) % modulus) as u64),
            ("mulmod(x[1], 2, 7)", 5),
            ("powmod(x[0], 0xffffffff00000000, 0xffffffff00000001)", 1),
            ("powmod(2, 10, 1000)", 24),
            ("1e19 as u64", 10_000_000_000_000_000_000),
        ],
    );
}

#[test]
fn maths_functions_have_cs_values() {
    singles(
        "f64",
        &[
            ("7 / 2 + 7 / 2.0", 6.5),
            ("-7.5 % 2", -1.5),
            ("0.1 as f32", f64::from(0.1f32)),
            ("2049 as f16 + 257 as bf16", 2304.0),
            ("sqrt(2)", SQRT_2),
            ("rsqrt(4) + cbrt(-27)", -2.5),
            ("exp(1)", E),
            ("exp2(3) + exp10(2)", 108.0),
            ("1e20 * (expm1(1e-20) + log1p(1e-20))", 2.0),
            ("log(2)", LN_2),
            ("log2(8) + log10(100)", 5.0),
            ("sin(pi / 6) + 2 * cos(pi / 3) + 4 * tan(pi / 4)", 5.5),
            ("asin(0.5)", FRAC_PI_6),
            ("acos(0.5)", FRAC_PI_3),
            ("atan(1)", FRAC_PI_4),
            ("atan2(1, 0)", FRAC_PI_2),
            ("sinh(log(2)) + 10 * cosh(log(2)) + 100 * tanh(log(2))", 73.25),
            ("asinh(0.75) + acosh(1.25) + atanh(0.6)", 3.0 * LN_2),
            ("erf(1)", 0.842_700_792_949_714_9),
            ("erfc(1)", 0.157_299_207_050_285_13),
            ("tgamma(0.5)", PI.sqrt()),
            ("lgamma(3)", LN_2),
            ("pow(2, 0.5)", SQRT_2),
            ("hypot(3, 4) + fabs(-1)", 6.0),
            ("fmod(8, 3) + 10 * remainder(8, 3)", -8.0),
            ("copysign(2, -0.0) + fdim(5, 1) + fdim(1, 5)", 2.0),
            ("fma(2.0, 3, 4)", 10.0),
            ("fmin(nan, 1) + fmax(2, nan) + min(nan, 4.0)", 7.0),
            ("1e6 + (1e-20 + (1.0 - f[0] * 2) == 1e-20)", 1_000_001.0),
            ("sqrt(-1)", f64::NAN),
            ("1 / 0.0", f64::INFINITY),
        ],
    );
    agree(
        "f64",
        &[
            ("floor(f)", &[4], &[0.0, -2.0, 2.0, 4.0]),
            ("ceil(f)", &[4], &[1.0, -1.0, 3.0, 4.0]),
            ("trunc(f)", &[4], &[0.0, -1.0, 2.0, 4.0]),
            ("round(f)", &[4], &[1.0, -2.0, 3.0, 4.0]),
            ("rint(f)", &[4], &[0.0, -2.0, 2.0, 4.0]),
        ],
    );
}

#[test]
fn arrays_broadcast_and_slice_as_in_numpy() {
    agree::<i64>(
        "i64",
        &[
            ("m + [10, 20, 30]", &[2, 3], &[13, 19, 34, 11, 15, 39]),
            ("m * [[1], [-1]]", &[2, 3], &[3, -1, 4, -1, 5, -9]),
            ("[[1], [2]] * (1..=3)", &[2, 3], &[1, 2, 3, 2, 4, 6]),
            ("if m > 0 { m } else { [7, 8, 9] }", &[2, 3], &[3, 8, 4, 1, 8, 9]),
            ("x[..2] + x[4..] + x[1..=2]", &[2], &[-3, 12]),
            ("m[1] + m[0, ..]", &[3], &[4, -6, 13]),
            ("m[.., 1]", &[2], &[-1, -5]),
            ("m[.., 1..][1]", &[2], &[-5, 9]),
            ("x[[[5, 0], [2, 2]]]", &[2, 2], &[9, 3, 4, 4]),
            ("m[[1, 0]]", &[2, 3], &[1, -5, 9, 3, -1, 4]),
            ("|i, j| m[j][i] - m[j, 0]", &[3, 2], &[0, 0, -4, -6, 1, 8]),
            ("[len(m), len(m, -1), len(x[2..2])]", &[3], &[2, 3, 0]),
            ("[x[..2], [early, late]]", &[2, 2], &[3, -1, 3, 4]),
            ("twice(m)[1][2]", &[1], &[18]),
        ],
    );
}

#[test]
fn folds_take_whole_arrays_axes_and_ranges() {
    agree::<i64>(
        "i64",
        &[
            ("[sum(m), product(m), min(m), max(m), count(m > 0), count(m - 1)]", &[6], &[11, 540, -5, 9, 4, 5]),
            ("sum(m, axis = 0)", &[3], &[4, -6, 13]),
            ("m - max(m, axis = -1, keepdims = true)", &[2, 3], &[-1, -5, 0, -8, -14, 0]),
            ("min(m, axis = 1)", &[2], &[-1, -5]),
            ("sum(m, |row| row * row)", &[3], &[10, 26, 97]),
            ("[sum(3..3, |i| x[9]), product(5..2), count(x[1..1])]", &[3], &[0, 1, 0]),
            ("|i| sum(0..i, |p| x[p])", &[7], &[0, 3, 2, 6, 7, 2, 11]),
            ("|i| max(x[..=i])", &[6], &[3, 3, 4, 4, 4, 9]),
            ("|i| product(x[i..])", &[6], &[540, 180, -180, -45, -45, 9]),
            ("|i| sum(0..i, |j| sum(j..i, |k| 1))", &[10], &[0, 1, 3, 6, 10, 15, 21, 28, 36, 45]),
            ("|i| count(x, |v| v < x[i])", &[6], &[3, 1, 4, 2, 0, 5]),
            ("|i| sum(0..2, |i| i) + i", &[2], &[1, 2]),
            ("sum(x[0..count(x > 0)])", &[1], &[7]),
        ],
    );
    agree(
        "f64",
        &[
            ("[sum(f), product(f), min(f), max(f), sum(f[0..0])]", &[5], &[5.5, -7.5, -1.5, 4.0, 0.0]),
            ("|i| sum(f[..i % 5])", &[10], &[0.0, 0.5, -1.0, 1.5, 5.5, 0.0, 0.5, -1.0, 1.5, 5.5]),
            ("|i| f[i] - sum(0..i, |p| f[p] * 0.5)", &[4], &[0.5, -1.75, 3.0, 3.25]),
        ],
    );
}

#[test]
fn folds_give_means_truths_and_positions_along_several_axes() {
    agree::<i64>(
        "i64",
        &[
            ("[all(m), all(m > 0), any(m > 8), any(m > 9), all(x[0..0]), any(x[0..0])]", &[6], &[1, 0, 1, 0, 1, 0]),
            ("all(m > -5, axis = 1)", &[2], &[1, 0]),
            ("[argmax(m), argmin(m), argmax(f), argmin(0..6, |i| abs(x[i] - 4))]", &[4], &[5, 4, 3, 2]),
            ("argmax(m, axis = 0)", &[3], &[0, 0, 1]),
            ("[argmax([1, nan, 3]), argmin([1, nan, -3])]", &[2], &[1, 1]),
            ("sum(reshape(0..12, [2, 3, 2]), axis = [0, 2])", &[3], &[14, 22, 30]),
            ("m - max([m, -m], axis = [-1, 0], keepdims = true)[0]", &[2, 3], &[-1, -5, 0, -8, -14, 0]),
            ("argsort(x)", &[6], &[4, 1, 3, 0, 2, 5]),
            ("argsort(m, axis = 0)", &[2, 3], &[1, 1, 0, 0, 0, 1]),
            ("cumprod(m)", &[2, 3], &[3, -3, -12, 1, -5, -45]),
        ],
    );
    agree(
        "f64",
        &[
            ("mean(m, axis = 0)", &[3], &[2.0, -3.0, 6.5]),
            ("[mean(f), mean(z).im, mean(1..=4, |i| i * i)]", &[3], &[1.375, -1.0, 7.5]),
            ("cumprod(f)", &[4], &[0.5, -0.75, -1.875, -7.5]),
            ("[max([1, nan]), min([nan, 1]), fmax([1, nan]), fmin([nan, 2])]", &[4], &[f64::NAN, f64::NAN, 1.0, 2.0]),
        ],
    );
}

#[test]
fn numbers_convert_to_and_from_their_bits() {
    singles::<i64>(
        "i64",
        &[
            ("to_bits(f[1])", 0xbfc0_0000),
            ("to_bits(w[0].d)", 0x3800),
            ("to_bits(f[2] as bf16)", 0x4020),
            ("to_bits(1.0 as f64)", 0x3ff0 << 48),
            ("to_bits(x[1])", 0xffff_ffff),
            ("from_bits(i8, 255)", -1),
            ("4 * from_bits(f16, 0x3d00 + 0 * x[0])", 5),
            ("from_bits(f32, to_bits(f[2]) + (1 << 23))", 5),
        ],
    );
}

#[test]
fn a_list_is_an_axis_a_shape_and_a_macro() {
    let project = Project::new();
    project.spec(
        "ranks",
        r#"[matrix]
        dims = [[], [3], [2, 5]]
        [arrays]
        y = { type = "i32", shape = [2, "dims"], expect = "sum(dims)" }
        [kernel]
        defines = ["dims"]
        source = """KERNEL void fill(GLOBAL_MEM int *y) {
            int lengths[3] = {0, dims};
            y[get_global_id(0)] = lengths[1] + lengths[2];
        }"""
        [[launch]]
        call = "fill(y)"
        global = ["2 * product(dims)"]"#,
    );
    let ran = project.run(HOST).exits(0).says("dims=[2,5]");
    assert_eq!(ran.tests().filter(|test| test["case"]["dims"].is_array()).count(), 3);
    project.run(&[HOST, &["--axis", "dims=[2, 5],[3]"]].concat()).exits(0).says("running 2 tests");
}

#[test]
fn array_functions_work_along_an_axis() {
    agree::<i64>(
        "i64",
        &[
            ("map(1..4, |e| 1 << e)", &[3], &[2, 4, 8]),
            ("map(m, |row| sort(row))", &[2, 3], &[-1, 3, 4, -5, 1, 9]),
            ("matmul(m, transpose(m))", &[2, 2], &[26, 44, 44, 107]),
            ("matmul(m, [1, 10, 100])", &[2], &[393, 851]),
            ("matmul([1, 10], m)", &[3], &[13, -51, 94]),
            ("matmul(x, x)", &[1], &[133]),
            ("matmul([m, -m], [[1], [1], [1]])", &[2, 2, 1], &[6, 5, -6, -5]),
            ("transpose([m], [1, 0, 2])", &[2, 1, 3], &[3, -1, 4, 1, -5, 9]),
            ("reshape(transpose(m), [-1])", &[6], &[3, 1, -1, -5, 4, 9]),
            ("reshape(m, [3, 2])[2]", &[2], &[-5, 9]),
            ("roll(x, 2)", &[6], &[-5, 9, 3, -1, 4, 1]),
            ("roll(m, -4)", &[2, 3], &[-1, 4, 3, -5, 9, 1]),
            ("roll(m, 1, axis = 0)", &[2, 3], &[1, -5, 9, 3, -1, 4]),
            ("sort(m, axis = 0)", &[2, 3], &[1, -5, 4, 3, -1, 9]),
            ("cumsum(m)", &[2, 3], &[3, 2, 6, 1, -4, 5]),
            ("cumsum(x > 0)", &[6], &[1, 1, 2, 3, 3, 4]),
            ("|i| sort(x[i..i + 3])[1]", &[4], &[3, 1, 1, 1]),
            ("ntt([1, 2, 3, 4], 17, 4)", &[4], &[10, 7, 15, 6]),
            ("ntt([1, 2, 3], 7, 2)", &[3], &[6, 3, 1]),
            ("ntt(ntt([1, 2, 3, 4]))", &[4], &[4, 16, 12, 8]),
        ],
    );
    agree("f64", &[("sort([2.0, nan, -inf, 1.0])", &[4], &[f64::NEG_INFINITY, 1.0, 2.0, f64::NAN])]);
}

#[test]
fn a_branch_that_is_not_taken_raises_no_error() {
    agree::<i64>(
        "i64",
        &[
            ("|i| if i == 0 { 0 } else { x[i] - x[i - 1] }", &[6], &[0, -4, 5, -3, -6, 14]),
            ("|i| if i == 1 { 0 } else { 6 / (i - 1) }", &[3], &[-6, 0, 6]),
            ("|i| i < n && x[i] > 0", &[8], &[1, 0, 1, 1, 0, 1, 0, 0]),
            ("|i| i >= n || x[i] < 0", &[8], &[0, 1, 0, 0, 1, 0, 1, 1]),
            ("|i| if i > 0 { max(x[..i]) } else { 0 }", &[3], &[0, 3, 3]),
            ("if n > 8 { x[8] } else { 1 }", &[1], &[1]),
            ("|i| if i >= 8 { sum(x[0..8]) } else { i }", &[2], &[0, 1]),
            ("|i| i >= 8 && sum(x[0..8]) > 0", &[2], &[0, 0]),
            ("|i| if i > 0 && i < 5 { sort(x[i - 1..=i + 1])[1] } else { x[i] }", &[6], &[3, 3, 1, 1, 1, 9]),
            ("|i| if i > 4 { 0 } else { cumsum(x[i..i + 2])[1] }", &[6], &[2, 3, 5, -4, 4, 0]),
        ],
    );
}

#[test]
fn complex_numbers_and_structs() {
    agree(
        "f64",
        &[
            ("[re(z[0] * z[1]), im(z[0] * z[1])]", &[2], &[11.0, 2.0]),
            ("[(z[0] / z[1]).re, (z[0] / z[1]).im]", &[2], &[-0.2, 0.4]),
            ("im(conj(z) * 2 - z / 2 + 1)", &[2], &[-5.0, 10.0]),
            ("abs(-z[1]) + (z[0] == complex(1, 2)) + 10 * (z[0] != 1)", &[1], &[16.0]),
            ("[re(sum(z)), im(sum(z))]", &[2], &[4.0, -2.0]),
            ("im(exp(complex(log(2), pi / 2)))", &[1], &[2.0]),
            ("[re(fft([1, 2, 3, 4])), im(fft([1, 2, 3, 4]))]", &[2, 4], &[10., -2., -2., -2., 0., 2., 0., -2.]),
            ("im(ifft([0, 4, 0, 0]))", &[4], &[0.0, 1.0, 0.0, -1.0]),
            ("re(fft(m, axis = 0))", &[2, 3], &[4.0, -6.0, 13.0, 2.0, 4.0, -5.0]),
            ("re(ifft(fft(m)))", &[2, 3], &[3.0, -1.0, 4.0, 1.0, -5.0, 9.0]),
            ("|i, j| w[i].d * w[i].qs[j]", &[2, 2], &[0.0, 0.5, 20.0, 22.0]),
            ("w.d + sum(w.qs, axis = -1)", &[2], &[1.5, 23.0]),
        ],
    );
}

#[test]
fn random_data_has_the_stated_distribution() {
    let has = |element: &str, init: &str, property: &str| {
        let arrays = format!(
            "r = {{ type = '{element}', shape = [100, 200], init = '{init}' }}\n\
             other = {{ type = '{element}', shape = [100, 200], init = '{init}' }}\n\
             holds = {{ type = 'u8', shape = [1], init = '{property}', expect = 1 }}"
        );
        (format!("{init}: {property}"), spec(&arrays))
    };
    all_pass(vec![
        has("f16", "uniform(1, 3)", "min(r) >= 1 && max(r) < 3 && abs(sum(r) / 2e4 - 2) < 0.03"),
        has("f64", "normal(5, 2)", "abs(sum(r) / 2e4 - 5) < 0.1 && abs(sum((r - 5) * (r - 5)) / 2e4 - 4) < 0.3"),
        has("i8", "integers(-2, 3)", "min(r) == -2 && max(r) == 2 && abs(count(r == 0) - 4000) < 400"),
        has("u64", "integers(0, 1 << 64)", "abs(count(r >> 63) - 10000) < 500"),
        has("f64", "|i, j| uniform(0, 1)", "count(r == other) + count(r[0] == r[1]) + count(r == roll(r, 1)) == 0"),
        has("c64", "uniform(0, 1)", "count(re(r) == im(r)) < 3"),
        has("f32", "edges()", "max(isnan(r)) && fmin(r) == -inf && max(r > 0 && r < 1e-44) && max(r == 0)"),
        has("i32", "permutation(200)", "all(sort(r) == (0..200)) && count(r == r[0]) < 400"),
        has("i16", "edges()", "min(r) == -32768 && max(r) == 32767 && max(r == -1)"),
    ]);
}

#[test]
fn a_wrong_value_fails_these_tests() {
    let ran = run([agreement("x[0] + 1", "i64", &[1], "[5]"), agreement("sqrt(2)", "f64", &[1], "[1.41421356237]")]);
    assert_eq!([ran.verdict("s0"), ran.verdict("s1")], ["mismatch"; 2]);
}

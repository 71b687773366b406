//! `bool`, and the types of 8 and 4 bits.

use super::refuses;
use crate::cuda::backends_with_gpu;
use crate::existing::{changed, judge};
use crate::support::{Project, evaluators, shipped};

/// Every byte is loaded. Every value, each tie between two, and their neighbours in `f32` are stored.
const CONVERSIONS: &str = r#"[let]
T = "TYPE"
[arrays]
bytes = { type = "u8", shape = [256], init = "|i| i" }
loaded = { type = "f32", shape = [256], expect = "from_bits(T, bytes)" }
x = { type = "f32", shape = [8192, 3], init = "|i, side| from_bits(f32, (i << 19) + side - 1)" }
stored = { type = "T", shape = [8192, 3], expect = "x" }
[kernel]
source = '''
KERNEL void run(GLOBAL_MEM const uchar *bytes, GLOBAL_MEM float *loaded, GLOBAL_MEM const float *x, GLOBAL_MEM uchar *stored) {
    uint i = get_global_id(0);
    if (i < 256) loaded[i] = vload_TYPE(i, bytes);
    vstore_TYPE(x[i], i, stored);
}
'''
[[launch]]
call = "run(bytes, loaded, x, stored)"
global = [24576]
"#;

const QUANTISE: &str = r#"[arrays]
x = { type = "bf16", shape = [4096], init = "normal(0, 400)" }
y = { type = "f8e4m3", shape = [4096], expect = "x / 3" }
[kernel]
source = '''
FUNCTION float narrowed(float value) { return as_float((uint)dm_to_bfloat16(value) << 16); }
KERNEL void run(GLOBAL_MEM const bfloat16 *x, GLOBAL_MEM uchar *y) {
    uint i = get_global_id(0);
    float value = vload_bfloat16(i, x) / 3;
    vstore_f8e4m3(value, i, y);
}
'''
[[launch]]
call = "run(x, y)"
global = [4096]
"#;

const PRODUCT: &str = r#"[arrays]
a = { type = "f8e4m3", shape = [32, 512], init = "normal(0, 100)" }
b = { type = "f8e5m2", shape = [512, 32], init = "normal(0, 100)" }
scale = { type = "f8e8m0", shape = [32, 1], init = "exp2(integers(-9, -5))" }
c = { type = "f32", shape = [32, 32], expect = "matmul(a * scale, b)" }
[kernel]
source = '''
KERNEL void run(GLOBAL_MEM const uchar *a, GLOBAL_MEM const uchar *b, GLOBAL_MEM const uchar *scale, GLOBAL_MEM float *c) {
    uint i = get_global_id(0), j = get_global_id(1);
    float total = 0;
    for (uint p = 0; p < 512; p++) total += vload_f8e4m3(i * 512 + p, a) * vload_f8e5m2(p * 32 + j, b);
    c[i * 32 + j] = total * vload_f8e8m0(i, scale);
}
'''
[[launch]]
call = "run(a, b, scale, c)"
global = [32, 32]
"#;

const NIBBLES: &str = r#"[arrays]
x = { type = "f4e2m1", shape = [101], init = "normal(0, 3)" }
y = { type = "f4e2m1", shape = [101], expect = "-x" }
[kernel]
source = '''
KERNEL void run(GLOBAL_MEM const uchar *x, GLOBAL_MEM uchar *y) {
    uint i = get_global_id(0), mask = i == 50 ? 0x0f : 0xff;
    y[i] = (y[i] & ~mask) | ((x[i] ^ 0x88) & mask);
}
'''
[[launch]]
call = "run(x, y)"
global = [51]
"#;

fn everywhere() -> Vec<&'static [&'static str]> {
    let mut all = [backends_with_gpu(), evaluators()].concat();
    all.sort_unstable();
    all.dedup();
    all
}

#[test]
fn the_portable_language_converts_8_bit_floats_as_expressions_do() {
    let specs = ["f8e4m3", "f8e5m2", "f8e8m0"].map(|name| (name, CONVERSIONS.replace("TYPE", name), "passed", ""));
    judge(&Project::new(), &everywhere(), &specs);
}

#[test]
fn a_quantiser_may_round_to_its_inputs_type_but_not_be_a_step_off() {
    let then = |statement: &str| changed(QUANTISE, "i, y);\n", &format!("i, y);\n    {statement};\n"));
    let specs = [
        ("right", QUANTISE.to_owned(), "passed", ""),
        ("narrowed", changed(QUANTISE, "f8e4m3(value", "f8e4m3(narrowed(value)"), "passed", ""),
        ("scale", changed(QUANTISE, "x) / 3", "x) / 3.1f"), "mismatch", ""),
        ("one-step", then("if (i % 512 == 7) y[i] -= 1"), "mismatch", ""),
        ("overflows", then("if (value > 464) y[i] = 0x7f"), "mismatch", "NaN"),
        ("skips-one", changed(QUANTISE, "    vstore", "    if (i != 9) vstore"), "unwritten", "y[9]"),
    ];
    judge(&Project::new(), &everywhere(), &specs);
}

#[test]
fn a_scaled_product_of_8_bit_floats_is_not_allowed_their_rounding_again() {
    let specs = [
        ("right", PRODUCT.to_owned(), "passed", ""),
        ("drops-a-term", changed(PRODUCT, "p = 0", "p = 1"), "mismatch", ""),
    ];
    judge(&Project::new(), &everywhere(), &specs);
}

#[test]
fn packed_numbers_have_the_first_in_the_low_half() {
    let packs = std::fs::read_to_string(shipped("specs/quant/int4-pack.toml")).unwrap();
    let swapped = changed(&packs, "[2 * pair]) | nibble(x[2 * pair + 1])", "[2 * pair + 1]) | nibble(x[2 * pair])");
    let specs = [
        ("right", NIBBLES.to_owned(), "passed", ""),
        ("spare-half", changed(NIBBLES, "y[i] & ~mask", "~y[i] & ~mask"), "passed", ""),
        ("skips-one", changed(NIBBLES, "i == 50 ?", "i == 50 || i == 3 ?"), "unwritten", "y[7]"),
        ("swapped", changed(&swapped, "[2, 1000]", "[1000]"), "mismatch", ""),
    ];
    judge(&Project::new(), &backends_with_gpu(), &specs);
}

#[test]
fn a_wrong_use_of_a_type_is_refused_and_an_unknown_one_gets_types_suggested() {
    let typed = |name: &str| changed(QUANTISE, "\"f8e4m3\"", &format!("\"{name}\""));
    refuses(
        &[],
        &[
            (typed("float8_e4m3fn"), "that type is written `f8e4m3`"),
            (typed("int32"), "that type is written `i32`"),
            (typed("xx"), "`xx` is not a type; the types are i8"),
            (changed(QUANTISE, "\"x / 3\"", "\"x as float16\""), "that type is written `f16`"),
            (changed(QUANTISE, "\"x / 3\"", "\"x\", tolerance = { precision = \"f8e4m3\" }"), "16 bits or more"),
            (changed(NIBBLES, "run(x, y)", "run(x[1..], y)"), "this slice of `x` starts in the middle of a byte"),
            (changed(NIBBLES, "init =", "offset = 3, init ="), "starts on a whole byte"),
            (format!("[structs]\nq = \"qs: [u4; 32]\"\n{NIBBLES}"), "declare its bytes"),
        ],
    );
}

#[test]
fn a_scale_may_round_up_as_cudas_does() {
    let with = |bits: &str| {
        format!(
            r#"[arrays]
            x = {{ type = "f32", shape = [2000], init = "|i| if i < 6 {{ [0, 3e38, 1e-40, inf, nan, -3][i] }} else {{ exp2(i / 8.0 - 125) }}" }}
            y = {{ type = "f8e8m0", shape = [2000], expect = "ceil_pow2(x)" }}
            [kernel]
            source = """KERNEL void run(GLOBAL_MEM float *x, GLOBAL_MEM uchar *y) {{
                uint i = get_global_id(0), size = as_uint(x[i]) & 0x7fffffff;
                y[i] = size > 0x7f800000 ? 255 : size <= 0x400000 ? 0 : min(254u, {bits});
            }}"""
            [[launch]]
            call = "run(x, y)"
            global = [2000]"#
        )
    };
    let specs = [
        ("up", with("(size + 0x7fffff) >> 23"), "passed", ""),
        ("always-up", with("(size >> 23) + 1"), "mismatch", ""),
        ("nearest", with("(size + 0x400000) >> 23"), "mismatch", ""),
    ];
    judge(&Project::new(), &evaluators(), &specs);
}

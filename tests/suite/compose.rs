//! Plans and fused transformations.

use crate::support::{HOST, Project, backends, shipped};

/// `y = 2 * x` over `[rows, cols]` of `T`, whose kernel runs `body` with `i` as its index.
fn twice(body: &str) -> String {
    format!(
        r#"[matrix]
T = ["f32"]
"rows,cols" = [[5, 7], [1, 3]]

[arrays]
x = {{ type = "T", shape = ["rows", "cols"], init = "uniform(-1, 1)" }}
y = {{ type = "T", shape = ["rows", "cols"], expect = "2 * x" }}

[kernel]
defines = ["T"]
source = '''
KERNEL void twice(GLOBAL_MEM const T *x, GLOBAL_MEM T *y) {{
    uint i = get_global_id(0);
    {body}
}}
'''

[[launch]]
call = "twice(x, y)"
global = ["rows * cols"]
"#
    )
}

/// `y += w * x` in two launches, with a constant and a scratch array of its own.
const WEIGH: &str = r#"[matrix]
n = [4, 9]

[let]
STEP = 1

[arrays]
x = { type = "i32", shape = ["n"], init = "integers(-9, 9)" }
y = { type = "i32", shape = ["n"], init = "integers(-9, 9)", expect = "y + STEP * w * x" }
w = { type = "i32", shape = ["n"], init = "|i| i + STEP" }
held = { type = "i32", shape = ["n"], scratch = true }

[kernel]
defines = ["STEP"]
source = '''
KERNEL void weigh(GLOBAL_MEM const int *x, GLOBAL_MEM const int *w, GLOBAL_MEM int *held) {
    uint i = get_global_id(0);
    held[i] = STEP * w[i] * x[i];
}
KERNEL void add(GLOBAL_MEM const int *held, GLOBAL_MEM int *y) {
    uint i = get_global_id(0);
    y[i] = y[i] + held[i];
}
'''

[[launch]]
call = "weigh(x, w, held)"
global = ["n"]

[[launch]]
call = "add(held, y)"
global = ["n"]
"#;

/// With the two computations above as parts that are not tests themselves.
fn project() -> Project {
    let project = Project::new();
    project.spec("_twice", twice("y[i] = 2 * x[i];")).spec("_weigh", WEIGH);
    project
}

/// A plan over `a` and `b`, of 6 i32 each.
fn plan(expect: &str, launch: &str) -> String {
    format!(
        r#"[let]
n = 6

[arrays]
a = {{ type = "i32", shape = ["n"], init = "integers(1, 9)" }}
b = {{ type = "i32", shape = ["n"], init = "integers(1, 9)", expect = "{expect}" }}

[[launch]]
{launch}
"#
    )
}

const WEIGH_ONCE: &str = "spec = '_weigh'\nwith = { x = 'a', y = 'b' }";
const WEIGHED: &str = "|i| b[i] + (i + 1) * a[i]";

fn connected(arrays: &str, connections: &str) -> String {
    format!("extends = '_twice'\nconnect = [{connections}]\nlet = {{ k = 1.5, shift = 3 }}\n[arrays]\n{arrays}\n")
}

#[track_caller]
fn passes_everywhere(project: &Project, tests: usize) {
    for backend in backends() {
        let ran = project.run(backend).exits(0);
        assert_eq!(ran.tests().filter(|test| test["status"] == "passed").count(), tests, "{}", ran.text());
    }
}

#[track_caller]
fn is_refused(project: &Project, spec: &str, words: &str) {
    project.spec("bad", spec).devmatrix(&["check"]).exits(2).says(words).says(".toml:");
}

#[test]
fn a_loop_of_launches_gets_a_build_and_constants_for_each_value() {
    let launch = "for = 's in 1..=3'\nif = 's != 2'\nspec = '_weigh'\nwith = { STEP = 's', x = 'a', y = 'b' }";
    passes_everywhere(project().spec("plan", plan("|i| b[i] + (i + 1 + 3 * (i + 3)) * a[i]", launch)), 1);
}

#[test]
fn plans_nest_a_hundred_deep() {
    let project = project();
    project.spec("_0", plan(WEIGHED, WEIGH_ONCE));
    let around = |inner: usize| plan(WEIGHED, &format!("spec = '_{inner}'\nwith = {{ a = 'a', b = 'b' }}"));
    (1..100).for_each(|depth| _ = project.spec(&format!("_{depth}"), around(depth - 1)));
    assert_eq!(project.spec("top", around(99)).run(HOST).exits(0).verdict("top"), "passed");
}

#[test]
fn loops_that_multiply_past_the_limit_are_refused() {
    let project = project();
    project.spec("_idle", plan("b", &format!("for = 's in 0..50000'\nif = 'false'\n{WEIGH_ONCE}")));
    let outer = plan("b", "for = 's in 0..50000'\nspec = '_idle'\nwith = { a = 'a', b = 'b' }");
    is_refused(&project, &outer, "limit of 1000000 turns");
}

#[test]
fn a_fault_in_a_launched_computation_fails_the_plan_and_names_its_array() {
    let project = project();
    project.spec("plan", plan(WEIGHED, WEIGH_ONCE)).spec("_weigh", WEIGH.replace("held[i] =", "held[i + 1] ="));
    assert_eq!(project.run(HOST).exits(101).says("_weigh.held").verdict("plan"), "out-of-bounds");
    project.spec("_weigh", WEIGH.replace("add(held, y)", "add(y)")).run(HOST).exits(101).says("_weigh.toml:31");
}

#[test]
fn a_plan_is_ignored_where_what_it_launches_cannot_run() {
    let project = project();
    project.spec("_weigh", format!("{WEIGH}[requires]\napi = 'cuda'")).spec("needs", plan(WEIGHED, WEIGH_ONCE));
    project.spec("spared", plan("b", &format!("if = 'device.has(\"cuda\")'\n{WEIGH_ONCE}")));
    let ran = project.run(HOST).exits(0);
    assert_eq!([ran.verdict("needs"), ran.verdict("spared")], ["ignored", "passed"]);
}

#[test]
fn check_refuses_bindings_that_do_not_suit() {
    let project = project();
    for (with, words) in [
        ("x = 'a', y = 'b', n = 5", "`a` has the shape [6], but `x` of `_weigh` has [5]"),
        ("x = 'b', y = 'a'", "`a` is an input, which must not change"),
        ("x = 'a'", "`y` is an output of `_weigh`"),
        ("y = 'b'", "`x` is an input of `_weigh`"),
        ("x = 'n', y = 'b'", "is an array"),
        ("x = 'a', y = 'b', STEEP = 1", "did you mean `STEP`?"),
        ("x = 'a', y = 'b', STEP = '\"wide\"'", "_weigh.toml:10"),
    ] {
        is_refused(&project, &plan("b", &format!("spec = '_weigh'\nwith = {{ {with} }}")), words);
    }
    let floats = "spec = '_twice'\nwith = { rows = 1, cols = 6, x = 'reshape(a)', y = 'reshape(b)' }";
    is_refused(&project, &plan("b", floats), "`a` is of i32, but `x` of `_twice` is of f32");
    is_refused(&project, &plan("b", &floats.replace("rows = 1, ", "")), "has the axis `rows`");
    let blank = plan("b", WEIGH_ONCE).replacen("init = \"integers(1, 9)\"", "scratch = true", 1);
    is_refused(&project, &blank, "no earlier launch writes it");
    project.spec("_back", plan("b", "spec = 'bad'"));
    is_refused(&project, &plan("b", "spec = '_back'"), "`bad` leads back to itself");
}

#[test]
fn each_kind_of_transformation_agrees_with_its_answer() {
    let (project, a, z) = (project(), "a = { init = 'uniform(1, 2)' }", "z = { type = 'c64', init = 'normal(0, 1)' }");
    let whole = "w = { type = 'u64', init = 'edges()' }\ns = { type = 'i32', init = 'edges()' }\nb = { type = 'i16' }";
    let specs = [
        (a, "{ load = 'x', from = 'a' }, { store = 'y', to = { b = 'y' } }"),
        ("", "{ load = 'x', from = 'k' }, { store = 'y', to = { b = 'y + 0.1', c = 'y / k', d = 'y / cols' } }"),
        (
            "a = { type = 'f16', init = 'uniform(1, 2)' }\nb = { type = 'f64' }\nc = { type = 'bf16' }",
            "{ load = 'x', from = 'a * 0.1' }, { store = 'y', to = { b = 'y / 3', c = 'y' } }",
        ),
        (z, "{ load = 'x', from = 'pow(abs(z), k)' }"),
        (
            "z = { type = 'c64' }\nr = { type = 'f32' }\nj = { type = 'f32' }",
            "{ store = 'y', to = { z = 'complex(y, k) * complex(1, 2)' } }, \
             { store = 'z', to = { r = 're(z)', j = 'im(z)' } }",
        ),
        (
            a,
            "{ load = 'x', from = '|i, j| if j > 0 { a[i][j - 1] } else { i }' }, \
             { store = 'y', to = { b = '|i, j| y[i][j] * j' } }",
        ),
        (
            "bias = { shape = ['cols'], init = 'uniform(1, 2)' }\nc = { init = 'uniform(1, 2)' }",
            "{ store = 'y', to = { c = 'max(y + bias, 1.2) + k * c', lost = 'y' } }, { store = 'lost', to = {} }",
        ),
        (
            whole,
            "{ load = 'x', from = '(w >> shift) % 1000 + s / 7 % 100 + ((w * s) as u8 ^ 5)' }, \
             { store = 'y', to = { b = '(y * 100) as i16' } }",
        ),
    ];
    for (number, (arrays, connections)) in specs.iter().enumerate() {
        project.spec(&format!("s{number}"), connected(arrays, connections));
    }
    passes_everywhere(&project, 2 * specs.len());
}

#[test]
fn transformations_reach_through_plans_and_arrays_updated_in_place() {
    let project = project();
    let connections = "[[connect]]\nload = 'b'\nfrom = 'c - 1'\n[[connect]]\nstore = 'b'\nto = { d = '-b' }";
    project.spec("_inner", "extends = '_weigh'\nconnect = [{ load = 'x', from = 'v + 1' }]\narrays.v.init = 1");
    let outer = plan("|i| b[i] + (i + 1) * (a[i] + 1)", "spec = '_inner'\nwith = { v = 'a', y = 'b' }");
    let more = format!("{outer}[arrays.c]\ninit = 'integers(1, 9)'\n[[connect]]\nload = 'a'\nfrom = 'c * c'\n");
    passes_everywhere(project.spec("plan", more + connections), 1);
}

#[test]
fn a_wrong_kernel_still_fails_under_a_transformation() {
    let project = project();
    let connections = "{ load = 'x', from = 'a * k' }, { store = 'y', to = { b = 'y * k' } }";
    project.spec("fused", connected("a = { init = 'uniform(1, 2)' }", connections));
    for (body, verdict) in [
        ("x += i; y[i] = 2 * x[0]; /* y[0] += x */", "passed"),
        ("y[i] = 2.001f * x[i];", "mismatch"),
        ("if (i) y[i] = 2 * x[i];", "unwritten"),
        ("y[i] = y[i + 1] = 0;", "build"),
        ("y[i] = 2 * x[i]; if (!i) y[-1] = 0;", "out-of-bounds"),
    ] {
        assert_eq!(project.spec("_twice", twice(body)).run(HOST).verdict("fused"), verdict, "{body}");
    }
    project.spec("_twice", twice("y[i] =\n x[i] + slip;")).run(HOST).exits(101).says("_twice.toml:15");
    project.spec("_twice", twice("y[i] = 2 * x[i];").replace("const T *x", "const char *x"));
    project.run(HOST).exits(101).says("x_must_point_to_the_type_of_its_array");
}

#[test]
fn check_refuses_connections_that_cannot_be_made() {
    let (project, a) = (project(), "a = { init = 'uniform(1, 2)' }");
    for (arrays, connections, words) in [
        ("", "{ load = 'z', from = 1 }", "no array `z`"),
        ("", "{ load = 'fft.ping', from = 1 }", "`ping` belongs to `fft`"),
        ("", "{ load = 'x', from = 'x * 2' }", "is the connector"),
        ("", "{ store = 'y', to = { y = 'y' } }", "is the connector"),
        ("", "{ store = 'y', to = { _b = 'y' } }", "cannot start with `_`"),
        ("", "{ load = 'x' }", "either `load` and `from`"),
        ("", "{ load = 'x', from = 'a' }", "`a` is not defined"),
        ("a = {}", "{ load = 'x', from = 'a' }", "needs `init`"),
        (a, "{ load = 'x', from = 'a' }, { load = 'a', from = 'x' }", "hides `x`"),
        ("", "{ load = 'x', from = 1 }, { load = 'x', from = 2 }", "hides `x`"),
        ("", "{ load = 'y', from = 1 }", "not an input"),
        ("", "{ store = 'x', to = { b = 'x' } }", "not an output"),
        ("", "{ load = 'x', from = 'complex(1, 2)' }", "found a complex one"),
        ("b = { type = 'i32' }", "{ store = 'y', to = { b = 'y' } }", "as i32"),
        ("b = { shape = [35] }", "{ store = 'y', to = { b = 'y' } }", "shape"),
        ("", "{ store = 'y', to = {} }", "checks nothing"),
        (a, "{ load = 'x', from = 'a / sum(a)' }", "not element-wise"),
        ("", "{ store = 'y', to = { b = '|i, j| y[i][0]' } }", "one element at a time"),
        ("", "{ load = 'x', from = 'uniform(0, 1)' }", "random"),
        ("a = { init = '2 * x' }", "{ load = 'x', from = 'a' }", "depends on itself"),
        ("a = { type = 'u64', init = 1 }", "{ load = 'x', from = 'a * a / 3' }", "64 bits"),
    ] {
        is_refused(&project, &connected(arrays, connections), words);
    }
    let stored = connected("", "{ store = 'y', to = { b = 'y' } }");
    for body in ["y[i] += x[i];", "*(y + i) = x[i];", "y[i] = x[i]; y[i] = 2 * y[i];"] {
        is_refused(project.spec("_twice", twice(body)), &stored, "cannot be connected: at specs/_twice.toml:14");
    }
}

#[test]
fn parameters_go_depth_first_and_keep_their_place_in_their_own_level() {
    let project = project();
    let added = "arrays.v.init = 1\narrays.u.init = 2\nlet.k = 3";
    let connections = "{ load = 'x', from = 'w * v * k' }, { load = 'v', from = 'k + u' }";
    project.spec("order", format!("extends = '_weigh'\nconnect = [{connections}]\n{added}"));
    project.devmatrix(&["check", "--parameters"]).exits(0).says("order(u, k, y, w)");
}

#[test]
fn the_shipped_fft_takes_split_inputs_and_a_gain() {
    let specs = shipped("specs");
    let listed = Project::new().devmatrix(&["check", "--parameters", "--specs", specs.to_str().unwrap()]);
    listed.exits(0).says("connect/scaled-fft(real, imag, spectrum, gain)");
}

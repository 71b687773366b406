//! Short specs for the tests of tolerances, and the verdicts that they must get.

use crate::support::{Project, Ran};

/// A spec under construction. Its kernel has `i` as its index, and its arrays as parameters.
#[derive(Clone, Default)]
pub struct Kernel {
    arrays: String,
    parameters: Vec<String>,
    names: Vec<String>,
    /// More keys of `[kernel]`, and whole tables.
    keys: String,
    tables: String,
    items: usize,
}

/// `GET` and `SET` suit any array. `bf16`, `f16` and `tf32` round to nearest, and `cut` toward zero.
const HELPERS: &str = "
FUNCTION float cut(float v, int spare) { volatile uint bits = as_uint(v) >> spare; return as_float(bits << spare); }
FUNCTION float nearest(float v, int spare) {
    return cut(as_float(as_uint(v) + (1 << spare - 1) - 1 + (as_uint(v) >> spare & 1)), spare);
}
#define bf16(v) nearest(v, 16)
#define f16(v) nearest(v, 13)
#define tf32(v) cut(v, 13)
#define GET(array, at) GET_##array(at)
#define SET(array, at, v) SET_##array(at, v)
";

impl Kernel {
    pub fn new(items: usize) -> Self {
        Self { items, ..Self::default() }
    }

    /// `keys` are the rest of the array's table.
    pub fn array(mut self, name: &str, scalar: &str, shape: &[usize], keys: &str) -> Self {
        let keys = if keys.is_empty() { String::new() } else { format!(", {keys}") };
        self.arrays += &format!("{name} = {{ type = '{scalar}', shape = {shape:?}{keys} }}\n");
        let c_type = match scalar {
            "f16" => "half",
            "bf16" => "bfloat16",
            "f32" => "float",
            "i8" => "char",
            "u8" => "uchar",
            _ => "int",
        };
        let (get, set) = match scalar {
            "f16" | "bf16" => (format!("vload_{c_type}(at, {name})"), format!("vstore_{c_type}(v, at, {name})")),
            _ => (format!("{name}[at]"), format!("{name}[at] = (v)")),
        };
        let macros = format!("\n#define GET_{name}(at) {get}\n#define SET_{name}(at, v) {set}\n");
        self.parameters.push(format!("{macros}GLOBAL_MEM {c_type} *{name}"));
        self.names.push(name.into());
        self
    }

    pub fn input(self, name: &str, scalar: &str, shape: &[usize], init: &str) -> Self {
        self.array(name, scalar, shape, &format!("init = '{init}'"))
    }

    pub fn output(self, scalar: &str, shape: &[usize], expect: &str) -> Self {
        self.array("y", scalar, shape, &format!("expect = '{expect}'"))
    }

    /// For the last array.
    pub fn tolerance(&self, tolerance: &str) -> Self {
        let arrays = format!("{}, tolerance = {tolerance} }}\n", self.arrays.trim_end().trim_end_matches(" }"));
        Self { arrays, ..self.clone() }
    }

    pub fn fast_math(self) -> Self {
        Self { keys: "fast_math = true\n".into(), ..self }
    }

    pub fn tables(self, tables: &str) -> Self {
        Self { tables: tables.into(), ..self }
    }

    pub fn body(&self, body: &str) -> String {
        let Self { arrays, keys, tables, items, .. } = self;
        let (parameters, names) = (self.parameters.join(","), self.names.join(", "));
        format!(
            "[arrays]\n{arrays}[kernel]\n{keys}source = '''{HELPERS}KERNEL void run({parameters}) {{\n\
             int i = get_global_id(0);\n{body}\n}}\n'''\n[[launch]]\ncall = 'run({names})'\nglobal = [{items}]\n{tables}\n"
        )
    }

    /// A kernel that stores `value` at its own index.
    pub fn gives(&self, value: &str) -> String {
        self.body(&format!("SET(y, i, {value});"))
    }
}

/// Each case is a name, a spec and its verdict.
#[track_caller]
pub fn verdicts_in(project: &Project, flags: &[&str], cases: &[(&str, String, &str)]) -> Ran {
    cases.iter().for_each(|(name, spec, _)| _ = project.spec(name, spec));
    let ran = project.run(flags);
    let wrong = cases.iter().filter(|(name, _, verdict)| ran.verdict(name) != *verdict);
    let wrong: Vec<_> =
        wrong.map(|(name, _, verdict)| format!("{name} is not {verdict}: {}", message(&ran, name))).collect();
    assert!(wrong.is_empty(), "{}\n{}", wrong.join("\n"), ran.stderr);
    ran
}

#[track_caller]
pub fn verdicts(cases: &[(&str, String, &str)]) -> Ran {
    verdicts_in(&Project::new(), crate::support::HOST, cases)
}

pub fn message<'a>(ran: &'a Ran, spec: &str) -> &'a str {
    ran.tests().find(|test| test["spec"] == spec).and_then(|test| test["message"].as_str()).unwrap_or("it passed")
}

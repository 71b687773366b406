//! Device specs' runners: emulators, ssh and adb.

pub mod adb;
pub mod daemon;
pub mod ssh;

use crate::support::{Project, elementwise, has_program, shipped};

/// A spec whose name, include folder and data file all need quoting.
pub const AWKWARD: &str = "it's a $pec/sum of squares";
const HEADER: &str = "specs/it's inc/scale.h";
const HANG: &str = "while (((GLOBAL_MEM volatile float *)x)[0] < 2) {}";
const FAULTS: [(&str, &str); 4] =
    [("crashes", "crash"), ("hangs", "timeout"), ("overruns", "out-of-bounds"), ("reads-unset-local", "mismatch")];

/// It takes barriers, maths, 64-bit integers, atomics, printing, a header, and data from a file.
const SUM_OF_SQUARES: &str = r#"
[arrays]
x = { type = "f32", shape = [256], init = 'npy("the data.npy")' }
sums = { type = "f32", shape = [4], expect = "|g| sum(0..64, |i| 3 * x[64 * g + i] * x[64 * g + i])" }
waves = { type = "f64", shape = [256], expect = "sin(x) + exp(x / 100)" }
wide = { type = "u64", shape = [256], expect = "|i| (1 << 40) + i" }
count = { type = "u32", shape = [1], init = 0, expect = 256 }

[kernel]
include = ["../it's inc"]
source = '''
#include "scale.h"
KERNEL void run(GLOBAL_MEM const float *x, GLOBAL_MEM float *sums, GLOBAL_MEM double *waves, GLOBAL_MEM ulong *wide,
                GLOBAL_MEM uint *count) {
    LOCAL_MEM_DECL float parts[64];
    ulong i = get_global_id(0), own = get_local_id(0);
    parts[own] = SCALE * x[i] * x[i];
    for (uint reach = 32; reach > 0; reach /= 2) {
        LOCAL_BARRIER;
        if (own < reach) parts[own] += parts[own + reach];
    }
    if (own == 0) sums[get_group_id(0)] = parts[0];
    waves[i] = sin((double)x[i]) + exp((double)x[i] / 100);
    wide[i] = (1UL << 40) + i;
    atomic_add(count, 1);
    if (i == 0) printf("it's %lu\n", 5000000000UL);
}
'''

[[launch]]
call = "run(x, sums, waves, wide, count)"
global = [256]
local = [64]
"#;

pub fn awkward(project: &Project) -> &Project {
    let header = format!("{:<117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (256,), }");
    let values = (0..256).flat_map(|at| (at as f32 / 8.0).to_le_bytes());
    let npy: Vec<_> = b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(values).collect();
    project
        .write("specs/it's a $pec/the data.npy", npy)
        .write(HEADER, "#define SCALE 3\n")
        .spec(AWKWARD, SUM_OF_SQUARES)
}

fn with_faults(project: &Project) -> &Project {
    let unset = "LOCAL_MEM_DECL float t[64]; if (i >= 64) t[i % 64] = 0; LOCAL_BARRIER; if (i < n) y[i] = x[i] + t[7];";
    project
        .spec("crashes", elementwise("x", "if (i < n) y[i + ((ulong)n << 36)] = x[i];"))
        .spec("hangs", format!("timeout = '2s'\n{}", elementwise("x", HANG)))
        .spec("overruns", elementwise("x", "y[i] = i < n ? x[i] : 1;"))
        .spec("reads-unset-local", elementwise("x", unset))
}

/// The device spec `far`, with these parameters and a variable; and a spec that passes where the variable is intact.
fn reading_a_variable<'p>(project: &'p Project, parameters: &str) -> &'p Project {
    let value = serde_json::json!(r#"it's "$(a b)" \ `c`; *"#);
    let spec = format!(
        "[arrays]\nsame = {{ type = 'i32', shape = [1], expect = 1 }}\n[kernel]\nlanguage = 'c'\nsource = '''\n\
         #include <stdlib.h>\n#include <string.h>\n\
         void run(int *same) {{ *same = !strcmp(getenv(\"WORDS\"), {value}); }}\n\
         '''\n[[launch]]\ncall = 'run(same)'\n"
    );
    let device = format!("[[device]]\nid = 'far'\nparameters = {{ {parameters}, env = {{ WORDS = {value} }} }}");
    project.write("device_specs/far.toml", device).spec("variable", spec)
}

/// A project with one of the repository's files of device specs.
fn with_shipped(name: &str) -> Project {
    let (project, path) = (Project::new(), format!("device_specs/{name}.toml"));
    project.write(&path, std::fs::read(shipped(&path)).unwrap());
    project
}

fn emulator_gives_verdicts(id: &str, programs: [&str; 2]) {
    if !programs.into_iter().all(has_program) {
        return;
    }
    let project = with_shipped("emulators");
    let ran =
        with_faults(awkward(&project)).run(&["--device", id, "--cache-dir", "the \"cache\" of one's own"]).exits(101);
    assert_eq!(ran.verdict(AWKWARD), "passed", "{}", ran.text());
    assert!(ran.tests().any(|test| test["output"].as_str().is_some_and(|output| output.contains("it's 5000000000"))));
    FAULTS.iter().for_each(|(spec, verdict)| assert_eq!(ran.verdict(spec), *verdict, "{}", ran.text()));

    // An array that is updated in place is restored inside the emulator before each sample.
    let timed = elementwise("2 * x", "if (i < n) y[i] += x[i];").replace("expect =", "init = 'x', expect =");
    let ran = project.spec("timed", timed + "[bench]\n").run(&["--bench", "--device", id]).exits(0);
    assert!(ran.tests().next().unwrap()["time"]["median_ns"].as_f64().unwrap() > 0.0);
}

#[test]
fn riscv_32_gives_verdicts() {
    emulator_gives_verdicts("emulator-riscv-32", ["riscv64-unknown-elf-gcc", "qemu-riscv32-static"]);
}

#[test]
fn riscv_64_gives_verdicts() {
    emulator_gives_verdicts("emulator-riscv-64", ["riscv64-linux-gnu-gcc", "qemu-riscv64-static"]);
}

#[test]
fn half_is_loaded_and_stored_where_the_compiler_has_no_such_type() {
    if !has_program("riscv64-linux-gnu-gcc") || !has_program("qemu-riscv64-static") {
        return;
    }
    // Each `f16` is loaded. What is stored lies on each of them, halfway to the next, and just either side of that.
    let conversions = r#"[let]
        n = 65536
        [arrays]
        all = { type = "f16", shape = ["n"], init = "|i| from_bits(f16, i)" }
        wide = { type = "f32", shape = ["n"], expect = "all", tolerance = { ulp = 0 } }
        near.type = "f64"
        near.shape = ["n", 4]
        near.init = "|i, j| all[i] + exp2(max(i >> 10 & 31, 1) - 26) * [0, 1, 1 - 1e-9, 1 + 1e-9][j]"
        narrow = { type = "f16", shape = ["n", 4], expect = "near as f16", tolerance = { ulp = 0 } }
        [kernel]
        source = """KERNEL void run(GLOBAL_MEM const half *all, GLOBAL_MEM float *wide, GLOBAL_MEM double *near, GLOBAL_MEM half *narrow) {
            uint i = get_global_id(0);
            wide[i] = vload_half(i, all);
            for (uint at = 4 * i; at < 4 * i + 4; at++) vstore_half(near[at], at, narrow);
        }"""
        [[launch]]
        call = "run(all, wide, near, narrow)"
        global = ["n"]"#;
    let mistyped = conversions.replace("run(all, wide, near, narrow)\"", "run(wide, wide, near, narrow)\"");
    let mut specs = Vec::from(crate::existing::sixteen_bit_specs());
    specs.extend([
        ("conversions", conversions.into(), "passed", ""),
        ("mistyped", mistyped, "launch", "an array of f32"),
    ]);
    crate::existing::judge(&with_shipped("emulators"), &[&["--device", "emulator-riscv-64"]], &specs);
}

#[test]
fn a_plans_arrays_pass_between_its_programs() {
    if !has_program("riscv64-unknown-elf-gcc") || !has_program("qemu-riscv32-static") {
        return;
    }
    let project = with_shipped("emulators");
    project.spec("_twice", elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];"));
    project.spec("_negate", elementwise("-x", "if (i < n) y[i] = -x[i];"));
    let plan = r#"
        launch = [
            { spec = "_twice", with = { n = "n", x = "a", y = "b" } },
            { spec = "_negate", with = { n = "n", x = "b", y = "c" } },
            { spec = "_twice", with = { n = "n", x = "c", y = "d" } },
        ]
        let = { n = 1000 }
        [arrays]
        a = { type = "f32", shape = ["n"], init = "uniform(-1, 1)" }
        b = { type = "f32", shape = ["n"], expect = "2 * a" }
        c = { type = "f32", shape = ["n"], scratch = true }
        d = { type = "f32", shape = ["n"], expect = "-4 * a" }
    "#;
    assert_eq!(project.spec("plan", plan).run(&["--device", "emulator-riscv-32"]).exits(0).verdict("plan"), "passed");
}

#[test]
fn variables_reach_an_emulator() {
    if has_program("riscv64-linux-gnu-gcc") && has_program("qemu-riscv64-static") {
        let (project, own) = (Project::new(), "compiler = ['riscv64-linux-gnu-gcc'], runner = ['qemu-riscv64-static']");
        assert_eq!(reading_a_variable(&project, own).run(&["--device", "far"]).exits(0).verdict("variable"), "passed");
    }
}

#[test]
fn a_missing_emulator_fails_only_when_asked_for() {
    let project = Project::new();
    project.spec("copy", elementwise("x", "if (i < n) y[i] = x[i];"));
    project.write(
        "device_specs/a.toml",
        "[[device]]\nid = 'far'\nparameters = { compiler = ['cc'], runner = ['absent'] }",
    );
    assert_eq!(project.run(&["--api", "host"]).exits(0).tests().count(), 1);
    project.devmatrix(&["devices", "--api", "host"]).exits(0).says("far: `absent` is not on the PATH");
    project.run(&["--api", "host", "--device-include", "emulator"]).exits(101).says("discovery::runner:far");
}

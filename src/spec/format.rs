//! The keys of a computation's file. Their comments are the hover text of `devmatrix schema`.

use super::raw::{At, Text, TomlTable, TomlValue};
use super::selector::SelectorTable;
use crate::job::Language;
use crate::outcome::Cause;
use schemars::JsonSchema;
use serde::Deserialize;

/// A computation: a kernel, its data, and its right answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ComputationFile {
    /// What it computes.
    #[expect(dead_code, reason = "it is for people")]
    pub description: Option<String>,
    /// Names for `--label` to select it by.
    #[serde(default)]
    pub labels: Vec<String>,
    /// The longest that one test's device work may take, such as "2s". The default is 60 s.
    pub timeout: Option<Text>,
    /// Another spec, whose keys this one overrides.
    #[expect(dead_code, reason = "it is followed before the keys are read")]
    pub extends: Option<Text>,
    /// The default `tolerance` of all its outputs.
    pub tolerance: Option<TomlValue>,
    /// Axes, each a list or an expression that gives one. There is a case for each point of their product. Axes that
    /// move together share a key, as in "m,n"; `where` keeps a case or drops it.
    pub matrix: Option<At<TomlTable<TomlValue>>>,
    /// Axes and `where`, as in [matrix], that choose how the kernel works and never change its answer. The first value
    /// of each is the default, and `devmatrix tune` finds the fastest.
    pub tune: Option<At<TomlTable<TomlValue>>>,
    /// Named values, scalar or array, in any order.
    #[serde(rename = "let")]
    pub lets: Option<TomlTable<TomlValue>>,
    /// Types of elements and of arguments, laid out as in C: q4 = "d: f16, qs: [u8; 16]", Args = "x: *f32, n: i32".
    pub structs: Option<TomlTable<Text>>,
    /// The kernel's arrays.
    pub arrays: Option<TomlTable<At<ArrayTable>>>,
    /// The source, and how to build it. A plan that only launches other computations needs none.
    pub kernel: Option<At<KernelTable>>,
    /// The launches, in order.
    pub launch: Option<Vec<At<LaunchTable>>>,
    /// Element-wise code that is fused into the loads or stores of an array. These add to those of `extends`.
    pub connect: Option<Vec<At<ConnectTable>>>,
    /// Comparisons of two expressions, for where several answers are right.
    pub check: Option<Vec<At<CheckTable>>>,
    /// The targets that it runs on. Any other gets one ignored test.
    pub requires: Option<SelectorTable>,
    /// Failures that are known. Such a test still runs, and must fail as recorded.
    pub known: Option<Vec<At<KnownTable>>>,
    /// Makes cases benchmarks too.
    pub bench: Option<BenchTable>,
    /// The kernel's preconditions and promises, and what `devmatrix fuzz` may vary.
    pub fuzz: Option<FuzzTable>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { type = \"f32\", shape = [\"n\"], init = 0 }")]
pub struct ArrayTable {
    /// One of bool i4 i8 i16 i32 i64 u4 u8 u16 u32 u64 f4e2m1 f8e4m3 f8e5m2 f8e8m0 f16 bf16 f32 f64 c64 c128, a struct,
    /// or an axis or let that names one. In a [[connect]], the default is the connector's.
    #[serde(rename = "type")]
    pub element: Option<TomlValue>,
    /// The length along each axis, or an axis or let that is a list of them. In a [[connect]], the default is the connector's.
    pub shape: Option<TomlValue>,
    /// How many elements apart its neighbours along each axis are. The default is row-major, with no gaps.
    pub strides: Option<TomlValue>,
    /// How many elements past an aligned address it starts.
    pub offset: Option<TomlValue>,
    /// Its contents before the first launch: an expression, a number, a list, { command = […] } or
    /// { torch = "…", file = "…" }. With no `expect`, it must not change.
    pub init: Option<TomlValue>,
    /// Its right contents after the last launch: as for `init`, or { spec = "…" } or { function = "…" }.
    pub expect: Option<TomlValue>,
    /// Adjusts the default, with { scale }, { precision } or { bound = "measured" }, or replaces it: "exact", { ulp },
    /// { abs, rel } or { norm }.
    pub tolerance: Option<TomlValue>,
    /// Where the kernel writes, as in "|i| i < kept". The rest must not change.
    pub written: Option<TomlValue>,
    /// Working memory, compared with nothing.
    #[serde(default)]
    pub scratch: bool,
    /// The `__constant__` or `__device__` variable that holds it.
    pub symbol: Option<Text>,
    /// Whether a [[connect]] or a launch's `reference` gives it its `expect`.
    #[serde(skip)]
    pub has_answer_elsewhere: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct KernelTable {
    /// The source itself, or { command = […] } for a program that prints it, given NAME=VALUE for each of `defines`.
    pub source: Option<TomlValue>,
    /// The source's file, relative to the spec. A list is joined.
    pub file: Option<TomlValue>,
    /// Inline source is portable by default, and a file goes by its extension.
    pub language: Option<Language>,
    /// The axes and lets that become macros. A type becomes its C name, and `false` is left undefined.
    pub defines: Option<Vec<Text>>,
    /// Text that goes before the source, and in GLSL after `#version`.
    pub preamble: Option<Text>,
    /// For the compiler.
    pub options: Option<TomlValue>,
    /// Folders to look for headers in, relative to the spec. They may use environment variables, as in "$CUTLASS/include".
    pub include: Option<TomlValue>,
    /// Lets the compiler use relaxed maths, and widens the derived bound to suit.
    pub fast_math: Option<TomlValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct LaunchTable {
    /// The kernel and its arguments, as in "saxpy(n as u32, 2.5f32, x, y)". With no `global` or `groups`, a CUDA source's
    /// host function.
    pub call: Option<Text>,
    /// The right value of each name left of `=` in `call`, as { torch = "…", file = "…" }. Those names need no array.
    pub reference: Option<TomlValue>,
    /// The inputs whose gradients are checked against the reference's, as in ["q", "k", "v"].
    pub gradients: Option<Vec<Text>>,
    /// Another computation, to launch in place of a kernel.
    pub spec: Option<Text>,
    /// That computation's axes, lets and arrays, as expressions of this one: { n = "2 * m", x = "a" }.
    pub with: Option<TomlTable<TomlValue>>,
    /// Work items along each of up to three dimensions. With `local`, they are rounded up to whole groups.
    pub global: Option<TomlValue>,
    /// Groups along each dimension, in place of `global`.
    pub groups: Option<TomlValue>,
    /// The size of a group.
    pub local: Option<TomlValue>,
    /// Bytes of CUDA's dynamic shared memory.
    pub shared: Option<TomlValue>,
    /// The size of subgroup that a shader requires.
    pub subgroup_size: Option<TomlValue>,
    /// An array of three u32 from which a shader's device reads `groups`.
    pub indirect: Option<TomlValue>,
    /// Whether all of CUDA's blocks run at once, so that the whole grid can wait.
    pub cooperative: Option<TomlValue>,
    /// The blocks in one of CUDA's clusters, along each dimension.
    pub cluster: Option<TomlValue>,
    /// Repeats the launch, as in "stage in 0..log2(n)".
    #[serde(rename = "for")]
    pub repeat: Option<Text>,
    /// The launch happens only where this holds.
    #[serde(rename = "if")]
    pub guard: Option<TomlValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ConnectTable {
    /// The input whose loads are replaced.
    pub load: Option<Text>,
    /// What is loaded in its place, as in "complex(re, im)".
    pub from: Option<TomlValue>,
    /// The output whose stores are replaced.
    pub store: Option<Text>,
    /// The arrays that are written in its place, as in { out = "y * scale" }. With none, the output is dropped.
    pub to: Option<TomlTable<TomlValue>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct CheckTable {
    /// An expression in which `after.out` is the array `out` after the last launch.
    pub actual: Text,
    /// What it must come to.
    pub expect: TomlValue,
    /// As for an array.
    pub tolerance: Option<TomlValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct KnownTable {
    /// How it fails.
    pub cause: At<Cause>,
    /// Why, for people.
    pub reason: Text,
    /// The targets that it fails on.
    pub on: Option<SelectorTable>,
    /// The cases that fail.
    #[serde(rename = "where")]
    pub keeps: Option<TomlValue>,
    /// The last day on which the failure is excused.
    #[schemars(with = "Option<String>")]
    pub until: Option<At<toml::Value>>,
    /// Whether it may pass too.
    #[serde(default)]
    pub flaky: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct BenchTable {
    /// The cases to time.
    #[serde(rename = "where")]
    pub keeps: Option<TomlValue>,
    /// Floating-point operations in one run.
    pub flops: Option<TomlValue>,
    /// Bytes moved in one run. The default is the arrays read plus the arrays written.
    pub bytes: Option<TomlValue>,
    /// Whether a GPU's cache is flushed before each sample.
    pub cache: Option<CacheState>,
    /// The slowdown that `compare` lets pass, such as "10%".
    pub threshold: Option<Text>,
    /// What to give a speed-up over: { spec = "…" }, or { torch = "…" } with an optional `file`. The default is
    /// the launch's `reference`.
    pub baseline: Option<TomlValue>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheState {
    /// Flushed.
    Cold,
    /// Left as the last sample left it.
    Warm,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct FuzzTable {
    /// The kernel's preconditions, as in "d % 16 == 0".
    #[serde(rename = "where")]
    pub keeps: Option<TomlValue>,
    /// Variations to leave out, or whole families of them, as in ["layouts", "scaled(gate)"].
    #[serde(default)]
    pub skip: Vec<Text>,
    /// Variations to apply in every run, as in ["unread", "transposed(dy)"].
    #[serde(default)]
    pub always: Vec<Text>,
    /// Fixes the random data, whatever --seed and the spec's name are.
    pub seed: Option<u64>,
    /// Whether the kernel promises equal bits on each run.
    #[serde(default)]
    pub deterministic: bool,
    /// An axis whose length must not change the bits of the rows that remain.
    pub batch_invariant: Option<Text>,
}

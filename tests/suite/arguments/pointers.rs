//! Pointers within structs and lists, nested structs and truth values.

use super::refuses;
use crate::existing::{changed, judge};
use crate::support::{HOST, Project, has_program};

const ARGUMENTS: &str = r#"[structs]
Span = "first: *const f32, step: i32"
Job = "is_negative: bool, spans: [Span; 2], unused: *void, y: *f32"
[arrays]
x = { type = "f32", shape = [4, 6], init = "uniform(-1, 1)" }
z = { type = "f32", shape = [4], init = "uniform(-1, 1)" }
y = { type = "f32", shape = [4], expect = "|i| -(x[i][2] + x[3][i]) + z[i] + x[1][i]" }
[kernel]
language = "c"
source = '''
struct Span { const float *first; int step; };
struct Job { _Bool is_negative; struct Span spans[2]; void *unused; float *y; };

void run(struct Job job, const float *const *more, _Bool adds) {
    for (int i = 0; i < 4 && !job.unused; i++) {
        float sum = job.spans[0].first[i * job.spans[0].step] + job.spans[1].first[i * job.spans[1].step];
        job.y[i] = (job.is_negative ? -sum : sum) + (adds ? more[0][i] + more[1][i] : 0);
    }
}
'''
[[launch]]
call = """run(Job {
    is_negative: true, unused: null, y,
    spans: [Span { first: x[.., 2..], step: stride(x, 0) }, Span { first: x[3], step: 1 }],
}, [z, x[1]], 1 < 2)"""
"#;

const NESTED: &str = r#"[structs]
Range = "low: f32, high: f32"
Cell = "count: u8, range: Range"
[arrays]
cells = { type = "Cell", shape = [9], init = { count = 3, range = { low = "uniform(0, 1)", high = "uniform(1, 2)" } } }
y = { type = "f32", shape = [9], expect = "cells.count * (cells.range.high - cells.range.low)" }
[kernel]
source = '''
typedef struct { uchar count; struct { float low, high; } range; } Cell;
KERNEL void run(GLOBAL_MEM const Cell *cells, GLOBAL_MEM float *y) {
    Cell cell = cells[get_global_id(0)];
    y[get_global_id(0)] = cell.count * (cell.range.high - cell.range.low);
}
'''
[[launch]]
call = "run(cells, y)"
global = [9]
"#;

#[test]
fn structs_and_lists_hold_pointers_in_c_and_cpp() {
    let in_cpp = changed(ARGUMENTS, "\"c\"", "\"cpp\"").replace("_Bool", "bool");
    let mut specs = vec![("nested", NESTED.to_owned(), "passed", "")];
    for (names, spec) in [(["c", "c-array", "c-types"], ARGUMENTS), (["cpp", "cpp-array", "cpp-types"], &in_cpp)] {
        if names[0] == "cpp" && !has_program("c++") {
            continue;
        }
        let of_integers = changed(spec, "z = { type = \"f32\"", "z = { type = \"i32\"");
        specs.extend([
            (names[0], spec.to_owned(), "passed", ""),
            (names[1], changed(spec, "[z, x[1]]", "z"), "launch", "write a list of arrays"),
            (names[2], of_integers, "launch", "gives a list with `z`, an array of i32"),
        ]);
    }
    judge(&Project::new(), &[HOST], &specs);
}

#[test]
fn a_wrong_pointer_is_refused_by_its_name() {
    let portable = changed(NESTED, "run(cells, y)\"", "run([cells, cells], y)\"");
    refuses(
        &[],
        &[
            (changed(ARGUMENTS, "*const f32", "*f16"), "the field `first` points to f16, but `x` is an array of f32"),
            (changed(ARGUMENTS, "unused: null", "unused: 0"), "a pointer takes an array"),
            (changed(ARGUMENTS, "[z, x[1]]", "[z, 1.0]"), "a pointer takes an array"),
            (changed(ARGUMENTS, "Span { first: x[3], step: 1 }", "x"), "the field `spans` takes `Span { … }`"),
            (changed(ARGUMENTS, ", Span { first: x[3], step: 1 }", ""), "`spans` takes 2 values, not 1"),
            (changed(ARGUMENTS, "is_negative: true", "is_negative: 2"), "2 does not fit in bool"),
            (changed(ARGUMENTS, "z = { type = \"f32\"", "z = { type = \"Job\""), "can be an argument but not"),
            (changed(ARGUMENTS, "step: i32", "step: Job"), "a struct that is defined above"),
            (changed(ARGUMENTS, "1 < 2", "stream"), "`stream` is for the host functions of `cuda` sources"),
            (portable, "a `portable` kernel takes no pointers within a list"),
        ],
    );
}

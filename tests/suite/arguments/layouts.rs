//! Strides, offsets and slices.

use super::refuses;
use crate::cuda::backends_with_gpu;
use crate::existing::{changed, judge};
use crate::support::{OCLGRIND, Project, evaluators, has_platform};

const VIEWS: &str = r#"[arrays]
x = { type = "f32", shape = [5, 7], strides = [1, 6], offset = 1, init = "uniform(-1, 1)" }
y = { type = "f32", shape = [5, 7], strides = [9, 1], offset = 3, expect = "2 * x" }
[kernel]
source = '''
KERNEL void run(uint from, uint to, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {
    uint row = get_global_id(0), col = get_global_id(1);
    y[row * to + col] = 2 * x[col * from + row];
}
'''
[[launch]]
call = "run(stride(x, -1) as u32, stride(y, 0) as u32, x, y)"
global = [5, 7]
"#;

const SLICES: &str = r#"[let]
right = "x[.., 3..]"
[arrays]
x = { type = "i16", shape = [4, 8], init = "integers(0, 1000)" }
y = { type = "i16", shape = [2, 4], offset = 1, init = 0, expect = "|r, c| if r == 1 { x[c][3] + x[2][c] } else { 0 }" }
[kernel]
source = '''
KERNEL void run(GLOBAL_MEM const short *column, GLOBAL_MEM const short *row, GLOBAL_MEM short *y) {
    uint i = get_global_id(0);
    y[i] = column[8 * i] + row[i];
}
'''
[[launch]]
call = "run(right, x[2], y[1..])"
global = [4]
"#;

#[test]
fn gaps_are_guarded_as_the_bands_are() {
    let also = |statement: &str| changed(VIEWS, "\n}", &format!("\n    if (row == 2 && col == 0) {statement};\n}}"));
    let specs = [
        ("right", VIEWS.to_owned(), "passed", ""),
        ("read-as-packed", changed(VIEWS, "col * from", "col * 5"), "mismatch", ""),
        ("written-as-packed", changed(VIEWS, "row * to", "row * 7"), "out-of-bounds", "with the strides [9, 1]"),
        ("writes-gap", also("y[16] = 0"), "out-of-bounds", "at y[16]"),
        ("writes-before", also("y[-1] = 0"), "out-of-bounds", "at y[-1]"),
        ("writes-after", also("y[43] = 0"), "out-of-bounds", "at y[43]"),
        ("writes-gap-of-input", also("x[5] = 0"), "out-of-bounds", "at x[5]"),
        ("changes-input", also("x[2] = 9"), "input-modified", "x[2][0]"),
        ("skips-one", changed(VIEWS, "    y[row", "    if (row + col != 10) y[row"), "unwritten", "y[4][6]"),
    ];
    judge(&Project::new(), &backends_with_gpu(), &specs);
}

#[test]
fn an_offset_moves_the_address_and_a_slice_points_to_its_first_element() {
    let address = changed(SLICES, "column[8 * i] + row[i]", "(size_t)y % 64");
    let address = changed(&address, "x[c][3] + x[2][c]", "10");
    let specs = [("slices", SLICES.to_owned(), "passed", ""), ("address", address, "passed", "")];
    judge(&Project::new(), &[backends_with_gpu(), evaluators()].concat(), &specs);
}

#[test]
fn one_kernel_takes_aligned_arrays_and_unaligned_ones_in_turn() {
    let in_turn = format!("[matrix]\nturn = \"0..4\"\n{}", changed(VIEWS, "offset = 1", "offset = \"turn % 2\""));
    let mut devices = backends_with_gpu();
    devices.extend(crate::cuda::finds_gpu().then_some(&["--api", "opencl", "--device-include", "gpu"][..]));
    judge(&Project::new(), &devices, &[("in-turn", in_turn, "passed", "")]);
}

#[test]
fn a_device_with_no_shared_virtual_memory_ignores_offsets_but_runs_strides() {
    if has_platform("Oclgrind") {
        let aligned = changed(&changed(VIEWS, "offset = 1, ", ""), "offset = 3, ", "");
        let specs =
            [("offset", VIEWS.to_owned(), "ignored", "shared virtual memory"), ("strides", aligned, "passed", "")];
        judge(&Project::new(), &[OCLGRIND], &specs);
    }
}

#[test]
fn a_plan_binds_only_an_array_with_the_same_strides() {
    let arrays = VIEWS.split("[kernel]").next().unwrap();
    let plan = format!("{arrays}[[launch]]\nspec = \"_views\"\nwith = {{ x = \"x\", y = \"y\" }}\n");
    let project = Project::new();
    project.spec("_views", VIEWS).spec("plan", &plan).run(&["--api", "host"]).exits(0);
    project.spec("plan", changed(&plan, "[9, 1]", "[8, 1]"));
    project.devmatrix(&["check"]).exits(2).says("`y` has the strides [8, 1], but `y` of `_views` has [9, 1]");
}

#[test]
fn a_layout_or_a_slice_that_cannot_be_is_refused() {
    refuses(
        &[],
        &[
            (changed(VIEWS, "[9, 1]", "[6, 1]"), "overlap"),
            (changed(VIEWS, "[9, 1]", "[0, 1]"), "can only be an input"),
            (changed(VIEWS, "[9, 1]", "[9]"), "needs 2 strides, not 1"),
            (changed(VIEWS, "[9, 1]", "[-9, 1]"), "-9 cannot be a stride"),
            (changed(VIEWS, "[9, 1]", "[9223372036854775807, 1]"), "past 2^48 bytes"),
            (changed(VIEWS, "offset = 3", "offset = -3"), "-3 cannot be a length"),
            (changed(VIEWS, "stride(y, 0)", "stride(y, 2)"), "has no axis 2"),
            (changed(VIEWS, "stride(y, 0)", "stride(2 * x, 0)"), "only an array or a slice"),
            (changed(SLICES, "y[1..]", "y[3..]"), "the slice 3..2 is out of range"),
            (changed(SLICES, "x[2], y", "x[4], y"), "the index 4 is out of range"),
            (changed(SLICES, "x[2], y", "x[2, 0], y"), "a scalar must state its type"),
        ],
    );
}

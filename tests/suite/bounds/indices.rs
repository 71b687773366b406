//! An index is right if its value could come in that place, and no other is.

use super::kernel::{Kernel, message, verdicts};

const BEST: &str =
    "int best = 0; for (int j = 1; j < 10; j++) if (GET(x, 10 * i + j) > GET(x, 10 * i + best)) best = j;";

#[test]
fn only_an_index_that_could_be_the_largest_is_right() {
    let spelt_out = "|r| min(0..10, |j| if (x / 0.7)[r][j] == max(x[r] / 0.7) { j } else { 10 })";
    for (scalar, expect) in
        [("f32", "argmax(x / 0.7, axis = -1)"), ("bf16", "argmax(x / 0.7, axis = -1)"), ("f32", spelt_out)]
    {
        let argmax = Kernel::new(64).input("x", scalar, &[64, 10], "normal(0, 1)").output("i32", &[64], expect);
        verdicts(&[
            ("right", argmax.body(&format!("{BEST} y[i] = best;")), "passed"),
            ("always-9", argmax.gives("9"), "mismatch"),
            ("one-past", argmax.body(&format!("{BEST} y[i] = best + (i == 40);")), "mismatch"),
        ]);
    }
}

#[test]
fn each_of_a_tie_is_right_but_not_those_between() {
    let tied = |init, expect| Kernel::new(1).input("x", "f32", &[6], init).output("i32", &[1], expect);
    let exact = tied("[0, 7, 1, 2, 7, 3]", "argmax(x)");
    let near = tied("[9, 1.0000001, 8, 7, 1, 3]", "argmin(x / 0.7) + 10");
    verdicts(&[
        ("first", exact.gives("1"), "passed"),
        ("second", exact.gives("4"), "passed"),
        ("between", exact.gives("2"), "mismatch"),
        ("near", near.gives("11"), "passed"),
        ("near-between", near.gives("13"), "mismatch"),
    ]);
}

#[test]
fn an_order_may_swap_ties_but_not_repeat_an_index() {
    let order = |expect, indices: &str| {
        let kernel = Kernel::new(5).input("x", "f32", &[5], "[2, 1, 2, 0, 2]").output("i32", &[5], expect);
        kernel.body(&format!("int order[] = {{{indices}}}; y[i] = order[i];"))
    };
    let ran = verdicts(&[
        ("in-order", order("argsort(x)", "3, 1, 0, 2, 4"), "passed"),
        ("swapped", order("argsort(x)", "3, 1, 4, 0, 2"), "passed"),
        ("repeated", order("argsort(x)", "3, 1, 0, 2, 2"), "mismatch"),
        ("unsorted", order("argsort(x)", "3, 0, 1, 2, 4"), "mismatch"),
        ("stable", order("argsort(x / 0.5, stable = true)", "3, 1, 0, 2, 4"), "passed"),
        ("unstable", order("argsort(x, stable = true)", "3, 1, 4, 0, 2"), "mismatch"),
        ("payload", order("(10 * (0..5))[argsort(x)]", "30, 10, 40, 0, 20"), "passed"),
        ("wrong-payload", order("(10 * (0..5))[argsort(x)]", "30, 10, 30, 0, 20"), "mismatch"),
    ]);
    assert!(message(&ran, "repeated").contains("the index 2 twice in one order, at y[3] and y[4]"));
}

#[test]
fn a_check_that_a_wrong_index_or_length_upsets_blames_the_kernel() {
    let check = |actual: &str, value| {
        let kernel = Kernel::new(1).input("x", "f32", &[4], "[1, 2, 3, 4]").array("y", "i32", &[1], "");
        kernel.tables(&format!("[[check]]\nactual = '{actual}'\nexpect = '3'")).gives(value)
    };
    verdicts(&[
        ("right", check("x[after.y[0]]", "2"), "passed"),
        ("index", check("x[after.y[0]]", "4"), "mismatch"),
        ("range", check("sum(0..after.y[0], |j| x[j])", "9"), "mismatch"),
        ("slice", check("x[2..after.y[0]]", "9"), "mismatch"),
        ("specs-own", check("after.y[0] + sum(0..5, |j| x[j])", "2"), "spec"),
    ]);
}

//! `--resume` keeps a verdict only while all that it depends on is the same.

use super::*;

/// Statements that add a byte to the file `calls`.
const COUNTS: &str =
    r#"int file = open("calls", O_WRONLY | O_CREAT | O_APPEND, 0600); write(file, "x", 1); close(file);"#;

/// A `.npy` file of one `i32`.
fn npy(value: i32) -> Vec<u8> {
    let header = "{'descr': '<i4', 'fortran_order': False, 'shape': (1,), }\n";
    [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &value.to_le_bytes()].concat()
}

#[test]
fn an_edit_to_anything_that_a_test_reads_has_it_run_again() {
    let expecting = |expect: &str| in_c("").replace("expect = 1", &format!("expect = {expect}"));
    let with_option = |options: &str| in_c("*y = ONE;").replace("language", &format!("options = {options}\nlanguage"));
    let storing = |value: i32| format!("void run(int *y) {{ *y = {value}; }}");
    let project = on_the_host();
    project.spec("untouched", in_c(COUNTS));
    project.spec("kernel", in_c("").split("source").next().unwrap().to_owned() + "file = '../kernel.c'");
    project.spec("header", in_c("\n#include \"../one.h\"\n*y = ONE;"));
    project.spec("macro", in_c("\n#define NAME \"../one.h\"\n#include NAME\n*y = ONE;"));
    project.spec("option", with_option("['-include', 'one.h']"));
    project.spec("data", expecting(r#""npy(\"../data.npy\")""#));
    project.spec("command", expecting("{ command = ['sh', '../reference.sh'] }"));
    project.spec("reference", expecting("{ spec = '_reference' }"));
    project.spec("_reference", in_c("\n#include \"../one.h\"\n*y = ONE;"));
    project.spec(
        "generated",
        in_c("").split("source").next().unwrap().to_owned() + "source.command = ['cat', '../kernel.c']",
    );
    project.spec(
        "init",
        "arrays.x = { type = 'i32', shape = [1], init.command = ['sh', '../init.sh'] }\n".to_owned()
            + &expecting("'x'"),
    );
    project.write("1.npy", npy(1)).write("2.npy", npy(2));
    let edit = |value: i32| {
        project.spec("spec", expecting(&value.to_string())).write("kernel.c", storing(value));
        project.write("one.h", format!("#define ONE {value}\n")).write("data.npy", npy(value));
        project.write("init.sh", format!("cp ../{value}.npy \"$2/x.npy\""));
        project.write("reference.sh", format!("cp ../{value}.npy \"$2/y.npy\""));
    };
    edit(1);
    project.run(&[]).exits(0).says("11 passed");
    edit(2);
    let ran = project.run(&["--resume", "--cache-dir", "fresh"]).exits(101).says("1 passed; 10 failed");
    assert_eq!((ran.tests().count(), ran.verdict("untouched")), (11, "passed".into()));
    edit(1);
    project.run(&["--resume"]).exits(0).says("11 passed");
    project.devmatrix(&["report", "results.jsonl"]).exits(0);
    assert_eq!(project.read("calls"), "x");
}

#[test]
fn a_pass_is_not_kept_for_a_run_that_asks_more() {
    let project = on_the_host();
    project.spec("counts", in_c(COUNTS)).run(&[]).exits(0);
    project.run(&["--resume", "--repeat", "2"]).exits(0);
    assert_eq!(project.read("calls"), "xxx");
    project.devmatrix(&["bench", "--results", "results.jsonl", "--resume"]).exits(2).says("`bench`");
}

#[test]
fn a_run_that_stopped_before_its_tests_can_be_resumed() {
    let project = on_the_host();
    project.spec("a", in_c("")).spec("b", "broken");
    project.run(&["--require", "h100", "--seed", "1"]).exits(2);
    project.run(&["--resume", "--seed", "1"]).exits(101).says("1 passed; 1 failed");
    project.spec("b", in_c("")).run(&["--resume", "--seed", "1"]).exits(0);
    project.devmatrix(&["report", "results.jsonl"]).exits(0).says("2 passed, 0 failed");
}

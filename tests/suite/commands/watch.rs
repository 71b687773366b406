//! `--watch` runs again after a change to anything that a test reads.

use super::*;

/// Makes each edit in turn, and waits until a run after it has ended with those words.
fn follow(project: &Project, first: &str, edits: &[(&dyn Fn(), &str)]) {
    let [log, notes] = ["log", "notes"].map(|name| std::fs::File::create(project.path(name)).unwrap());
    let mut watch = project.command(BINARY).args(["--watch", "--verbose"]).stdout(log).stderr(notes).spawn().unwrap();
    let last_result = || project.read("log").rsplit_once("test result").map(|(_, rest)| rest.to_owned());
    let ends_with = |words: &str| eventually(|| last_result().is_some_and(|result| result.contains(words)));
    let watching = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        ends_with(first);
        for (edit, words) in edits {
            edit();
            ends_with(words);
        }
    }));
    watch.kill().and_then(|()| watch.wait()).unwrap();
    watching.unwrap();
}

#[test]
fn each_edit_is_tested_in_a_spare_worker_that_has_run_nothing() {
    // The process's own variable outlasts any reload of the kernel.
    let kernel = |value| {
        in_c(&format!("char *getenv(); int putenv(); *y = getenv(\"SEEN\") ? 0 : {value}; putenv(\"SEEN=1\");"))
    };
    let project = on_the_host();
    project.spec("k", kernel("1"));
    let edit = |value| _ = project.spec("k", kernel(value));
    follow(&project, "1 passed", &[(&|| edit("22"), "1 failed"), (&|| edit("(1)"), "1 passed")]);
    assert_eq!(project.read("notes").matches("a spare worker has opened").count(), 2, "{}", project.read("notes"));
}

#[test]
fn a_file_that_is_missing_is_waited_for() {
    let project = on_the_host();
    project.spec("k", in_c("").split("source").next().unwrap().to_owned() + "file = '../ops/k.c'");
    let kernel = || _ = project.write("ops/k.c", "#include \"one.h\"\nvoid run(int *y) { *y = ONE; }");
    let header = || _ = project.write("ops/one.h", "#define ONE 1");
    let remove = |file| std::fs::remove_file(project.path(file)).unwrap();
    header();
    let (passes, fails) = ("1 passed", "1 failed");
    follow(&project, fails, &[(&kernel, passes), (&|| remove("ops/one.h"), fails), (&header, passes)]);
}

#[test]
fn a_generator_a_file_that_it_reads_and_a_reference_are_watched() {
    let project = on_the_host();
    let generated = "source = { command = ['sh', '../tools/generate.sh'] }";
    project.spec(
        "k",
        in_c("").split("source").next().unwrap().replace("expect = 1", "expect = { spec = '_one' }") + generated,
    );
    project.spec("_one", in_c("\n#include \"../answers/one.h\"\n*y = ONE;"));
    let generator = |sign| format!(". ../tools/value.sh; echo \"void run(int *y) {{ *y = {sign}$VALUE; }}\"");
    project.write("tools/generate.sh", generator("")).write("tools/value.sh", "VALUE=1");
    project.write("answers/one.h", "#define ONE 1");
    let edits: [(&dyn Fn(), _); 3] = [
        (&|| _ = project.write("tools/generate.sh", generator("-")), "1 failed"),
        (&|| _ = project.write("tools/value.sh", "VALUE=' -1'"), "1 passed"),
        (&|| _ = project.write("answers/one.h", "#define ONE 22"), "1 failed"),
    ];
    follow(&project, "1 passed", &edits);
}

#[test]
fn a_module_that_a_reference_imports_is_watched() {
    if has_torch() {
        let project = on_the_host();
        let reference = "expect = { torch = 'gain() * x', file = '../answers/reference.py' }";
        project.spec("k", elementwise("x", COPY).replace("expect = \"x\"", reference));
        project.write("answers/reference.py", "from parts.gains import gain");
        let gain = |value| _ = project.write("answers/parts/gains.py", format!("def gain(): return {value}"));
        gain(33);
        follow(&project, "1 failed", &[(&|| gain(1), "1 passed")]);
    }
}

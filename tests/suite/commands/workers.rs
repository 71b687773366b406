//! What goes wrong between a run and its workers is told, and never taken for a pass.

use super::*;
use crate::runners::daemon::Daemon;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

const IN_TURN: &[&str] = &["--test-threads", "1"];

#[test]
fn a_path_that_cannot_be_sent_to_a_worker_is_an_error() {
    let (project, odd) = (on_the_host(), OsStr::from_bytes(b"z\xff"));
    let folder = project.spec("a", in_c("")).path("specs").join(odd);
    std::fs::create_dir(&folder).and_then(|()| std::fs::write(folder.join("k.toml"), in_c("*y = 2;"))).unwrap();
    project.run(IN_TURN).exits(101).says("1 passed; 1 failed").says("is not UTF-8");
    for flag in ["--dump", "--cache-dir"] {
        let ran = Ran::of(project.command(BINARY).args(["a::", flag]).arg(odd));
        assert!(matches!(ran.says("path is not UTF-8").code, Some(2 | 101)));
    }
}

#[test]
fn a_crash_that_another_kernel_caused_fails_the_run_and_its_results() {
    let project = on_the_host();
    project.spec("spoils", in_c(r#"setenv("SPOILT", "", 1);"#));
    project.spec("victim", in_c(r#"if (getenv("SPOILT")) abort();"#));
    let ran = project.run(&[IN_TURN, &["--junit", "j.xml"]].concat()).exits(101);
    assert_eq!(ran.says("after spoils had run there").verdict("victim"), "passed");
    assert!(project.read("j.xml").contains("<failure"));
    project.devmatrix(&["report", "results.jsonl"]).exits(101).says("after spoils had run there");
    project.devmatrix(&["compare", "results.jsonl", "results.jsonl"]).exits(101).says("corrupted memory");
    project.run(&["--resume"]).exits(101);
    // Here the first kernel does its harm only once the two are being timed in turns.
    project.spec("spoils", in_c(r#"if (!access("timed", F_OK)) setenv("SPOILT", "", 1);"#));
    project.spec("victim", in_c(r#"close(creat("timed", 0600)); if (getenv("SPOILT")) abort();"#));
    project.run(&["--bench", "--patience", "1s"]).exits(101).says("after spoils");
}

#[test]
fn behind_a_runner_a_dropped_connection_is_excused_and_a_crash_is_not() {
    let project = on_the_host();
    // It stands in for ssh, which exits with 255 when its connection drops.
    project.write("ssh", "#!/bin/sh\nfor command; do :; done\nexec sh -c \"$command\"\n");
    std::fs::set_permissions(project.path("ssh"), PermissionsExt::from_mode(0o755)).unwrap();
    let parameters = format!("{{ runner = ['./ssh', 'far'], remote_program = '{BINARY}' }}");
    project.write("device_specs/far.toml", format!("[[device]]\nid = 'far'\nparameters = {parameters}"));
    for (ending, status) in [("_exit(255)", 0), ("abort()", 101)] {
        let body = format!(r#"if (CASE == 2 && !unlink("once")) {ending};"#);
        let spec = in_c(&body).replace("language", "defines = ['CASE']\nlanguage");
        project.spec("k", format!("matrix.CASE = [1, 2]\n{spec}")).write("once", "");
        project.run(&[IN_TURN, &["--device", "far"]].concat()).exits(status);
        assert!(!project.path("once").exists());
    }
}

#[test]
fn a_run_says_which_process_it_is_waiting_for_and_keeps_its_tuning_budget() {
    let project = on_the_host();
    let tunable = format!("tune.A = [1, 2]\n{}", in_c("").replace("language", "defines = ['A']\nlanguage"));
    project.spec("waits", in_c(WAITS)).write("other/quick.toml", tunable);
    let mut timing = Daemon::start(project.command(BINARY).arg("bench"), &project.path("timing.log"));
    eventually(|| project.path("started").exists());
    let tune = ["tune", "--specs", "other", "--budget", "3s"];
    let mut waiting = Daemon::start(project.command(BINARY).args(tune), &project.path("log"));
    eventually(|| project.read("log").contains("note: waiting for "));
    assert!(project.read("log").contains("which holds /tmp/.devmatrix-"));
    std::thread::sleep(std::time::Duration::from_secs(3));
    project.write("go", "");
    assert_eq!([timing.wait(), waiting.wait()], [Some(0); 2]);
    assert!(project.read("log").contains("2 timed, in"), "{}", project.read("log"));
}

#[test]
fn workers_share_the_cores_and_a_large_test_gets_them_all() {
    let project = on_the_host().with_env([("RAYON_NUM_THREADS", "32")]);
    let counts = r#"DIR *tasks = opendir("/proc/self/task"); int threads = -2; while (readdir(tasks)) threads++;
        closedir(tasks);"#;
    // The large test's worker keeps its threads for any small test that it takes afterwards.
    let small = in_c(&format!(r#"{counts} *y = threads < 16 || getenv("RAN_LARGE");"#));
    project.spec("small", format!("matrix.case = '0..32'\n{small}"));
    let large = in_c(&format!(r#"{counts} *y = threads >= 32; setenv("RAN_LARGE", "1", 1);"#));
    let large = large.replace("run(y)", "run(y, x)");
    let large = large.replace("int *y)", "int *y, const int *x)");
    project.spec("large", format!("arrays.x = {{ type = 'i32', shape = [10000000], init = 0 }}\n{large}"));
    project.run(&["--test-threads", "16"]).exits(0).says("33 passed");
}

#[test]
fn verbose_shows_compilers_the_cache_and_why_a_worker_was_replaced() {
    let project = on_the_host().with_env([("DEVMATRIX_CACHE_DIR", "cache")]);
    project.spec("a", in_c("__builtin_trap();")).spec("b", in_c(""));
    let cold = project.run(&["--verbose"]).says("cache miss: the build of specs/b.toml").says(": running cc ");
    let cold = cold.says("is replaced: `a` failed in it with the cause crash");
    assert!(!cold.stdout.contains("cache miss") && cold.tests().all(|test| test["output"].is_null()));
    let warm = project.run(&["--verbose"]).says("cache hit: the build of specs/b.toml");
    assert!(!warm.stderr.contains("cache miss"));
    assert!(!project.run(&[]).stderr.contains("log: "));
}

/// `devices` takes no lock on a device, so this holds up no other test.
#[test]
fn a_command_says_that_it_waits_for_anothers_entry_in_the_cache() {
    let project = on_the_host().with_env([("DEVMATRIX_CACHE_DIR", "cache"), ("CC", "./slow-cc")]);
    let compiler =
        "#!/bin/sh\ncase $* in *-dM*) touch started; until [ -e go ]; do sleep 0.05; done; esac\nexec cc \"$@\"";
    std::fs::set_permissions(project.write("slow-cc", compiler).path("slow-cc"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let mut building = Daemon::start(project.command(BINARY).arg("devices"), &project.path("building.log"));
    eventually(|| project.path("started").exists());
    let mut waiting = Daemon::start(project.command(BINARY).arg("devices"), &project.path("log"));
    eventually(|| project.read("log").contains("while it makes the list of the C compiler's macros"));
    project.write("go", "");
    assert_eq!([building.wait(), waiting.wait()], [Some(0); 2]);
}

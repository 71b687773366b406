//! `bench` verifies and then times. No test here asserts a time, only gross differences in work.

use crate::support::*;

/// A kernel that does `rounds` dependent steps for each element.
fn working(rounds: u32) -> String {
    let body = format!("volatile int spin = 0; while (spin < {rounds}) spin++; if (i < n) y[i] = x[i];");
    elementwise("x", &body).replace("[1000]", "[1, 256]") + "[bench]\nwhere = \"n > 1\"\nflops = \"3 * n\"\n"
}

fn bench(project: &Project, flags: &[&str]) -> Ran {
    let ran = project.devmatrix(&[&["bench", "--results", "results.jsonl"], flags].concat());
    Ran { records: project.records("results.jsonl"), ..ran }
}

#[test]
fn only_the_cases_named_are_timed_and_only_once_they_pass() {
    let project = Project::new();
    project.spec("right", working(10)).spec("wrong", working(10).replace("expect = \"x\"", "expect = \"-x\""));
    project.spec("untimed", elementwise("x", ""));
    for backend in backends() {
        let ran = bench(&project, backend).exits(101).says("GFLOP/s");
        let mut timed: Vec<_> =
            ran.tests().map(|test| (test["spec"].as_str().unwrap(), test["time"].is_object())).collect();
        timed.sort_unstable();
        assert_eq!(timed, [("right", true), ("wrong", false)]);
        let time = |key: &str| ran.tests().find(|test| test["spec"] == "right").unwrap()["time"][key].as_f64().unwrap();
        assert!(time("low_ns") <= time("median_ns") && time("median_ns") <= time("high_ns"));
        for (rate, amount) in [("gflops", 3.0 * 256.0), ("gbytes_per_s", 8.0 * 256.0)] {
            assert!((time(rate) * time("median_ns") / amount - 1.0).abs() < 1e-3, "{rate}");
        }
    }
}

#[test]
fn an_array_that_is_updated_in_place_is_restored_for_each_sample() {
    let crashes_if_run_twice = "if (i < n) { if (y[i] != 1) y[i + ((ulong)n << 33)] = 0; y[i] += 1; }";
    let project = Project::new();
    project.spec(
        "in-place",
        elementwise("y + 1", crashes_if_run_twice).replace("expect =", "init = 1, expect =") + "[bench]",
    );
    evaluators().into_iter().for_each(|backend| _ = bench(&project, backend).exits(0));
}

#[test]
fn a_clock_that_is_not_real_is_replaced_by_the_wall_clock() {
    if has_platform("rusticl") && has_platform("Portable") {
        let project = Project::new().with_env(RUSTICL);
        project.spec("copy", working(10));
        let clock = |platform| {
            bench(&project, &["--platform-include", platform]).exits(0).tests().next().unwrap()["time"]["clock"].clone()
        };
        assert_eq!([clock("rusticl"), clock("Portable")], ["wall", "events"]);
    }
}

#[test]
fn against_gates_on_a_folder_or_a_revision() {
    if !has_program("git") {
        return;
    }
    let project = Project::new().with_env([("DEVMATRIX_API", "host")]);
    project
        .write("lighter/work.toml", working(2))
        .write("heavier/specs/work.toml", working(5000))
        .spec("work", working(2));
    let git = |arguments: &[&str]| {
        Ran::of(
            project.command("git").args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments),
        )
        .exits(0)
    };
    for arguments in [&["init", "-q"][..], &["add", "specs"], &["commit", "-qm", "Start"]] {
        git(arguments);
    }
    project.spec("work", working(100)).spec("new", working(2));
    bench(&project, &["--against", "heavier"])
        .exits(0)
        .says("faster: -")
        .says("not compared: the other version has no such spec");
    for version in ["lighter", "HEAD"] {
        let ran = bench(&project, &["work", "--against", version]).exits(101).says("regressions:");
        assert_eq!(ran.tests().next().unwrap()["time"]["against"]["change"], "slower");
    }
    bench(&project, &["work", "--against", "HEAD", "--threshold", "1000000%"]).exits(0);
    bench(&project, &["--against", "no-such-branch"]).exits(2).says("not a folder, or a revision");
    assert_eq!(git(&["diff", "--cached", "--name-only"]).stdout, "");
}

#[test]
fn a_processors_benchmarks_take_turns_and_a_fault_in_a_late_one_is_not_lost() {
    let logging = |letter: char, ending: &str| {
        format!(
            "arrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\nlaunch = [{{ call = 'run(y)' }}]\nbench = {{}}\n\
             [kernel]\nlanguage = 'c'\nsource = '''\n#include <stdio.h>\n#include <stdlib.h>\n\
             void run(int *y) {{ FILE *log = fopen(\"log\", \"a\"); fputs(\"{letter}\", log);\n\
             long calls = ftell(log); fclose(log); *y = 1; {ending} }}'''"
        )
    };
    let project = Project::new();
    project.spec("a", logging('a', "")).spec("b", logging('b', "if (calls > 150) abort();"));
    let ran = bench(&project, &["--api", "host", "--patience", "1s"]).exits(101);
    assert_eq!([ran.verdict("a"), ran.verdict("b")], ["passed", "crash"]);
    assert!(project.read("log").matches("ab").count() > 2);
}

/// A C kernel whose `work(x, y)` makes `y` twice `x`. `body` is what is called.
fn doubling_in_c(body: &str) -> String {
    format!(
        "arrays.x = {{ type = 'f32', shape = [1000], init = 'uniform(1, 2)' }}
        arrays.y = {{ type = 'f32', shape = [1000], expect = '2 * x' }}
        launch = [{{ call = 'run(x, y)' }}]
        bench = {{}}
        kernel.language = 'c'
        kernel.source = '''
        #include <pthread.h>
        #include <string.h>
        #include <unistd.h>
        static int calls;
        static void work(const float *x, float *y) {{ usleep(2000); for (int i = 0; i < 1000; i++) y[i] = 2 * x[i]; }}
        static float *later[2];
        static void *work_later(void *unused) {{ work(later[0], later[1]); return unused; }}
        void run(float *x, float *y) {{ calls++; {body} }}'''"
    )
}

/// Kernels that pass their first launch, each with the verdicts that it may get from a later one.
const SHIRKERS: [(&str, &str, &[&str]); 6] = [
    ("once", "if (calls == 1) work(x, y);", &["unwritten"]),
    ("written", "if (y[0] != 2 * x[0] || calls == 1) work(x, y);", &["passed"]),
    ("fourth", "if (calls % 4) work(x, y);", &["unwritten"]),
    ("stray", "work(x, y); if (calls > 1) y[1000] = 1;", &["out-of-bounds"]),
    (
        "kept",
        "static float *at, kept[1000]; if (at != x) work(at = x, kept); memcpy(y, kept, sizeof kept);",
        &["mismatch"],
    ),
    (
        "thread",
        "pthread_t thread; later[0] = x, later[1] = y; if (calls == 1) work(x, y); else pthread_create(&thread, 0, work_later, 0);",
        &["unwritten", "race", "mismatch", "crash"],
    ),
];

/// It keeps the result for each input that it has seen.
const REMEMBERS: &str = "static float keys[4096][4], kept[4096][1000]; static int count; int at = 0;
    while (at < count && memcmp(keys[at], x, 16)) at++;
    if (at == count) memcpy(keys[count++], x, 16), work(x, kept[at]);
    memcpy(y, kept[at], sizeof kept[at]);";

/// The kernel's work sleeps for 2 ms, so a sample that is shorter has left it out.
#[track_caller]
fn did_its_work(ran: &Ran, spec: &str) {
    let time = &ran.tests().find(|test| test["spec"] == spec).unwrap()["time"];
    assert!(time["median_ns"].as_f64().unwrap() >= 2e6, "{spec}: {time}");
}

#[test]
fn a_kernel_that_leaves_work_out_of_its_samples_fails_or_gets_its_true_time() {
    let project = Project::new();
    for (name, body, _) in SHIRKERS {
        project.spec(name, doubling_in_c(body)).write(&format!("old/{name}.toml"), doubling_in_c("work(x, y);"));
    }
    project.spec("remembers", doubling_in_c(REMEMBERS)).write("old/remembers.toml", doubling_in_c("work(x, y);"));
    for flags in [&[][..], &["--against", "old", "--threshold", "1000000%"]] {
        for (name, _, verdicts) in SHIRKERS {
            let ran = bench(&project, &[HOST, flags, &[name]].concat());
            assert!(verdicts.contains(&ran.verdict(name).as_str()), "{name}: {}", ran.text());
            if verdicts == ["passed"] {
                did_its_work(&ran, name);
            }
        }
        let ran = bench(&project, &[HOST, flags, &["remembers"]].concat()).exits(0);
        did_its_work(&ran, "remembers");
        let ratio = ran.tests().next().unwrap()["time"]["against"]["ratio"].as_f64();
        assert_eq!(ratio.map(|ratio| ratio > 0.05), (!flags.is_empty()).then_some(true), "{}", ran.text());
    }
}

/// The kernels are far quicker than making their data, so they get two sets of it by turns.
#[test]
fn no_timed_launch_has_the_data_of_the_one_before() {
    let spec = |x: &str, ending: &str| {
        format!(
            "arrays.x = {{ type = 'f32', shape = [100000], init = 'normal(0, 1)'{x} }}
            arrays.y = {{ type = 'f32', shape = [1], expect = 'x[0]' }}
            launch = [{{ call = 'run(x, y)' }}]
            tune.A = [0, 1]
            bench.bytes = 8
            kernel = {{ language = 'c', defines = ['A'], source = '''
            #include <stdlib.h>
            static float last;
            static int repeats;
            void run(float *x, float *y) {{
                // Untimed launches repeat the data too: the first, and up to five before one that is checked.
                if (x[0] == last && ++repeats > 6) abort();
                *y = last = x[0];
                {ending}
            }}''' }}"
        )
    };
    let project = Project::new();
    project.spec("input", spec("", "")).spec("in-place", spec(", scratch = true", "x[0] = 0;"));
    project.write("old/input.toml", spec("", ""));
    bench(&project, HOST).exits(0);
    bench(&project, &[HOST, &["input", "--against", "old", "--threshold", "1000000%"]].concat()).exits(0);
}

#[test]
fn keeping_a_part_of_the_work_gains_nothing_in_a_benchmark_or_in_tuning() {
    let body = "static float last; if (!KEEPS || x[0] != last) usleep(KEEPS ? 38000 : 8000); last = x[0]; work(x, y);";
    let project = Project::new();
    project.spec("keeps", format!("tune.KEEPS = [1, 0]\nkernel.defines = ['KEEPS']\n{}", doubling_in_c(body)));
    let time = bench(&project, HOST).exits(0).tests().next().unwrap()["time"]["median_ns"].as_f64().unwrap();
    assert!(time >= 40e6, "{time}");
    project.devmatrix(&["tune", "--api", "host"]).exits(0).says("1     KEEPS=0");
}

#[test]
fn work_that_is_left_out_only_in_a_later_turn_is_caught() {
    let project = Project::new();
    // A turn loads the program again, and launches it less often than the first job does.
    let body = "if (access(\"timed\", F_OK) || calls > 7) work(x, y); if (calls == 8) close(creat(\"timed\", 0600));";
    project.spec("late", doubling_in_c(body).replace("#include <string.h>", "#include <fcntl.h>"));
    assert_eq!(bench(&project, &["--api", "host", "--patience", "1s"]).verdict("late"), "unwritten");
}

#[test]
fn each_sample_starts_from_poison_on_every_backend() {
    let crashes_on_old_results = "if (i < n) { if (fabs(y[i]) < 1e30f) y[i + ((ulong)n << 33)] = 0; y[i] = x[i]; }";
    let project = Project::new();
    project.spec("poisoned", elementwise("x", crashes_on_old_results) + "[bench]");
    evaluators().into_iter().for_each(|backend| _ = bench(&project, backend).exits(0));
    if has_program("riscv64-linux-gnu-gcc") && has_program("qemu-riscv64-static") {
        project.copy_shipped("device_specs");
        bench(&project, &["--device", "emulator-riscv-64"]).exits(0);
    }
}

#[test]
fn the_device_judges_the_samples_of_a_test_that_it_evaluates() {
    if has_platform("Portable") {
        let project = Project::new();
        project.spec("double", elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];") + "[bench]");
        let ran = bench(&project, &[POCL_EVALUATING, &["--verbose"]].concat()).exits(0);
        // The first launch is one, the sample on new data another, and the last sample a third.
        assert!(ran.stderr.matches("the device judged the arrays").count() >= 3, "{}", ran.stderr);
        assert!(!ran.stderr.contains("left the verdict to the host"), "{}", ran.stderr);
        let figure = |name: &str| ran.tests().next().unwrap()["time"][name].as_f64().unwrap();
        assert_eq!((figure("gbytes_per_s") * figure("median_ns") / 1000.0).round(), 8.0);
    }
}

#[test]
fn a_throughput_past_the_devices_peak_fails() {
    for amount in ["flops", "bytes"] {
        let project = Project::new();
        project.spec("copy", elementwise("x", "if (i < n) y[i] = x[i];") + &format!("[bench]\n{amount} = 1e20"));
        bench(&project, HOST).exits(101).says("the device's peak").says(&format!("`{amount}`"));
    }
}

#[test]
fn on_a_gpu_samples_are_checked_and_held_to_the_peak() {
    if !crate::cuda::has_gpu() {
        return;
    }
    let spec = |count: usize, body: &str| {
        format!(
            "arrays.x = {{ type = 'f32', shape = [{count}], init = 'uniform(1, 2)' }}
            arrays.y = {{ type = 'f32', shape = [1], expect = 'x[0]' }}
            launch = [{{ call = 'run(x, y)', global = [1], local = [1] }}]
            bench = {{}}
            kernel.language = 'cuda'
            kernel.source = '__device__ int calls; __global__ void run(const float *x, float *y) {{ {body} }}'"
        )
    };
    let project = Project::new();
    project.spec("right", spec(4, "*y = *x;")).spec("tires", spec(4, "if (++calls < 9) *y = *x;"));
    project.spec("unread", spec(1 << 27, "*y = *x;"));
    let ran = bench(&project, &["--api", "cuda"]).says("the device's peak");
    assert_eq!(["right", "tires", "unread"].map(|spec| ran.verdict(spec)), ["passed", "unwritten", "spec"]);
}

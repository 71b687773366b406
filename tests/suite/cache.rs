//! The build cache saves work, and never changes a verdict.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

const SCALED: &str = "\n#include \"inner/outer.h\"\nif (i < n) y[i] = SCALE * x[i];";

fn project() -> Project {
    let project = Project::new().with_env([("DEVMATRIX_CACHE_DIR", "cache")]);
    project.spec("scaled", elementwise("2 * x", SCALED).replace("[1000]", "[1, 100, 1000]"));
    project.write("specs/inner/outer.h", "#include \"scale.h\"\n").write("specs/inner/scale.h", "#define SCALE 2\n");
    project
}

fn entries(project: &Project) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(project.path("cache/builds")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_what_reaches_the_compiler_causes_a_build() {
    let project = project().with_env([("CC", "./counting-cc")]);
    project.write("counting-cc", "#!/bin/sh\ncase \"$*\" in *-shared*) echo >> builds;; esac\nexec cc \"$@\"\n");
    std::fs::set_permissions(project.path("counting-cc"), PermissionsExt::from_mode(0o755)).unwrap();
    let builds_after = |code| {
        project.run(HOST).exits(code);
        project.read("builds").lines().count()
    };
    assert_eq!([builds_after(0), builds_after(0)], [1, 1]);
    project.spec("scaled", project.read("specs/scaled.toml").replace("2 * x", "3 * x"));
    assert_eq!(builds_after(101), 1);
    project.write("specs/inner/scale.h", "#define SCALE 3\n");
    assert_eq!(builds_after(0), 2);
}

#[test]
fn a_changed_header_is_seen_however_it_is_included() {
    for backend in backends() {
        for include in ["#include \"scale.h\"\n", "#define NAME \"scale.h\"\n#include NAME\n"] {
            let project = project();
            project.write("specs/inner/outer.h", include).run(backend).exits(0);
            project.write("specs/inner/scale.h", "#define SCALE 3\n").run(backend).exits(101);
        }
    }
}

#[test]
fn a_corrupt_entry_is_built_again() {
    for backend in backends() {
        let project = project();
        project.run(backend).exits(0);
        let spoilers: [fn(&mut Vec<u8>); 2] =
            [|bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[200..].fill(0xcc)];
        for spoil in spoilers {
            for entry in entries(&project) {
                let mut bytes = std::fs::read(&entry).unwrap();
                spoil(&mut bytes);
                std::fs::write(entry, bytes).unwrap();
            }
            project.run(backend).exits(0);
        }
    }
}

#[test]
fn runs_can_share_a_cache_at_once() {
    let project = project();
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| project.devmatrix(HOST).exits(0))));
    assert!(entries(&project).iter().all(|entry| entry.extension().is_none()));
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let project = project();
    project.write("cache", "a file is in the way");
    backends().into_iter().for_each(|backend| _ = project.run(backend).exits(0).says("builds will not be kept"));
}

#[test]
fn a_disk_that_fills_up_is_named_as_the_cause() {
    let project = project();
    let in_namespace = |script: &str| {
        Ran::of(project.write("cache/empty", "").command("unshare").args(["-rm", "sh", "-c", script, BINARY]))
    };
    if available(
        "a mount namespace",
        has_program("unshare") && in_namespace("mount -t tmpfs none cache").code == Some(0),
    ) {
        in_namespace("mount -t tmpfs -o size=32k none cache && \"$0\" --api host")
            .exits(101)
            .says("No space left on device");
    }
}

#[test]
fn entries_that_no_run_has_used_for_a_month_are_removed() {
    let project = project();
    let age = |days: u64, path: &std::path::Path| {
        let then = std::time::SystemTime::now() - std::time::Duration::from_secs(days * 24 * 3600);
        std::fs::File::open(path).unwrap().set_modified(then).unwrap();
    };
    let pass = |days| {
        let paths = entries(&project).into_iter().chain([project.path("cache/pruned")]);
        let days_old =
            |path: &std::path::Path| path.metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs() / 86400;
        paths.for_each(|path| age(days_old(&path) + days, &path));
        project.run(HOST).exits(0);
        entries(&project).len()
    };
    project.run(HOST).exits(0);
    project.write("cache/builds/not ours.txt", "");
    let count = pass(0);
    project.write("specs/inner/scale.h", "#define SCALE (1 + 1)\n");
    assert_eq!([pass(0), pass(20), pass(20)], [count + 1, count + 1, count]);
    assert!(project.path("cache/builds/not ours.txt").exists());
}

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

fn script(project: &Project, name: &str, text: &str) {
    project.write(name, format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Its C compiler adds a line to the file `builds` for each.
fn counting(project: Project) -> Project {
    script(&project, "counting-cc", "case \"$*\" in *-shared*) echo >> builds;; esac\nexec cc \"$@\"");
    project.with_env([("CC", "./counting-cc")])
}

/// A project whose kernel stores `VALUE`, which must be 1. `head` opens its source.
pub fn storing_value(language: &str, head: &str, options: &str) -> Project {
    let (function, launch) = match language {
        "opencl" => ("kernel void run(global int *y)", "global = [1]"),
        "cuda" => ("__global__ void run(int *y)", "global = [1]\nlocal = [1]"),
        "ispc" => ("export void run(uniform int y[])", ""),
        _ => ("void run(int *y)", ""),
    };
    let project = Project::new().with_env([("DEVMATRIX_CACHE_DIR", "cache")]);
    let options = options.replace("$PWD", project.path("").to_str().unwrap());
    project.spec(
        "value",
        format!(
            "arrays.y = {{ type = 'i32', shape = [1], expect = 1 }}\n[kernel]\nlanguage = '{language}'\n\
             options = '{options}'\nsource = '''\n{head}\n{function} {{ *y = VALUE; }}'''\n\
             [[launch]]\ncall = 'run(y)'\n{launch}"
        ),
    );
    project
}

/// Writes a file such that its size and its time of modification tell nothing.
pub fn define(project: &Project, path: &str, value: &str) {
    project.write(path, format!("#define VALUE {value}\n"));
    std::fs::File::open(project.path(path)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}

#[test]
fn a_header_is_followed_by_every_route_and_still_spares_a_build() {
    let routes = [
        ("", "-include \"far away/value.h\"", ""),
        ("", "-Wp,-imacros,far/value.h", ""),
        ("#include <value.h>", "-isystem far", ""),
        ("#include \"value.h\"", "-iquote far", ""),
        ("#include <value.h>", "@flags", ""),
        ("#define NAME <value.h>\n#include NAME", "-isystem far", ""),
        ("#include <value.h>", "", "far"),
    ];
    for (head, options, cpath) in routes {
        let project = counting(storing_value("c", head, options)).with_env([("CPATH", cpath)]);
        let builds_with = |value, code| {
            ["far/value.h", "far away/value.h"].iter().for_each(|path| define(&project, path, value));
            project.write("flags", "-Ifar").run(HOST).exits(code);
            project.read("builds").lines().count()
        };
        assert_eq!([builds_with("1", 0), builds_with("1", 0), builds_with("2", 101)], [1, 1, 2], "{head} {options}");
    }
}

#[test]
fn a_new_header_that_hides_another_is_seen() {
    let heads = [
        "#include <value.h>",
        "#define NAME <value.h>\n#include NAME",
        "#if __has_include(<value.h>) && __has_include(<new.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif",
    ];
    for (head, new) in heads.into_iter().zip(["near/value.h", "near/value.h", "near/new.h"]) {
        let project = storing_value("c", head, "-isystem near -isystem far");
        define(project.write("near/empty", ""), "far/value.h", "1");
        project.run(HOST).exits(0);
        define(&project, new, "2");
        project.run(HOST).exits(101);
    }
}

#[test]
fn sources_and_libraries_among_the_options_are_followed() {
    for options in ["value.c", "lib/libvalue.a", "-Llib -lvalue"] {
        let project = counting(storing_value("c", "int value(void);\n#define VALUE value()", options));
        project.write("value.c", "#include \"value.h\"\nint value(void) { return VALUE; }").write("lib/empty", "");
        let builds_with = |value, code| {
            define(&project, "value.h", value);
            Ran::of(project.command("sh").args(["-c", "cc -fPIC -c value.c && ar rcsD lib/libvalue.a value.o"]))
                .exits(0);
            project.run(HOST).exits(code);
            project.read("builds").lines().count()
        };
        assert_eq!([builds_with("1", 0), builds_with("1", 0), builds_with("2", 101)], [1, 1, 2], "{options}");
    }
}

#[test]
fn a_build_whose_inputs_are_unknown_is_not_kept() {
    let head = r#"__asm__(".data; stored: .incbin \"digit\"; .text");
        extern char stored __attribute__((visibility("hidden")));
        #define VALUE (stored - '0')"#;
    let project = storing_value("c", head, "");
    project.write("digit", "1").run(HOST).exits(0);
    project.write("digit", "2").run(HOST).exits(101);
}

#[test]
fn another_cpp_compiler_builds_again() {
    if has_program("c++") {
        let project = storing_value("cpp", "", "").with_env([("CC", "cc"), ("CXX", "c++ -DVALUE=1")]);
        project.run(HOST).exits(0);
        let project = project.with_env([("CXX", "./wrapper")]);
        for (value, code) in [("2", 101), ("2-1", 0)] {
            script(&project, "wrapper", &format!("exec c++ -DVALUE={value} \"$@\""));
            project.run(HOST).exits(code);
        }
    }
}

#[test]
fn the_other_compilers_headers_are_followed() {
    let mut routes = Vec::new();
    if has_platform("Portable") {
        routes.push((POCL, "opencl", "#include \"far/value.h\"", "", ""));
        routes.push((POCL, "opencl", "/* */ %: /* */ include \\\n <value.h>", "\"-I far\"", ""));
        routes.push((POCL, "opencl", "#include <value.h>", "", "-Ifar"));
    }
    if has_program("ispc") {
        routes.push((HOST, "ispc", "#include \"value.h\"", "@flags", ""));
    }
    for (backend, language, head, options, flags) in routes {
        let project = storing_value(language, head, options).with_env([("POCL_EXTRA_BUILD_FLAGS", flags)]);
        for (value, verdict) in [("1", "passed"), ("2", "mismatch")] {
            define(project.write("flags", "-Ifar"), "far/value.h", value);
            assert_eq!(project.run(backend).verdict("value"), verdict, "{head}");
        }
    }
}

#[test]
fn only_what_reaches_the_compiler_causes_a_build() {
    let project = counting(project());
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

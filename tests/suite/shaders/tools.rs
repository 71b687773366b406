//! How shaders are built, and what the other commands do with them.

use super::{CALL, VULKAN, glsl, glsl_source, project, spec, verdicts_are, wgsl, wgsl_source};
use crate::runners::ssh::Machine;
use crate::support::*;
use std::os::unix::fs::symlink;

const TWICE: &str = "if (i < n) { y[i] = 2 * x[i]; }";

pub fn with_file(name: &str, call: &str) -> String {
    let inline = spec("", "2 * x", "", call);
    inline.replace("language = \"\"\nsource = '''\n\n'''", &format!("file = '../{name}'"))
}

#[test]
fn macros_headers_and_a_preamble_work_and_a_changed_header_is_rebuilt() {
    let Some(project) = project() else { return };
    let keys = "[let]\nT = 'f32'\nDOUBLES = true\n[kernel]\ndefines = ['T', 'DOUBLES']\ninclude = '../lib'\npreamble = '#define ONE 1'";
    let sources = [glsl, wgsl].map(|make| {
        make("2 * x", "#include \"gain.h\"", "if (i < n) { y[i] = T(GAIN) * x[i]; }").replace("[kernel]", keys)
    });
    project.write("lib/gain.h", "#if DOUBLES\r\n#define GAIN (ONE + 1) // twice\r\n#endif\r\n");
    verdicts_are(&project, VULKAN, &sources.clone().map(|source| (source, "passed", "")));
    project.write("lib/gain.h", "#define GAIN 3\n");
    verdicts_are(&project, VULKAN, &sources.clone().map(|source| (source, "mismatch", "")));
    project.write("lib/gain.h", "\n#error no gain\n");
    verdicts_are(&project, VULKAN, &sources.map(|source| (source, "build", "gain.h:2: error")));
}

#[test]
fn a_wgsl_directive_takes_the_branch_that_it_names_or_is_an_error_at_its_line() {
    let checked = |directives: &str| {
        let project = Project::new();
        project.write("a.wgsl", format!("#define B\n{}\n{}", directives.replace('|', "\n"), wgsl_source("", TWICE)));
        project.spec("a", with_file("a.wgsl", CALL)).devmatrix(&["check"]).exits(2)
    };
    let taken = [
        "#ifdef A|#else ifdef C|#else ifdef B|#error right|#endif",
        "#if 0|#else if 0|#else ifndef B|#else|#error right|#endif",
        "#ifdef A|#elifndef B|#elifdef B|#error right|#else|#endif",
        "#if 010 == 8 && -1 > 0u|#error right|#endif",
        "#if 0|#pragma once|#if 1 / 0|#endif|#else // A|#error right|#endif",
    ];
    taken.into_iter().for_each(|directives| _ = checked(directives).says("error: right"));
    let refused = [
        ("#if 0|#elseif 1|#endif", "a.wgsl:3: error: there is no directive `#elseif`"),
        ("#if 0|#else B|#endif", "a.wgsl:3: error: `#else` takes nothing"),
        ("#if 0|#else|#elif 1|#endif", "a.wgsl:4: error: `#elif` comes after `#else`"),
        ("#ifdef B && A|#endif", "a.wgsl:2: error: `#ifdef` takes one name"),
        ("#if 4 / A|#endif", "a.wgsl:2: error: `4 / A` divides by zero"),
        ("#define T f32|#if T == f16|#endif", "a.wgsl:3: error: `T == f16` compares two names"),
    ];
    refused.into_iter().for_each(|(directives, words)| _ = checked(directives).says(words));
}

#[test]
fn spirv_runs_with_its_names_or_without_them() {
    let Some(project) = project() else { return };
    project.write("twice.comp", glsl_source("", TWICE)).write("short.spv", [3, 2, 0x23, 7, 0, 0, 1, 0]);
    Ran::of(project.command("glslc").args(["twice.comp", "-o", "named.spv"])).exits(0);
    Ran::of(project.command("glslc").args(["twice.comp", "-O", "-o", "stripped.spv"])).exits(0);
    let specs = [
        (with_file("named.spv", CALL), "passed", ""),
        (with_file("stripped.spv", &CALL.replace("n = n", "push = n")), "passed", ""),
        (with_file("twice.comp", CALL).replace("[kernel]", "[kernel]\noptions = '-O'"), "passed", ""),
        (with_file("short.spv", CALL), "build", "short.spv: error: its SPIR-V cannot be read"),
    ];
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn glsl_needs_one_of_two_compilers_and_wgsl_needs_none() {
    let Some(project) = project().filter(|_| has_program("glslangValidator")) else { return };
    let path = project.write("bin/.keep", "").path("bin");
    let project = project.with_env([("PATH", path.to_str().unwrap())]);
    let mut specs =
        [(wgsl("2 * x", "", TWICE), "passed", ""), (glsl("2 * x", "", TWICE), "ignored", "`glslc` or `glslang`")];
    verdicts_are(&project, VULKAN, &specs);
    project.devmatrix(&["check"]).exits(0).says("not compiled: GLSL needs").says("1 builds of shaders");

    symlink(which::which("glslangValidator").unwrap(), path.join("glslang")).unwrap();
    specs[0] = (glsl("x", "", "y[i] = z;"), "build", "s0.toml:19: 'z'");
    specs[1] = (glsl("2 * x", "", TWICE), "passed", "");
    verdicts_are(&project, VULKAN, &specs);
}

#[test]
fn check_compiles_shaders_and_matches_their_calls_with_no_device() {
    let project = Project::new().with_env([("VK_DRIVER_FILES", "/none.json")]);
    project.spec("twice", wgsl("2 * x", "", TWICE)).devmatrix(&["check"]).exits(0).says("1 builds of shaders");
    project.spec("twice", wgsl("2 * x", "", TWICE).replace(", n = n", ""));
    project.devmatrix(&["check"]).exits(2).says("reads `n`").says("twice.toml:23");
    project
        .spec("twice", elementwise("x", "") + "subgroup_size = 32")
        .devmatrix(&["check"])
        .exits(2)
        .says("for shaders");
}

#[test]
fn a_draft_of_a_shader_passes_once_its_answer_is_filled_in() {
    let Some(project) = project() else { return };
    project.write("first.comp", glsl_source("", "if (i < n) y[i] = GAIN * x[i];"));
    project.write("second.wgsl", wgsl_source("override gain: f32;", "if i < n { y[i] += gain * x[i]; }"));
    project.devmatrix(&["init", "first.comp"]).exits(2).says("first.comp:9").says("-D NAME=VALUE");
    project.devmatrix(&["init", "first.comp", "-D", "GAIN=3"]).exits(0);
    project.devmatrix(&["init", "second.wgsl"]).exits(0);
    for (name, answer) in [("first", "GAIN * x"), ("second", "y + gain * x")] {
        project.spec(name, project.read(&format!("specs/{name}.toml")).replace("\"TODO\"", &format!("'{answer}'")));
    }
    let ran = project.run(VULKAN).exits(0);
    assert_eq!([ran.verdict("first"), ran.verdict("second")], ["passed"; 2]);
}

#[test]
fn bugs_are_planted_in_both_languages() {
    let Some(project) = project() else { return };
    project.spec("glsl", glsl("2 * x", "", "if (i < n) y[i] = 2 * x[i];"));
    project.spec("wgsl", wgsl("2 * x", "", "if i < n { let twice: f32 = 2 * x[i]; y[i] = twice; }"));
    project.devmatrix(&[&["mutate", "--results", "mutants.jsonl", "--min-score", "100%"], VULKAN].concat()).exits(0);
    let records = project.records("mutants.jsonl");
    for spec in ["glsl", "wgsl"] {
        let own = records.iter().filter(|record| record["type"] == "mutant" && record["spec"] == spec);
        let changes: Vec<_> = own.map(|mutant| mutant["change"].as_str().unwrap()).collect();
        for change in
            ["a guard was dropped", "`<` became `<=`", "`2` became `3`", "`*` became `/`", "an index became 0"]
        {
            assert!(changes.contains(&change), "{spec}: {change} is not among {changes:?}");
        }
    }
}

#[test]
fn shaders_run_behind_ssh() {
    let Some(machine) = project().and_then(|_| Machine::start()) else { return };
    let far = format!(
        "[[device]]\nid = 'far'\nmatch = {{ api = 'vulkan' }}\n[device.parameters]\n{}",
        machine.parameters().join("\n")
    );
    machine.project.write("device_specs/far.toml", far).write("specs/gain.h", "#define GAIN 2\n");
    let specs = [
        (glsl("2 * x", "#include \"gain.h\"", "if (i < n) y[i] = GAIN * x[i];"), "passed", ""),
        (wgsl("x", "", "if i <= n { y[i] = x[i]; }"), "out-of-bounds", ""),
    ];
    verdicts_are(&machine.project, &["--device", "vulkan:far"], &specs);
}

#[test]
fn a_benchmark_is_timed_by_the_device() {
    let Some(project) = project() else { return };
    project.spec("twice", wgsl("2 * x", "", TWICE) + "[bench]");
    project.devmatrix(&[&["bench", "--results", "times.jsonl"], VULKAN].concat()).exits(0);
    assert!(project.read("times.jsonl").contains(r#""clock":"timestamps""#));
}

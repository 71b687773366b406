//! Bad input gets an error that names file, line and cause. A file as people save it reads as a clean one does.

use crate::support::*;

fn sound() -> String {
    elementwise("x", "if (i < n) y[i] = x[i];")
}

#[test]
fn check_tells_every_mistake_at_once_with_its_place() {
    let axes: String = ('a'..='e').map(|axis| format!("\n{axis} = \"0..100\"")).collect();
    let (too_many, too_deep) =
        (format!("n = [1]{axes}"), format!("expect = \"{}x{}\"", "(".repeat(5000), ")".repeat(5000)));
    let mistakes = [
        ("shape", "shap", "5:21", "unknown key `shap`; did you mean `shape`?"),
        ("expect = \"x\"", "expect = \"sqr(x)\"", "6:46", "did you mean `sqrt`?"),
        ("expect = \"x\"", "expect = \"x ** 2\"", "6:48", "pow(a, b)"),
        ("expect = \"x\"", "expect = \"x[1..]\"", "6:46", "[999], but the array has [1000]"),
        ("expect = \"x\"", "expect = \"y\"", "6:46", "has no `init`"),
        ("expect = \"x\"", "expect = \"|i, j| 0\"", "6:46", "one index for each dimension"),
        ("expect = \"x\"", "scratch = true", "6:1", "checks nothing"),
        ("expect = \"x\"", "expect = \"x\", tolerance = { ulp = 1, abs = 1 }", "6:62", "a tolerance is"),
        ("expect = \"x\"", &too_deep, "6:", "limit of 256"),
        ("\"f32\", shape = [\"n\"], init", "\"float\", shape = [\"n\"], init", "5:15", "written `f32`"),
        ("n = [1000]", "n = [1, 1]", "2:5", "listed twice"),
        ("n = [1000]", "n = [2.5]", "5:31", "whole number"),
        ("n = [1000]", "n = [1]\ntimeout = \"1s\"", "3:1", "top of the file"),
        ("n = [1000]", "n = [1]\nwhere = \"n > 1\"", "3:10", "drops every case"),
        ("n = [1000]", "n = [1]\n[let]\na = \"b\"\nb = \"a\"", "5:6", "a -> b -> a"),
        ("n = [1000]", &too_many, "1:1", "limit of 1000000"),
        ("n = [1000]", "n = [“1”]", "2:6", "plain quote"),
        ("n as u32", "n", "17:13", "`n as u32`"),
        ("[[launch]]", "[launch]", "16:1", "double brackets"),
        ("local = [64]", "local = [8, 8, 1, 1]", "19:9", "dimensions"),
        ("local = [64]", "[requires]\ntags = [\"gpus\"]", "20:9", "did you mean `gpu`?"),
        ("[matrix]", "extends = \"nothing\"\n[matrix]", "1:11", "there is no spec"),
        ("[matrix]", "timeout = \"soon\"\n[matrix]", "1:11", "length of time"),
    ];
    let project = Project::new();
    for (number, (from, to, ..)) in mistakes.iter().enumerate() {
        project.spec(&format!("m{number}"), sound().replacen(from, to, 1));
    }
    let told = project.devmatrix(&["check"]).exits(2).stderr;
    for (number, (_, _, place, cause)) in mistakes.iter().enumerate() {
        let own: Vec<_> =
            told.split("error: ").filter(|error| error.contains(&format!("specs/m{number}.toml:"))).collect();
        assert!(
            own.iter().any(|error| error.contains(&format!(".toml:{place}")) && error.contains(cause)),
            "{place} {cause}: {own:#?}"
        );
    }
}

#[test]
fn a_bad_device_spec_stops_the_run() {
    let mistakes = [
        ("id = \"a b\"", "2:6", "only letters"),
        ("id = \"a\"\narchitecture = \"gpus/nvidia\"", "3:16", "did you mean `gpu`?"),
        ("id = \"a\"\nparameters = { pined_cores = [1] }", "3:16", "did you mean `pinned_cores`?"),
        ("id = \"a\"\n[[device]]\nid = \"A\"", "4:6", "already taken, at device_specs/d.toml:2"),
    ];
    for (keys, place, cause) in mistakes {
        let project = Project::new();
        project.spec("sound", sound()).write("device_specs/d.toml", format!("[[device]]\n{keys}"));
        project.devmatrix(HOST).exits(2).says(&format!("device_specs/d.toml:{place}")).says(cause);
    }
}

#[test]
fn windows_line_ends_byte_order_marks_and_odd_paths_change_nothing() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let kernel =
        "#include \"größe.h\"\nKERNEL void run(uint n, GLOBAL_MEM float *x, GLOBAL_MEM float *y) {\n    COPY\n}\n";
    let (before, after) = sound()
        .split_once("source = '''")
        .map(|(before, rest)| (before.to_owned(), rest.split_once("'''").unwrap().1.to_owned()))
        .unwrap();
    let project = Project::new();
    project.write("specs/ça va/données.toml", windows(&format!("{before}file = \"mon noyau.kernel\"{after}")));
    project.write("specs/ça va/mon noyau.kernel", [windows(kernel).as_bytes(), b"// caf\xe9\r\n"].concat());
    project.write(
        "specs/ça va/größe.h",
        windows("#define COPY \\\n    if (get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0)];\n"),
    );
    project.write("specs/INLINE.TOML", windows(&sound())).write("specs/.#INLINE.toml", "an editor's lock");
    project.write("device_specs/d.toml", windows("[[device]]\nid = \"d\"\n"));
    for backend in backends() {
        project.run(backend).exits(0).says("ça va/données::").says(":d::n=1000").says("2 passed");
    }
}

#[test]
fn a_file_that_is_not_utf8_or_is_too_large_is_refused_by_name() {
    let project = Project::new();
    project.write("specs/wide.toml", sound().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    project.write("specs/latin.toml", [sound().as_bytes(), b"# caf\xe9\n"].concat());
    project.write("specs/large.toml", vec![b'#'; 17 << 20]);
    project
        .devmatrix(&["check"])
        .exits(2)
        .says("wide.toml:1:")
        .says("latin.toml:20:6")
        .says("save the file as UTF-8")
        .says("limit of 16 MiB");
}

//! `devmatrix fuzz`, and the variations that `[fuzz]` can apply in any run.

use crate::support::{HOST, Project, Ran, backends, elementwise, has_platform, has_program, has_torch};

fn fuzz(project: &Project, arguments: &[&str]) -> Ran {
    let ran = project.devmatrix(&[&["fuzz", "--results", "fuzz.jsonl"], arguments].concat());
    Ran { records: project.records("fuzz.jsonl"), ..ran }
}

/// Lists a spec's findings, each as its shrunk case.
fn findings(ran: &Ran, spec: &str) -> Vec<String> {
    let failed = ran.tests().filter(|test| test["spec"] == spec && test["status"] == "failed");
    failed.map(|test| test["name"].as_str().unwrap().split("::fuzz::").nth(1).unwrap().to_owned()).collect()
}

/// Sums each row of `x`. `start` is where the kernel takes the row to begin.
fn row_sums(start: &str) -> String {
    format!(
        r#"[matrix]
"rows, cols" = [[4, 8]]
[arrays]
x = {{ type = "f16", shape = ["rows", "cols"], init = "normal(0, 1)" }}
y = {{ type = "f32", shape = ["rows"], expect = "sum(x, axis = -1)" }}
[kernel]
source = '''
KERNEL void sums(int cols, int stride, GLOBAL_MEM const half *x, GLOBAL_MEM float *y) {{
    int row = get_global_id(0);
    float total = 0;
    for (int col = 0; col < cols; col++) total += vload_half(col, x + {start});
    y[row] = total;
}}
'''
[[launch]]
call = "sums(cols as i32, stride(x, 0) as i32, x, y)"
global = ["rows"]
"#
    )
}

/// Sums the first `length` numbers of `x`, with `term` for each of them all.
fn prefix_sum(term: &str) -> String {
    let body = format!("if (i < n) {{ y[i] = 0; for (uint j = 0; j < n; j++) y[i] += {term}; }}");
    elementwise("sum(0..n / 2, |j| x[j])", &body).replace("[1000]", "[16]") + "[fuzz]\nwhere = 'n < 100'"
}

const RIGHT_START: &str = "(long)row * stride";

#[test]
fn each_kind_of_bug_is_found_shrunk_and_saved_and_its_fix_is_clean() {
    let tail = |guard| elementwise("2 * x", &format!("if ({guard}) y[i] = 2 * x[i];"));
    let sigmoid = |formula| elementwise("1 / (1 + exp(-x))", &format!("if (i < n) y[i] = {formula};"));
    let counting =
        |count| elementwise("x", &format!("static int calls; if (i < n) y[i] = x[i] + (i == 0 && {count});"));
    let tuned = |guard| {
        let spec = elementwise("x", &format!("if (i < n && {guard}) y[i] = x[i];"));
        spec.replace("[kernel]", "[tune]\nWAY = [1, 2]\n[kernel]\ndefines = ['WAY']")
    };
    let specs = [
        ("tail", tail("i < n / 4 * 4"), tail("i < n"), "n=1"),
        ("values", sigmoid("exp(x[i]) / (1 + exp(x[i]))"), sigmoid("1 / (1 + exp(-x[i]))"), "scaled(x, by = 256.0)"),
        ("strides", row_sums("row * cols"), row_sums(RIGHT_START), "rows=2,cols=1,"),
        ("offsets", row_sums("(int)((uint)row * stride)"), row_sums(RIGHT_START), "rows=3,cols=1,spread(x)"),
        ("unread", prefix_sum("x[j] * (j < n / 2)"), prefix_sum("j < n / 2 ? x[j] : 0"), "n=2,unread(x)"),
        ("state", counting("calls++"), counting("calls"), "n=1,twice"),
        ("tuned", tuned("WAY == 1"), tuned("WAY > 0"), "n=1,WAY=2"),
    ];
    let project = Project::new();
    specs.iter().for_each(|(name, broken, ..)| _ = project.spec(name, broken));
    project.run(HOST).exits(0);
    let ran =
        fuzz(&project, &[HOST, &["--cases", "300", "--save", "found", "--junit", "fuzz.xml"]].concat()).exits(101);
    for (name, .., shrunk) in &specs {
        assert!(matches!(&findings(&ran, name)[..], [only] if only.contains(shrunk)), "{name}: {}", ran.text());
    }
    ran.says(r#"where = "n % 4 == 0""#).says(r#"skip = ["unread(x)"]"#).says("needs: rows=3, spread(x)");
    assert_eq!(project.read("fuzz.xml").matches("<failure").count(), specs.len());
    project.devmatrix(&["report", "fuzz.jsonl", "--html", "fuzz.html"]).exits(101);
    assert!(project.read("fuzz.html").contains("spread(x)"));

    let saved = [HOST, &["--specs", "found", "--seed", "5"]].concat();
    project.run(&saved).exits(101).says(&format!("0 passed; {} failed", specs.len()));
    specs.iter().for_each(|(name, _, fixed, _)| _ = project.spec(name, fixed));
    project.run(&saved).exits(0);
    fuzz(&project, &[HOST, &["--cases", "100"]].concat()).exits(0).says("varied sizes");
}

#[test]
fn a_seed_gives_the_same_cases_and_another_seed_gives_others() {
    let project = Project::new();
    project.spec("odd", elementwise("2 * x", "if (i < n) y[i] = n % 7 == 3 && x[i] > 0.5f ? 0 : 2 * x[i];"));
    let message = |seed| {
        let ran = fuzz(&project, &[HOST, &["--cases", "100", "--seed", seed]].concat()).exits(101);
        Vec::from_iter(
            ran.tests().map(|test| test["message"].as_str().unwrap().split("repeat:").next().unwrap().to_owned()),
        )
    };
    assert_eq!(message("1"), message("1"));
    assert_ne!(message("1"), message("2"));
}

#[test]
fn what_a_spec_rules_out_is_not_tried() {
    let project = Project::new();
    let tail = elementwise("2 * x", "if (i < n / 4 * 4) y[i] = 2 * x[i];");
    project.spec("where", format!("{tail}[fuzz]\nwhere = 'n % 4 == 0'"));
    project.spec("known", format!("{tail}[[known]]\ncause = 'unwritten'\nreason = 'the tail'\nwhere = 'n % 4 > 0'"));
    project.spec("family", format!("{tail}[fuzz]\nskip = ['sizes']"));
    project.spec("strides", row_sums("row * cols") + "[fuzz]\nskip = ['layouts', 'spread(x)']");
    fuzz(&project, &[HOST, &["--cases", "60"]].concat()).exits(0).says("known to fail").says("4 passed; 0 failed");
    let project = Project::new();
    fuzz(project.spec("held", tail), &[HOST, &["--cases", "30", "--axis", "n=1000"]].concat()).exits(0);
}

#[test]
fn a_crash_where_there_is_no_answer_is_no_finding_and_a_hang_is_one() {
    let project = Project::new();
    let divides = "if (i < n) y[i] = x[i] * (int)(100 / (n % 2));";
    project.spec("undefined", elementwise("x * (100 / (n % 2))", divides).replace("[1000]", "[7]"));
    fuzz(&project, &[HOST, &["--cases", "20"]].concat()).exits(0).says("with no finite answer");
    let hangs = elementwise("x", "while (n == 1 && *(volatile float *)x < 1e30f) {} if (i < n) y[i] = x[i];");
    project.spec("hangs", format!("timeout = '300ms'\n{hangs}[fuzz]\nwhere = 'n == 1 || n == 1000'"));
    let ran = fuzz(&project, &[HOST, &["hangs", "--cases", "3"]].concat()).exits(101).says("timeout: ");
    assert_eq!(findings(&ran, "hangs"), ["n=1"]);
}

#[test]
fn a_failing_case_of_the_spec_itself_fails_the_run() {
    let project = Project::new();
    let ran = fuzz(project.spec("wrong", elementwise("x", "if (i < n) y[i] = 1;")), HOST).exits(101);
    assert_eq!(ran.says("run").verdict("wrong"), "mismatch");
    fuzz(&project, &["nothing", "--api", "host"]).exits(2);
}

#[test]
fn promises_are_checked_only_where_they_are_made() {
    let by_turns = "static int runs; runs += i == 0; if (i < n) y[i] = runs % 2 ? x[i] / 3 : x[i] * 0.33333334f;";
    let changing = elementwise("x / 3", by_turns);
    let by_batch = elementwise("x / 3", "if (i < n) y[i] = n > 1 ? x[i] / 3 : x[i] * 0.33333334f;");
    let project = Project::new();
    project.spec("changing", &changing).spec("batch", &by_batch);
    fuzz(&project, &[HOST, &["--cases", "40"]].concat()).exits(0);
    project
        .spec("changing", changing + "[fuzz]\ndeterministic = true")
        .spec("batch", by_batch + "[fuzz]\nbatch_invariant = 'n'");
    project.spec("kept", row_sums(RIGHT_START) + "[fuzz]\ndeterministic = true\nbatch_invariant = 'rows'");
    let ran = fuzz(&project, &[HOST, &["--cases", "100", "--save", "found"]].concat()).exits(101);
    assert_eq!(["changing", "batch", "kept"].map(|spec| ran.verdict(spec)), ["mismatch", "mismatch", "passed"]);
    let saved = project.run(&[HOST, &["--specs", "found"]].concat()).exits(101);
    saved.says("differ from one run to the next").says("differ between n=2 and n=1");
}

#[test]
fn an_input_may_have_a_stride_of_zero_or_huge_gaps() {
    let with_strides = |start, strides| row_sums(start).replace("init =", &format!("strides = {strides}, init ="));
    let project = Project::new();
    project.spec("zero", with_strides(RIGHT_START, "[0, 1]")).spec("ignored", with_strides("row * cols", "[0, 1]"));
    let far = with_strides(RIGHT_START, "[4194304, 1]");
    project.spec(
        "stray",
        far.replace("y[row] = total;", "y[row] = total; vstore_half(1.0f, 9, (GLOBAL_MEM half *)x + stride);"),
    );
    project.spec("far", far).spec("farther", with_strides(RIGHT_START, "['1 << 30', 1]"));
    for backend in backends() {
        let ran = project.run(&[backend, &["--skip", "farther"]].concat());
        let verdicts = ["zero", "ignored", "far", "stray"].map(|spec| ran.verdict(spec));
        assert_eq!(verdicts, ["passed", "mismatch", "passed", "out-of-bounds"], "{}", ran.text());
    }
    project.run(&[HOST, &["farther", "--allow-empty"]].concat()).exits(0);
}

#[test]
fn a_mistake_in_the_table_is_refused() {
    for (line, words) in [
        ("skip = ['transpose']", "did you mean `transposed`"),
        ("skip = ['scaled(z)']", "there is no array `z`"),
        ("always = ['values']", "which only `skip` takes"),
        ("always = ['scaled(x)']", "needs a number"),
        ("always = ['scaled(y, by = 2)']", "does not apply to `y`"),
        ("always = ['transposed']", "applies to none"),
        ("always = ['twice(x)']", "takes no array"),
        ("always = ['graph']", "is passed `stream`"),
        ("always = ['search']", "@triton.autotune"),
        ("where = 'm > 1'", "`m`"),
        ("batch_invariant = 'm'", "not an axis"),
    ] {
        let project = Project::new();
        project
            .spec("bad", elementwise("x", "") + "[fuzz]\n" + line)
            .devmatrix(&["check"])
            .exits(2)
            .says(words)
            .says("bad.toml:");
    }
}

#[test]
fn a_shader_past_the_limit_of_groups_is_a_finding() {
    if !has_platform("llvmpipe") || !has_program("glslc") {
        return;
    }
    let shader = "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 0) readonly buffer X { float x[]; };\n\
                  layout(binding = 1) writeonly buffer Y { float y[]; };\n\
                  void main() { y[gl_WorkGroupID.x] = x[gl_WorkGroupID.x]; }";
    let arrays = elementwise("x", "").split("[kernel]").next().unwrap().to_owned();
    let project = Project::new();
    project.write("specs/copy.comp", shader);
    project.spec("copy", arrays + "[kernel]\nfile = 'copy.comp'\n[[launch]]\ncall = 'main(x, y)'\ngroups = ['n']");
    let device = ["--api", "vulkan", "--device-include", "llvmpipe"];
    let ran = fuzz(&project, &[&device[..], &["--cases", "120", "--save", "found"]].concat()).exits(101);
    assert_eq!(findings(&ran, "copy"), ["n=65536,strict"]);
    project.run(&[&device[..], &["--specs", "found"]].concat()).exits(101).says("launch: the launch has [65536, 1, 1]");
}

#[test]
fn a_triton_function_is_varied_in_its_layouts_configurations_and_grid() {
    if !has_torch() {
        return;
    }
    let spec = |function: &str, table: &str| {
        format!(
            "[matrix]\n'rows,cols' = [[3, 4]]\n[arrays]\nx = {{ type = 'f32', shape = ['rows', 'cols'], init = 'normal(0, 1)' }}\n\
             y = {{ type = 'f32', shape = ['rows', 'cols'], init = 'normal(0, 1)', expect = 'x + y' }}\n\
             [kernel]\nfile = 'kernels.py'\n[[launch]]\ncall = '{function}(x, y)'\n[fuzz]\n{table}"
        )
    };
    let small = "where = 'rows <= 4 && cols <= 4'";
    let project = Project::new();
    project.write("specs/kernels.py", include_str!("fuzz/varied.py"));
    project.spec("flat", spec("flat", &format!("{small}\nskip = ['configurations']")));
    project.spec("tuned", spec("tuned", small)).spec("right", spec("right", small));
    project.spec("grid", spec("right", "where = 'cols == 65537 || rows == 3 && cols == 4'"));
    let ran = fuzz(&project, &[HOST, &["--cases", "80", "--save", "found"]].concat()).exits(101);
    assert!(matches!(&findings(&ran, "flat")[..], [only] if only.ends_with("(x)")), "{}", ran.text());
    assert_eq!(findings(&ran, "tuned"), ["rows=1,cols=1,search"], "{}", ran.text());
    assert_eq!(["right", "grid"].map(|spec| ran.verdict(spec)), ["passed", "launch"], "{}", ran.text());
    project.run(&[HOST, &["--specs", "found"]].concat()).exits(101).says("0 passed; 3 failed");
}

#[test]
fn an_operator_gets_strided_upstream_gradients() {
    if !has_torch() {
        return;
    }
    let spec = "[matrix]\ncareful = [false, true]\nn = [8]\n\
                [arrays]\nx = { type = 'f32', shape = ['n', 4], init = { torch = 'torch.randn(n, 4)' } }\n\
                [kernel]\nfile = 'kernels.py'\n\
                [[launch]]\ncall = 'y = double(x, careful)'\nreference = { torch = '2 * x' }\ngradients = ['x']\n\
                [fuzz]\nwhere = 'n < 100'";
    let project = Project::new();
    project.write("specs/kernels.py", include_str!("fuzz/varied.py")).spec("double", spec);
    let ran = fuzz(&project, &[HOST, &["--cases", "120"]].concat()).exits(101).says(", values ");
    assert_eq!(findings(&ran, "double"), ["careful=false,n=1,upstream"], "{}", ran.text());
    assert!(!ran.text().contains("refused") && !ran.text().contains("no finite answer"), "{}", ran.text());
}

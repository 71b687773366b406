//! Drafts a spec from a kernel's signature. What only a person can know is `TODO`, which no spec loads with.

use super::signature::{self, DeclaredKernel, DeclaredParameter, Role};
use super::{FileChange, create, quoted};
use crate::c_source::Dialect;
use crate::c_source::syntax::words;
use crate::job::{Calling, Language};
use crate::spec::{as_text, check_name, read_bytes};
use regex::Regex;
use std::path::{Path, PathBuf};

const HEADING: &str = "\
# A draft from the kernel's signature. It does not load until each TODO is replaced.
# The shapes, values and launch are guesses: hold them against the kernel, and then run `devmatrix mutate`.
";
const UNKNOWN: &str = "TODO";
const GROUP: usize = 64;
/// These are the names that a kernel's length most often has.
const LENGTHS: [&str; 7] = ["n", "len", "length", "count", "size", "num_elements", "numelements"];
/// This holds each element type, and its names in C, OpenCL C, CUDA and ISPC.
const TYPES: [(&str, &str); 12] = [
    ("i8", "char, signed char, int8_t, int8"),
    ("u8", "uchar, unsigned char, uint8_t, uint8, bool"),
    ("i16", "short, short int, int16_t, int16"),
    ("u16", "ushort, unsigned short, unsigned short int, uint16_t, uint16"),
    ("i32", "int, signed, signed int, int32_t, int32"),
    ("u32", "uint, unsigned, unsigned int, uint32_t, uint32"),
    ("i64", "long, long int, long long, long long int, int64_t, int64, ptrdiff_t"),
    ("u64", "ulong, unsigned long, unsigned long int, unsigned long long, uint64_t, uint64, size_t, SIZE_T"),
    ("f16", "half, __half, _Float16"),
    ("bf16", "bfloat16, __nv_bfloat16"),
    ("f32", "float"),
    ("f64", "double"),
];

/// Writes a spec for each kernel in the file: under the file's name if there is one, and else in a folder of it.
pub fn write_drafts(kernel_file: &Path, specs: &Path) -> Result<Vec<FileChange>, String> {
    let (shown, text) = (kernel_file.display(), as_text(&read_bytes(kernel_file)?));
    let known = Language::of_file(kernel_file).and_then(|language| Some((language, language.traits().dialect?)));
    let (language, dialect) =
        known.ok_or_else(|| format!("{shown}: a kernel's file ends in {}", Language::usual_extensions()))?;
    let kernels = signature::kernels(&text, dialect);
    if kernels.is_empty() {
        return Err(format!("{shown} defines no {language} kernel that can be read without preprocessing it"));
    }
    // A spec whose name starts with `_` or `.` would never be loaded.
    let visible = |name: &str| name.trim_start_matches(['_', '.']).replace("::", "-");
    let stem = visible(&kernel_file.file_stem().unwrap_or_default().to_string_lossy());
    let folder = if kernels.len() == 1 { specs.to_owned() } else { specs.join(&stem) };
    let file = std::fs::create_dir_all(&folder).and_then(|()| relative(kernel_file, &folder));
    let file = file.map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    let write = |kernel: &DeclaredKernel| {
        let name = if kernels.len() == 1 { stem.clone() } else { visible(&kernel.name) };
        create(&folder.join(format!("{name}.toml")), &Draft::of(kernel, &text, language, dialect).text(&file))
    };
    kernels.iter().map(write).collect()
}

/// Finds the way to a file from a folder.
fn relative(file: &Path, folder: &Path) -> std::io::Result<PathBuf> {
    let (file, folder) = (file.canonicalize()?, folder.canonicalize()?);
    let shared = file.iter().zip(&folder).take_while(|(a, b)| a == b).count();
    Ok(folder.iter().skip(shared).map(|_| "..".as_ref()).chain(file.iter().skip(shared)).collect())
}

/// The lines of each table.
struct Draft<'a> {
    kernel: &'a DeclaredKernel,
    source: &'a str,
    language: Language,
    dialect: Dialect,
    /// This is the axis that is taken for every array's length.
    length: String,
    axes: Vec<String>,
    lets: Vec<String>,
    arrays: Vec<String>,
    defines: Vec<String>,
    arguments: Vec<String>,
}

/// Makes a name that a spec can use for a parameter.
fn usable(name: &str) -> String {
    let is_free = name != "where" && check_name(name, Default::default()).is_ok();
    if is_free { name.into() } else { format!("{name}_") }
}

fn is_integer(element: &str) -> bool {
    element.starts_with(['i', 'u']) && TYPES.iter().any(|(known, _)| *known == element)
}

impl<'a> Draft<'a> {
    fn of(kernel: &'a DeclaredKernel, source: &'a str, language: Language, dialect: Dialect) -> Self {
        let (length, axes, lets, arrays, defines, arguments) = Default::default();
        let mut draft = Self { kernel, source, language, dialect, length, axes, lets, arrays, defines, arguments };
        for (name, is_type) in &kernel.template {
            match is_type {
                true => draft.axes.push(format!("{name} = [\"f32\"]")),
                false => draft.lets.push(format!("{} = \"{UNKNOWN}\"  # a template's argument", usable(name))),
            }
        }
        let elements: Vec<_> = kernel.parameters.iter().map(|parameter| draft.element(&parameter.base)).collect();
        let typed = || kernel.parameters.iter().zip(&elements);
        let integers =
            || typed().filter(|(parameter, (element, _))| parameter.role == Role::Value && is_integer(element));
        let length = integers().find(|(parameter, _)| LENGTHS.contains(&parameter.name.to_lowercase().as_str()));
        draft.length = match length.or(integers().next()) {
            Some((parameter, _)) => usable(&parameter.name),
            None if kernel.parameters.iter().any(|parameter| parameter.name == "n") => "elements".into(),
            None => "n".into(),
        };
        // A kernel that is not told its length can only run in whole groups.
        let lengths = if integers().next().is_some() { "1, 63, 1000" } else { "64, 1024" };
        draft.axes.push(format!("{} = [{lengths}]", draft.length));
        typed().for_each(|(parameter, (element, width))| draft.pass(parameter, element, *width));
        draft
    }

    /// Finds the element type and the vector's width. A type that the source leaves to a macro becomes an axis.
    fn element(&mut self, base: &str) -> (String, usize) {
        let name = regex::escape(base);
        let alias =
            format!(r"typedef\s+([\w ]+?)\s+{name}\s*;|(?:#\s*define\s+{name}[ \t]|using\s+{name}\s*=)([\w \t]+)");
        let alias = Regex::new(&alias).ok().and_then(|alias| Some(alias.captures(self.source)?.extract::<1>().1[0]));
        let plain = alias.unwrap_or(base).trim().trim_start_matches("std::");
        let known = |name: &str| TYPES.iter().find(|(_, names)| names.split(", ").any(|known| known == name));
        let lane = plain.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let vector = known(lane).zip(plain[lane.len()..].parse().ok());
        // `int8` is a vector in OpenCL C, and a byte in ISPC.
        let scalar = known(plain).filter(|_| vector.is_none() || self.dialect.has_sized_integers).zip(Some(1));
        if let Some(((element, _), width)) = scalar.or(vector) {
            let is_padded = width == 3 && self.dialect.pads_vectors;
            return ((*element).into(), if is_padded { 4 } else { width });
        }
        if self.kernel.template.iter().any(|(name, _)| name == base) {
            return (base.into(), 1);
        }
        let is_declared =
            Regex::new(&format!(r"(struct|class|enum|\}})\s*{name}\b")).is_ok_and(|it| it.is_match(self.source));
        if alias.is_some() || is_declared || words(base).next() != Some((0, base)) || usable(base) != base {
            return (UNKNOWN.into(), 1);
        }
        if !self.defines.contains(&quoted(base)) {
            self.defines.push(quoted(base));
            self.axes.push(format!("{base} = [\"f32\"]"));
        }
        (base.into(), 1)
    }

    fn pass(&mut self, parameter: &DeclaredParameter, element: &str, width: usize) {
        let (name, DeclaredParameter { declared, role, .. }) = (usable(&parameter.name), parameter);
        let argument = match role {
            Role::Local => format!("local({} * size_of({element}))", GROUP * width),
            Role::Value => format!("{name} as {element}"),
            _ => name.clone(),
        };
        self.arguments.push(argument);
        if *role == Role::Value && name != self.length {
            let value = if width > 1 || is_integer(element) || element == UNKNOWN { &quoted(UNKNOWN) } else { "1.5" };
            self.lets.push(format!("{name} = {value}  # {declared}"));
        }
        let data = if is_integer(element) { "integers(0, 100)" } else { "uniform(-1, 1)" };
        let (init, expect) = (format!("init = \"{data}\""), format!("expect = \"{UNKNOWN}\""));
        let contents = match role {
            Role::Value | Role::Local => return,
            Role::Input => init,
            Role::Output => expect,
            Role::InPlace => format!("{init}, {expect}"),
        };
        let shape = format!("\"{}\"{}", self.length, if width > 1 { format!(", {width}") } else { String::new() });
        self.arrays.push(format!("{name} = {{ type = \"{element}\", shape = [{shape}], {contents} }}  # {declared}"));
    }

    fn text(&self, file: &Path) -> String {
        let table = |head: &str, lines: &[String]| match lines {
            [] => String::new(),
            _ => format!("\n{head}\n{}\n", lines.join("\n")),
        };
        let mut kernel = vec![format!("file = {}", quoted(&file.to_string_lossy()))];
        if !self.defines.is_empty() {
            kernel.push(format!("defines = [{}]", self.defines.join(", ")));
        }
        let template: Vec<_> = self.kernel.template.iter().map(|(name, _)| usable(name)).collect();
        let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(", ")) };
        let mut launch = vec![format!("call = \"{}{template}({})\"", self.kernel.name, self.arguments.join(", "))];
        if self.language.traits().calling != Calling::Once {
            launch.extend([format!("global = [\"{}\"]", self.length), format!("local = [{GROUP}]")]);
        }
        let arrays =
            "# `expect` is the right answer, from the arrays as they were: \"a * x + y\", or \"|i| x[n - 1 - i]\".";
        [
            HEADING.into(),
            table("[matrix]", &self.axes),
            table("[let]", &self.lets),
            table(&format!("{arrays}\n[arrays]"), &self.arrays),
            table("[kernel]", &kernel),
            table("[[launch]]", &launch),
        ]
        .concat()
    }
}

//! Reads the kernels of a file in a language of the C family.

mod accesses;
mod compiler;
mod draft;
mod kernels;
mod macros;
mod model;
mod preprocess;
mod types;
mod unit;

use super::DraftRequest;
use super::tables::Drafted;
use crate::c_source::syntax::{self, Grammar, Parsed, declared_name};
use crate::c_source::{Dialect, included_files, unwrapped};
use crate::job::{Language, Piece};
use crate::system::plain_path;
use indexmap::IndexSet;
use model::{Constant, ConstantValue, SourceFile};
use regex::Regex;
use std::sync::LazyLock;
use tree_sitter::Node;
use types::Types;
use unit::Unit;

pub fn read(request: &DraftRequest, text: &str, language: Language, dialect: Dialect) -> Drafted {
    let given = |definition: &String| {
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        Constant { name: name.into(), value: ConstantValue::Given(value.into()) }
    };
    let text = &unwrapped(text).unwrap_or_else(|| text.into());
    let mut source = SourceFile { macros: request.macros.iter().map(given).collect(), ..SourceFile::default() };
    let expanded = without_unknown_qualifiers(&expand(request, text, dialect, &mut source));
    let parsed = syntax::parse(&expanded, dialect);
    let unit = Unit::new(&expanded, &parsed, dialect);

    let mut functions: Vec<_> = unit.functions().filter(|&function| kernels::is_kernel(function, &unit)).collect();
    functions.sort_by_key(Node::start_byte);
    source.macros.extend(macros::undeclared(&unit.reached_from(&functions), &unit));
    let (own, included): (Vec<Node>, Vec<Node>) =
        functions.iter().partition(|function| is_in_main_file(function, &unit));
    if !own.is_empty() && !included.is_empty() && !dialect.kernel_marks.is_empty() {
        source.remarks.push(format!("{} kernels are in its headers; draft those from their own files", included.len()));
    }
    describe_kernels(if own.is_empty() { &included } else { &own }, &unit, &mut source);

    let seen: IndexSet<_> = functions.iter().filter_map(|&function| declared_name(function, &parsed.code)).collect();
    for name in marked_names(text, &syntax::parse(text, dialect), dialect) {
        let is_macro = text.contains(&format!("define {name}"));
        if !seen.contains(name) && !is_macro {
            let is_compiled = marked_names(&expanded, &parsed, dialect).contains(name);
            let reason = if is_compiled { "it has no body that parses" } else { "an #if leaves it out; give --define" };
            source.remarks.push(format!("`{name}` has no draft: {reason}"));
        }
    }
    compiler::consult(&mut source, language, Piece::from_text(request.file, text), request.cache);
    let specs = source.kernels.iter().map(|kernel| (kernel.name.clone(), draft::draft(kernel, &source, language)));
    Drafted { specs: specs.collect(), include: source.include, remarks: source.remarks }
}

/// Preprocesses the file. With no preprocessor, it is read as it stands.
fn expand(request: &DraftRequest, text: &str, dialect: Dialect, source: &mut SourceFile) -> String {
    let predefined = dialect.predefined.iter().map(|&definition| definition.into());
    let macros: Vec<String> = predefined.chain(request.macros.iter().cloned()).collect();
    let is_cpp = matches!(dialect.grammar, Grammar::Cpp);
    match preprocess::preprocess(request.file, text, is_cpp, &macros, request.include) {
        Ok(preprocessed) => {
            let folders = [&preprocessed.include[..], &[plain_path(&request.file.with_file_name(""))]].concat();
            let headers = included_files(text, &folders).files.into_values();
            let all: String =
                headers.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([text.into()]).collect();
            // A header in angle brackets is the system's or the toolkit's.
            let mut missing = preprocessed.missing;
            missing.retain(|header| all.contains(&format!("\"{header}\"")));
            if !missing.is_empty() {
                let names = missing.join(", ");
                source.remarks.push(format!("headers were read as empty, since no --include folder has them: {names}"));
            }
            source.remarks.extend(preprocessed.errors);
            source.include = preprocessed.include;
            preprocessed.text
        }
        Err(error) => {
            source.remarks.push(format!("its macros were not expanded, since `cc` cannot be run: {error}"));
            source.include = request.include.to_vec();
            text.into()
        }
    }
}

/// Blanks out each macro that nothing defines and that can only be a qualifier, since it stands between a `*` and a
/// name, or before a keyword that starts a declaration.
fn without_unknown_qualifiers(text: &str) -> String {
    static QUALIFIER: LazyLock<Regex> = LazyLock::new(|| {
        let after_star = r"\*\s*(?<first>[A-Z][A-Z0-9_]+)\s+\w+\s*[,)]";
        let keyword =
            "void|bool|char|int|float|double|auto|static|inline|constexpr|kernel|__kernel|__global__|__device__";
        let before_type = format!(r"\b(?<second>(?:[A-Z][A-Z0-9]*_[A-Z0-9_]+\s+)+)(?:{keyword})\b");
        Regex::new(&format!("{after_star}|{before_type}")).expect("the pattern is valid")
    });
    let mut blanked = text.to_owned();
    for found in QUALIFIER.captures_iter(text).filter_map(|found| found.name("first").or(found.name("second"))) {
        blanked.replace_range(found.range(), &" ".repeat(found.len()));
    }
    blanked
}

fn describe_kernels<'a>(functions: &[Node<'a>], unit: &Unit<'a>, source: &mut SourceFile) {
    let mut types = Types::new(unit);
    for &function in functions {
        let name = unit.full_name(function).unwrap_or_default();
        let has_name = |&&other: &&Node| unit.full_name(other).as_ref() == Some(&name);
        let is_template = |function: &Node| function.parent().is_some_and(|it| it.kind() == "template_declaration");
        let overloads: Vec<_> = functions.iter().filter(has_name).collect();
        // A template's specialisations follow it, and share its draft.
        if *overloads[0] != function {
            continue;
        }
        if overloads.len() > 1 && !overloads.into_iter().all(is_template) {
            source.remarks.push(format!("`{name}` has no draft: it is overloaded, and a call names only one function"));
            continue;
        }
        let open = source.macros.iter().filter(|constant| constant.value == ConstantValue::AnyType);
        types.open = open.map(|constant| constant.name.clone()).collect();
        match kernels::describe(function, unit, &mut types) {
            Ok(kernel) => source.kernels.push(kernel),
            Err(reason) => source.remarks.push(format!("`{name}` has no draft: {reason}")),
        }
    }
    let reached = unit.reached_from(functions);
    for field in types.structs.values_mut().flatten().filter(|field| field.kind.pointers > 0) {
        let name = syntax::words(&unit.parsed.code).map(|(_, word)| word).find(|word| *word == field.name);
        field.role = kernels::role_among(field, name.unwrap_or_default(), &reached, unit);
    }
    source.structs = types.structs;
}

/// The preprocessor's first line marker names the main file.
fn is_in_main_file(function: &Node, unit: &Unit) -> bool {
    let before = unit.parsed.directives.iter().take_while(|at| at.start < function.start_byte());
    let lines = before.map(|at| &unit.text[at.clone()]);
    let markers = lines.filter(|line| line.starts_with("# ")).filter_map(|line| line.split('"').nth(1));
    let files: Vec<_> = markers.collect();
    files.first() == files.last()
}

/// Lists the names that follow a kernel's mark, whether or not their functions parse.
fn marked_names<'t>(text: &'t str, parsed: &Parsed, dialect: Dialect) -> IndexSet<&'t str> {
    let marks = parsed.qualifiers.iter().filter(|&at| dialect.kernel_marks.contains(&&text[at.clone()]));
    let name_after = |mark: &std::ops::Range<usize>| {
        let head = parsed.code[mark.end..].split(['(', ';', '{']).next()?;
        let (at, name) = syntax::words(head.split('<').next()?).last()?;
        Some(&text[mark.end + at..][..name.len()])
    };
    marks.filter_map(name_after).collect()
}

//! Asks the language's own compiler what reading the source left open, where that compiler needs no device.

use super::model::{Constant, ConstantValue, Element, Kernel, SourceFile, Type};
use crate::backend::{self, Parameter, Passing};
use crate::c_source::syntax::words;
use crate::cache::Cache;
use crate::job::{Build, Define, EntryPoint, Language, Piece};
use crate::tensor;
use std::collections::HashSet;

/// A compiler's log has one of these where it stopped at a header that it did not find.
const MISSING_HEADER: [&str; 3] = ["No such file", "cannot open source file", "file not found"];

/// Keeps only the macros that the compiler misses, and fills in the parameters' types that are still unknown.
pub fn consult(source: &mut SourceFile, language: Language, piece: Piece, cache: &Cache) {
    if !has_unknown_type(source) && source.macros.iter().all(is_given) {
        return;
    }
    let mut drivers = language.traits().apis.iter().map(|&api| backend::driver(api));
    let Some(compiler) = drivers.find_map(|driver| driver.compiler_for_signatures(cache)) else { return };
    let compile = |source: &SourceFile, macros: &[Constant]| {
        let define = |it: &Constant| (it.name.clone(), first_value(it).unwrap_or(Define::Text("1".into())));
        let build = Build {
            pieces: vec![piece.clone()],
            include: source.include.clone(),
            defines: macros.iter().map(define).collect(),
            entries: source.kernels.iter().filter_map(entry_point).collect(),
            ..Build::from_text(language, "", "", &[])
        };
        compiler.artifact(&build, cache)
    };
    let given: Vec<_> = source.macros.iter().filter(|constant| is_given(constant)).cloned().collect();
    let artifact = match compile(source, &given) {
        Ok(artifact) => {
            source.macros = given;
            Some(artifact)
        }
        Err(fault) => {
            keep_missed_macros(source, &fault.to_string());
            let may_compile_now = has_unknown_type(source) && source.macros.len() > given.len();
            may_compile_now.then(|| compile(source, &source.macros).ok()).flatten()
        }
    };
    for signature in artifact.iter().flat_map(|artifact| &artifact.kernels) {
        let is_own =
            |kernel: &&mut Kernel| entry_point(kernel).is_some_and(|it| it.spelling(language) == signature.name);
        if let Some(kernel) = source.kernels.iter_mut().find(is_own) {
            fill_in(kernel, &signature.parameters, &source.macros);
        }
    }
}

fn keep_missed_macros(source: &mut SourceFile, log: &str) {
    let errors: Vec<_> = log.lines().filter(|line| line.to_lowercase().contains("error:")).collect();
    if let Some(error) = errors.iter().find(|error| MISSING_HEADER.iter().any(|words| error.contains(words))) {
        source.remarks.push(format!("the file does not compile here: {error}"));
    } else if !errors.is_empty() {
        let named: HashSet<_> = errors.iter().flat_map(|line| words(line)).map(|(_, word)| word).collect();
        source.macros.retain(|constant| is_given(constant) || named.contains(constant.name.as_str()));
    }
}

fn is_given(constant: &Constant) -> bool {
    matches!(constant.value, ConstantValue::Given(_))
}

/// Returns the value that the draft starts with.
fn first_value(constant: &Constant) -> Option<Define> {
    match &constant.value {
        ConstantValue::AnyType => Some(Define::Type(tensor::Element::Real(tensor::Scalar::F32))),
        ConstantValue::AnyBool => Some(Define::Bool(false)),
        ConstantValue::Given(text) => Some(Define::Text(text.clone())),
        ConstantValue::Unknown => None,
    }
}

fn entry_point(kernel: &Kernel) -> Option<EntryPoint> {
    Some(EntryPoint {
        is_launcher: false,
        name: kernel.name.clone(),
        template: kernel.template.iter().map(first_value).collect::<Option<_>>()?,
    })
}

fn is_known(element: &Element, template: &[Constant], macros: &[Constant]) -> bool {
    match element {
        Element::Open(name) => template.iter().chain(macros).any(|constant| constant.name == *name),
        element => *element != Element::Unknown,
    }
}

fn has_unknown_type(source: &SourceFile) -> bool {
    source.kernels.iter().any(|Kernel { parameters, template, .. }| {
        parameters.iter().any(|parameter| !is_known(&parameter.kind.element, template, &source.macros))
    })
}

fn fill_in(kernel: &mut Kernel, parameters: &[Parameter], macros: &[Constant]) {
    for (variable, parameter) in kernel.parameters.iter_mut().zip(parameters) {
        if !is_known(&variable.kind.element, &kernel.template, macros) {
            variable.kind = type_of(parameter);
        }
    }
}

fn type_of(parameter: &Parameter) -> Type {
    let pointers = usize::from(parameter.passing == Passing::Pointer);
    let Some(scalar) = parameter.scalar else { return Type { pointers, ..Type::default() } };
    let lanes = parameter.size.map(|size| (size / scalar.size()) as u64).filter(|&lanes| lanes > 1);
    Type { pointers, lanes, ..Type::of(Element::Number(scalar.to_string())) }
}

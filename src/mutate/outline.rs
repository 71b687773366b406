//! Finds the code that a spec's launches can reach, so that no bug is planted where it could never show.

use super::bugs::{self, Bug};
use crate::c_source::Dialect;
use crate::c_source::syntax::{self, Parsed, declared_name, walk, words};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use tree_sitter::Node;

/// A function, a table or a macro.
#[derive(Default)]
struct TopLevelItem {
    /// `None` for what is used without being named, such as an operator.
    name: Option<String>,
    range: Range<usize>,
    mentions: Vec<(usize, String)>,
    /// It builds names with `##`.
    pastes: bool,
    /// A function that no device can run has the words of its head here, since one may be a macro for a qualifier.
    host_head: Option<Vec<String>>,
    bugs: Vec<Bug>,
}

/// One file's items, and its `#if`s.
pub struct Outline {
    items: Vec<TopLevelItem>,
    /// From each offset on, the innermost branch of an `#if` starts here.
    branches: Vec<(usize, Option<usize>)>,
}

impl Outline {
    /// A header may itself be included under an `#if`, so the whole of it is a branch.
    pub fn of(text: &str, dialect: Dialect, is_header: bool) -> Self {
        let (parsed, mut items) = (syntax::parse(text, dialect), Vec::new());
        walk(parsed.tree.root_node(), |node| {
            // A body that stands alone is that of a function whose head did not parse.
            let is_item = matches!(node.kind(), "function_definition" | "init_declarator" | "compound_statement");
            if is_item {
                items.push(TopLevelItem::of_node(node, &parsed, text, dialect));
            }
            !is_item
        });
        let mut open = Vec::from_iter(is_header.then_some(0));
        let mut branches = vec![(0, open.last().copied())];
        for directive in parsed.directives {
            match words(&text[directive.clone()]).next().map(|(_, word)| word) {
                Some("define") => items.extend(TopLevelItem::of_macro(text, directive.clone(), dialect)),
                Some("if" | "ifdef" | "ifndef") => open.push(directive.end),
                Some("elif" | "else") => {
                    if let Some(start) = open.last_mut() {
                        *start = directive.end;
                    }
                }
                Some("endif") => _ = open.pop(),
                _ => {}
            }
            branches.push((directive.end, open.last().copied()));
        }
        if dialect.has_strict_conditions {
            let guards =
                items.iter_mut().flat_map(|item| &mut item.bugs).filter(|bug| bug.replacement == bugs::ALWAYS[0]);
            guards.for_each(|bug| bug.replacement = bugs::ALWAYS[1].into());
        }
        Self { items, branches }
    }

    fn branch_at(&self, offset: usize) -> Option<usize> {
        self.branches[self.branches.partition_point(|(from, _)| *from <= offset) - 1].1
    }
}

impl TopLevelItem {
    fn new(name: Option<&str>, range: Range<usize>, code: &str, bugs: Vec<Bug>) -> Self {
        let own = &code[range.clone()];
        let mentions = words(own).map(|(at, word)| (range.start + at, word.into())).collect();
        Self { name: name.map(Into::into), range, mentions, pastes: own.contains("##"), bugs, ..Self::default() }
    }

    fn of_node(node: Node, parsed: &Parsed, text: &str, dialect: Dialect) -> Self {
        let (code, head) = (&parsed.code, parsed.head(node, text));
        let name_in_head = || {
            let own = &code[node.start_byte() - head.len()..node.start_byte()];
            words(own.rsplit_once('(')?.0).last().map(|(_, name)| name).filter(|&name| name != "operator")
        };
        let name = if node.kind() == "compound_statement" { name_in_head() } else { declared_name(node, code) };
        let mut item = Self::new(name, node.byte_range(), code, bugs::within(node, code));
        if node.kind() != "init_declarator" && dialect.is_for_host(head) {
            let before_name = words(head).map(|(_, word)| word).take_while(|&word| Some(word) != name);
            item.host_head = Some(before_name.map(Into::into).collect());
        }
        // A local variable hides any function of the same name, unless that is called too.
        let mut locals = HashSet::new();
        walk(node, |part| {
            if matches!(part.kind(), "declaration" | "parameter_declaration") {
                let mut cursor = part.walk();
                let declarators = part.children_by_field_name("declarator", &mut cursor);
                locals.extend(declarators.filter_map(|declarator| declared_name(declarator, code)));
            }
            true
        });
        let is_called = |end: usize| code[end..].trim_start().starts_with(['(', '<']);
        item.mentions.retain(|(at, word)| !locals.contains(word.as_str()) || is_called(at + word.len()));
        item
    }

    /// A macro with no parameters gets no bugs: it is as a rule a size to tune, for which any value is right.
    fn of_macro(text: &str, directive: Range<usize>, dialect: Dialect) -> Option<Self> {
        const HEAD: &str = "void f() {";
        let (at, name) = words(&text[directive.clone()]).nth(1)?;
        let rest = directive.start + at + name.len()..directive.end;
        let mut bugs = Vec::new();
        if let Some(close) = text[rest.clone()].find(')').filter(|_| text[rest.clone()].starts_with('(')) {
            let body = rest.start + close + 1..rest.end;
            let parsed = syntax::parse(&format!("{HEAD}{}\n;}}", &text[body.clone()]), dialect);
            let moved = |offset: usize| offset + body.start - HEAD.len();
            let found = bugs::within(parsed.tree.root_node(), &parsed.code).into_iter();
            bugs.extend(found.map(|bug| Bug { range: moved(bug.range.start)..moved(bug.range.end), ..bug }));
            bugs.retain(|bug| bug.range.end <= body.end);
        }
        Some(Self::new(Some(name), rest, text, bugs))
    }
}

/// Lists the bugs of all items that `kernels` and `macros` lead to by name, each with its file's number, in the order
/// of the text. `is_compiled` is asked once of each branch of an `#if` that is met, by file and offset.
pub fn reachable_bugs(
    outlines: &[Outline],
    kernels: &[&str],
    macros: &[&str],
    mut is_compiled: impl FnMut(usize, usize) -> bool,
) -> Vec<(usize, Bug)> {
    let mut answers = HashMap::new();
    let mut is_live = |file: usize, offset: usize| {
        let branch = outlines[file].branch_at(offset);
        branch.is_none_or(|start| *answers.entry((file, start)).or_insert_with(|| is_compiled(file, start)))
    };
    let mut unreached = HashMap::<Option<&str>, Vec<(usize, &TopLevelItem)>>::new();
    for (file, outline) in outlines.iter().enumerate() {
        outline.items.iter().for_each(|item| unreached.entry(item.name.as_deref()).or_default().push((file, item)));
    }
    // Only a launch of a host function leads to host code. A word in capitals may be a macro of another project's.
    let names: HashSet<_> = unreached.keys().flatten().copied().collect();
    let may_be_macro = |word: &String| {
        word.len() > 1 && !word.contains(char::is_lowercase) || word.starts_with("__") || names.contains(word.as_str())
    };
    let is_for_host = |item: &TopLevelItem| item.host_head.as_ref().is_some_and(|head| !head.iter().any(may_be_macro));
    let mut launched = kernels.iter().filter_map(|&kernel| unreached.get(&Some(kernel)));
    if !launched.any(|items| items.iter().all(|(_, item)| is_for_host(item))) {
        unreached.values_mut().for_each(|items| items.retain(|(_, item)| !is_for_host(item)));
    }
    // A kernel that a macro writes has no item, and could lead anywhere.
    let mut pending: Vec<Option<&str>> = match kernels.iter().all(|&kernel| unreached.contains_key(&Some(kernel))) {
        true => kernels.iter().chain(macros).map(|&name| Some(name)).chain([None]).collect(),
        false => unreached.keys().copied().collect(),
    };
    let mut found = Vec::new();
    while let Some(name) = pending.pop() {
        for (file, item) in unreached.remove(&name).unwrap_or_default() {
            if !is_live(file, item.range.start) {
                continue;
            }
            let live = item.mentions.iter().filter(|(at, _)| is_live(file, *at));
            let mentions: HashSet<_> = live.map(|(_, word)| word.as_str()).collect();
            if item.pastes {
                let is_pasted = |name: &str| mentions.iter().any(|part| name.starts_with(part) || name.ends_with(part));
                pending.extend(unreached.keys().filter(|name| name.is_some_and(is_pasted)));
            }
            pending.extend(mentions.into_iter().map(Some));
            found.extend(item.bugs.iter().filter(|bug| is_live(file, bug.range.start)).map(|bug| (file, bug.clone())));
        }
    }
    found.sort_by_key(|(file, bug)| (*file, bug.range.start, bug.range.end));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "#define BOTH __host__ __device__
        BOTH float twice(float a) { return a * 2; }
        float scale(float a) { return a * 3; }
        float operator+(Pair a, Pair b) { return a.x * 4; }
        __device__ float sum(float a) { return a * 5; }
        #ifdef WIDE
        __global__ void run(double *y) {
        #else
        __global__ void run(float *y) {
        #endif
            float sum = y->scale;
            *y = twice(sum) * 6;
        }
        float later(float a) { return a * 7; }
        void launch(float *y) { run<<<1, 1>>>(y + later(8)); }";

    /// Lists the numbers of the source that get a bug.
    fn changed_numbers(launched: &str) -> String {
        let dialect = Dialect { device_marks: &["__global__", "__device__"], ..Dialect::CPP };
        let bugs = reachable_bugs(&[Outline::of(SOURCE, dialect, false)], &[launched], &[], |_, _| true);
        bugs.iter().map(|(_, bug)| &SOURCE[bug.range.clone()]).filter(|old| old.parse::<u8>().is_ok()).collect()
    }

    #[test]
    fn a_kernel_reaches_no_host_code_and_a_host_function_does() {
        assert_eq!(changed_numbers("run"), "26");
        assert_eq!(changed_numbers("written_by_a_macro"), "256");
        assert_eq!(changed_numbers("launch"), "234678");
    }
}

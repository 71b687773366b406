//! Finds the code that a spec's launches can reach, so that no bug is planted where it could never show.

use super::bugs::{self, Bug};
use crate::c_source::Dialect;
use crate::c_source::syntax::{self, declared_name, walk, words};
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// A function, a table or a macro.
struct Item {
    /// `None` for what is used without being named, such as an operator.
    name: Option<String>,
    range: Range<usize>,
    mentions: Vec<(usize, String)>,
    /// This says whether it builds names with `##`.
    pastes: bool,
    bugs: Vec<Bug>,
}

/// One file's items, and its `#if`s.
pub struct Outline {
    items: Vec<Item>,
    /// This says where the innermost branch of an `#if` starts, from each offset on.
    branches: Vec<(usize, Option<usize>)>,
}

impl Outline {
    /// A header may itself be included under an `#if`, so the whole of it is a branch.
    pub fn of(text: &str, dialect: Dialect, is_header: bool) -> Self {
        let syntax::Parsed { code, tree, directives, .. } = syntax::parse(text, dialect);
        let mut items = Vec::new();
        walk(tree.root_node(), |node| {
            // A body that stands alone is that of a function whose head did not parse.
            let is_item = matches!(node.kind(), "function_definition" | "init_declarator" | "compound_statement");
            if is_item {
                items.push(Item::new(declared_name(node, &code), node.byte_range(), &code, bugs::within(node, &code)));
            }
            !is_item
        });
        let mut open = Vec::from_iter(is_header.then_some(0));
        let mut branches = vec![(0, open.last().copied())];
        for directive in directives {
            match words(&text[directive.clone()]).next().map(|(_, word)| word) {
                Some("define") => items.extend(Item::of_macro(text, directive.clone(), dialect)),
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
        Self { items, branches }
    }

    fn branch_at(&self, offset: usize) -> Option<usize> {
        self.branches[self.branches.partition_point(|(from, _)| *from <= offset) - 1].1
    }
}

impl Item {
    fn new(name: Option<&str>, range: Range<usize>, code: &str, bugs: Vec<Bug>) -> Self {
        let own = &code[range.clone()];
        let mentions = words(own).map(|(at, word)| (range.start + at, word.into())).collect();
        Self { name: name.map(Into::into), range, mentions, pastes: own.contains("##"), bugs }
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
    let mut unreached = HashMap::<Option<&str>, Vec<(usize, &Item)>>::new();
    for (file, outline) in outlines.iter().enumerate() {
        outline.items.iter().for_each(|item| unreached.entry(item.name.as_deref()).or_default().push((file, item)));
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

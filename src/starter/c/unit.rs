//! A preprocessed file's definitions, by name.

use crate::c_source::Dialect;
use crate::c_source::syntax::{Parsed, children, declared_name, walk, words};
use indexmap::{IndexMap, IndexSet};
use tree_sitter::Node;

pub struct Unit<'a> {
    pub text: &'a str,
    pub parsed: &'a Parsed,
    pub dialect: Dialect,
    /// Each name has the nodes that define it outside any function: functions, structs, enums, enumerators, aliases, and
    /// the declarators of typedefs and variables.
    pub definitions: IndexMap<&'a str, Vec<Node<'a>>>,
}

impl<'a> Unit<'a> {
    pub fn new(text: &'a str, parsed: &'a Parsed, dialect: Dialect) -> Self {
        let mut definitions = IndexMap::<_, Vec<_>>::new();
        walk(parsed.tree.root_node(), |node| {
            let defined = match node.kind() {
                "function_definition" | "alias_declaration" | "enumerator" => vec![node],
                "struct_specifier" | "class_specifier" | "union_specifier" | "enum_specifier" => {
                    Vec::from_iter(node.child_by_field_name("body").map(|_| node))
                }
                "type_definition" | "declaration" => declarators(node),
                _ => Vec::new(),
            };
            for definition in defined {
                if let Some(name) = declared_name(definition, &parsed.code) {
                    definitions.entry(name).or_default().push(definition);
                }
            }
            node.kind() != "function_definition"
        });
        Self { text, parsed, dialect, definitions }
    }

    pub fn code(&self, node: Node) -> &'a str {
        &self.parsed.code[node.byte_range()]
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = Node<'a>> + use<'a, '_> {
        self.definitions.get(name).into_iter().flatten().copied()
    }

    pub fn functions(&self) -> impl Iterator<Item = Node<'a>> {
        self.definitions.values().flatten().copied().filter(|node| node.kind() == "function_definition")
    }

    /// Returns a declaration as it is written, with the qualifiers that the parser never saw.
    pub fn written(&self, node: Node) -> &'a str {
        let after_previous = self.parsed.code[..node.start_byte()].trim_end().len();
        let first = self.parsed.qualifiers.iter().find(|at| (after_previous..node.start_byte()).contains(&at.start));
        &self.text[first.map_or(node.start_byte(), |at| at.start)..node.end_byte()]
    }

    /// Lists the definitions that some functions lead to by name, themselves first.
    pub fn reached_from(&self, functions: &[Node<'a>]) -> Vec<Node<'a>> {
        let mut reached: IndexSet<_> = functions.iter().copied().collect();
        let mut next = 0;
        while let Some(&node) = reached.get_index(next) {
            let own_type = whole(node).child_by_field_name("type").map_or("", |base| self.code(base));
            for (_, word) in words(self.code(node)).chain(words(own_type)) {
                reached.extend(self.named(word).filter(|&other| !self.is_for_host(other)));
            }
            next += 1;
        }
        Vec::from_iter(reached)
    }

    fn is_for_host(&self, node: Node) -> bool {
        node.kind() == "function_definition" && self.dialect.is_for_host(self.parsed.head(node, self.text))
    }

    /// Returns the name of a function or a variable, with its namespaces.
    pub fn full_name(&self, node: Node) -> Option<String> {
        let mut name = declared_name(node, &self.parsed.code)?.to_owned();
        for outer in std::iter::successors(node.parent(), Node::parent) {
            if let Some(space) = outer.child_by_field_name("name").filter(|_| outer.kind() == "namespace_definition") {
                name = format!("{}::{name}", self.code(space));
            }
        }
        Some(name)
    }

    pub fn parameters(&self, function: Node<'a>) -> Vec<Node<'a>> {
        let mut declarators = std::iter::successors(Some(function), |node| node.child_by_field_name("declarator"));
        let list = declarators.find_map(|node| node.child_by_field_name("parameters"));
        list.into_iter().flat_map(children).filter(|&node| self.code(node) != "void").collect()
    }

    /// Works out an integer constant.
    pub fn integer(&self, node: Node) -> Option<u64> {
        self.integer_within(node, 32)
    }

    fn integer_within(&self, node: Node, depth: usize) -> Option<u64> {
        let depth = depth.checked_sub(1)?;
        let part = |name| self.integer_within(node.child_by_field_name(name)?, depth);
        match node.kind() {
            "number_literal" => {
                let digits = self.code(node).trim_end_matches(['u', 'U', 'l', 'L']);
                digits.strip_prefix("0x").map_or(digits.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
            }
            "parenthesized_expression" => self.integer_within(node.named_child(0)?, depth),
            "identifier" => self.integer_within(self.named(self.code(node)).next()?, depth),
            "enumerator" | "init_declarator" | "cast_expression" => part("value"),
            "binary_expression" => {
                let (left, right) = (part("left")?, part("right")?);
                match node.child_by_field_name("operator")?.kind() {
                    "+" => left.checked_add(right),
                    "-" => left.checked_sub(right),
                    "*" => left.checked_mul(right),
                    "/" => left.checked_div(right),
                    "<<" => left.checked_shl(right.try_into().ok()?),
                    ">>" => left.checked_shr(right.try_into().ok()?),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

pub fn declarators(declaration: Node) -> Vec<Node> {
    declaration.children_by_field_name("declarator", &mut declaration.walk()).collect()
}

/// Returns a definition with its type and its template's parameters.
pub fn whole(definition: Node) -> Node {
    let is_part = |parent: &Node| matches!(parent.kind(), "declaration" | "type_definition" | "template_declaration");
    std::iter::successors(Some(definition), |node| node.parent().filter(is_part)).last().unwrap_or(definition)
}

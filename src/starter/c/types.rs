//! Turns the types of declarations into those of a spec, through typedefs, aliases and structs.

use super::model::{Element, Type, Variable};
use super::unit::{Unit, declarators};
use crate::c_source::syntax::{children, declared_name};
use crate::starter::tables::Role;
use indexmap::IndexMap;
use tree_sitter::Node;

/// This holds each element type, and its names in the languages of the C family.
const TYPES: [(&str, &str); 17] = [
    ("i8", "char, signed char, int8_t, int8"),
    ("u8", "uchar, unsigned char, uint8_t, uint8"),
    ("i16", "short, short int, int16_t, int16"),
    ("u16", "ushort, unsigned short, unsigned short int, uint16_t, uint16"),
    ("i32", "int, signed, signed int, int32_t, int32"),
    ("u32", "uint, unsigned, unsigned int, uint32_t, uint32"),
    ("i64", "long, long int, long long, long long int, longlong, int64_t, int64, ptrdiff_t, ssize_t, intptr_t"),
    ("u64", "ulong, unsigned long, unsigned long int, unsigned long long, unsigned long long int, ulonglong"),
    ("u64", "uint64_t, uint64, size_t, SIZE_T, uintptr_t"),
    ("bool", "bool, _Bool"),
    ("f8e4m3", "__nv_fp8_e4m3"),
    ("f8e5m2", "__nv_fp8_e5m2"),
    ("f16", "half, __half, _Float16, __fp16"),
    ("bf16", "bfloat16, __nv_bfloat16, nv_bfloat16"),
    ("f32", "float"),
    ("f64", "double"),
    ("c64", "complex<float>"),
];
const VECTOR_LENGTHS: [u64; 5] = [2, 3, 4, 8, 16];
/// Typedefs and structs are followed this far, so that a circle of them ends.
const DEEPEST: usize = 24;

pub struct Types<'u, 'a> {
    unit: &'u Unit<'a>,
    /// These names stand for types that the spec gives.
    pub open: Vec<String>,
    /// These are the structs that have been met, each after those that it holds.
    pub structs: IndexMap<String, Vec<Variable>>,
    depth: usize,
}

/// Finds a type that the language or its usual headers define.
pub fn built_in(name: &str, unit: &Unit) -> Option<Type> {
    let name = Vec::from_iter(name.trim_start_matches("std::").split_whitespace()).join(" ");
    let number = |name: &str| {
        let (element, _) = TYPES.iter().find(|(_, names)| names.split(", ").any(|known| known == name))?;
        Some(Type::of(Element::Number((*element).into())))
    };
    let vector = VECTOR_LENGTHS.into_iter().find_map(|lanes| {
        let lane = number(name.strip_suffix(&lanes.to_string())?)?;
        Some(Type { lanes: Some(if lanes == 3 && unit.dialect.pads_vectors { 4 } else { lanes }), ..lane })
    });
    // `int8` is a vector in some languages, and a byte in others.
    let is_sized_integer = unit.dialect.has_sized_integers;
    if is_sized_integer { number(&name).or(vector) } else { vector.or_else(|| number(&name)) }
}

impl<'u, 'a> Types<'u, 'a> {
    pub fn new(unit: &'u Unit<'a>) -> Self {
        Self { unit, open: Vec::new(), structs: IndexMap::new(), depth: 0 }
    }

    /// `declaration` has the base type, and may have several declarators.
    pub fn variable(&mut self, declaration: Node<'a>, declarator: Option<Node<'a>>) -> Variable {
        let name = declarator.and_then(|declarator| declared_name(declarator, &self.unit.parsed.code));
        Variable {
            name: name.unwrap_or("unnamed").into(),
            declared: self.unit.written(declaration).into(),
            kind: self.declared(declaration, declarator, name),
            role: Role::InPlace,
            is_local: false,
        }
    }

    /// A struct that has no name of its own gets `name`.
    pub fn declared(&mut self, declaration: Node<'a>, declarator: Option<Node<'a>>, name: Option<&str>) -> Type {
        let mut kind =
            declaration.child_by_field_name("type").map(|base| self.specified(base, name)).unwrap_or_default();
        let is_const = |&part: &Node| part.kind() == "type_qualifier" && self.unit.code(part) == "const";
        kind.is_const |= kind.pointers == 0 && children(declaration).iter().any(is_const);
        let mut next = declarator;
        while let Some(node) = next {
            next = node.child_by_field_name("declarator");
            match node.kind().trim_start_matches("abstract_") {
                "pointer_declarator" => kind.pointers += 1,
                "array_declarator" => {
                    kind.lengths.insert(0, node.child_by_field_name("size").and_then(|size| self.unit.integer(size)));
                }
                "parenthesized_declarator" => next = node.named_child(0),
                "function_declarator" | "reference_declarator" => return Type::default(),
                _ => {}
            }
        }
        kind
    }

    fn specified(&mut self, specifier: Node<'a>, name: Option<&str>) -> Type {
        self.depth += 1;
        let kind = if self.depth < DEEPEST { self.resolve(specifier, name) } else { Type::default() };
        self.depth -= 1;
        kind
    }

    fn resolve(&mut self, specifier: Node<'a>, name: Option<&str>) -> Type {
        let (text, own_name) = (self.unit.code(specifier), declared_name(specifier, &self.unit.parsed.code));
        match specifier.kind() {
            _ if text == "void" => Type::of(Element::Void),
            "enum_specifier" => {
                let base = specifier.child_by_field_name("base");
                base.map_or(Type::of(Element::Number("i32".into())), |base| self.specified(base, None))
            }
            "struct_specifier" | "class_specifier" => match specifier.child_by_field_name("body") {
                Some(body) => own_name.or(name).and_then(|name| self.record(name, specifier, body)).unwrap_or_default(),
                None => own_name.and_then(|name| self.defined(name, true)).unwrap_or_default(),
            },
            _ if self.open.iter().any(|open| open == text) => Type::of(Element::Open(text.into())),
            _ => {
                let last = text.rsplit("::").next().filter(|_| !text.contains('<')).unwrap_or(text);
                self.defined(last, false).or_else(|| built_in(text, self.unit)).unwrap_or_default()
            }
        }
    }

    /// Finds the type that the file defines under a name. A tag is what follows `struct`.
    fn defined(&mut self, name: &str, is_tag: bool) -> Option<Type> {
        let unit = self.unit;
        unit.named(name).find_map(|node| {
            let parent = node.parent()?;
            match node.kind() {
                _ if parent.kind() == "template_declaration" => None,
                kind if kind.ends_with("_specifier") && kind != "union_specifier" => Some(self.specified(node, None)),
                _ if is_tag => None,
                "alias_declaration" => {
                    let aliased = node.child_by_field_name("type")?;
                    Some(self.declared(aliased, aliased.child_by_field_name("declarator"), Some(name)))
                }
                _ if parent.kind() == "type_definition" => Some(self.declared(parent, Some(node), Some(name))),
                _ => None,
            }
        })
    }

    /// Describes a struct, unless it has a base, a bit field or a field of an unknown type.
    fn record(&mut self, name: &str, specifier: Node<'a>, body: Node<'a>) -> Option<Type> {
        if children(specifier).iter().any(|part| part.kind() == "base_class_clause") {
            return None;
        }
        if !self.structs.contains_key(name) {
            let mut fields = Vec::new();
            for member in children(body).into_iter().filter(|member| member.kind() == "field_declaration") {
                let parts = children(member);
                let has_part = |kind| parts.iter().any(|part| part.kind() == kind);
                if has_part("storage_class_specifier") || has_part("function_declarator") {
                    continue;
                }
                if has_part("bitfield_clause") || declarators(member).is_empty() {
                    return None;
                }
                for declarator in declarators(member) {
                    let field = self.variable(member, Some(declarator));
                    if !is_describable(&field) {
                        return None;
                    }
                    fields.push(field);
                }
            }
            if fields.is_empty() {
                return None;
            }
            self.structs.insert(name.into(), fields);
        }
        Some(Type::of(Element::Struct(name.into())))
    }
}

fn is_describable(Variable { kind, .. }: &Variable) -> bool {
    match kind.element {
        _ if kind.pointers > 0 => kind.lengths.is_empty(),
        Element::Number(_) => kind.lengths.iter().all(Option::is_some),
        Element::Struct(_) => kind.lengths.is_empty(),
        _ => false,
    }
}

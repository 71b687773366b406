//! Drafts the spec for a kernel of the C family.

use super::model::{Constant, ConstantValue, Element, Kernel, SourceFile, Type, Variable};
use crate::job::{Calling, Language};
use crate::starter::quoted;
use crate::starter::tables::{Array, Role, Tables, UNKNOWN, comment, is_named_like_a_length, list, list_of_texts};
use crate::tensor;
use indexmap::IndexMap;

/// These are the sizes of a group, for a grid of one, two and three dimensions.
const GROUPS: [&[u64]; 3] = [&[64], &[8, 8], &[4, 4, 4]];
/// An integer whose name holds one of these is no length.
const NOT_LENGTHS: [&str; 4] = ["offset", "stride", "mask", "seed"];

struct Draft<'a> {
    source: &'a SourceFile,
    tables: Tables,
    /// This gives the spec's name for each macro, template parameter and struct.
    renamed: IndexMap<String, String>,
    /// This is the axis that is taken for every array's length.
    length: String,
    defines: Vec<String>,
    options: Vec<String>,
}

pub fn draft(kernel: &Kernel, source: &SourceFile, language: Language) -> Tables {
    let (tables, renamed, length, defines, options) = Default::default();
    let mut draft = Draft { source, tables, renamed, length, defines, options };
    source.macros.iter().for_each(|constant| draft.define(constant));
    let template: Vec<_> = kernel.template.iter().map(|it| draft.constant(it, "a template's argument")).collect();
    let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(", ")) };
    let call = format!("{}{template}({})", kernel.name, draft.arguments(kernel).join(", "));
    for symbol in &kernel.symbols {
        let name = draft.tables.new_name(&symbol.name);
        let length = symbol.kind.lengths.is_empty().then(|| "1".into());
        draft.array(symbol, &name, length, Some(&symbol.name));
    }
    let mut launch = Vec::from_iter(kernel.host_launch.as_ref().map(|host| comment(&format!("The file has {host}"))));
    launch.push(format!("call = {}", quoted(&call)));
    if language.traits().calling != Calling::Once {
        launch.extend(draft.grid(kernel));
    }
    if let Some(declared) = &kernel.shared {
        launch.push(format!("shared = {}  {}", quoted(UNKNOWN), comment(&format!("the bytes of {declared}"))));
    }
    let mut tables = draft.tables;
    tables.kernel.extend(list_of_texts("defines", &draft.defines));
    tables.kernel.extend(list_of_texts("options", &draft.options));
    tables.launch = launch;
    tables
}

impl Draft<'_> {
    fn define(&mut self, constant: &Constant) {
        if self.constant(constant, "a macro that the file needs") == constant.name {
            self.defines.push(constant.name.clone());
        } else {
            // A macro must keep its name, which the spec cannot have.
            let value = if let ConstantValue::Given(text) = &constant.value { text } else { UNKNOWN };
            self.options.push(format!("-D{}={value}", constant.name));
        }
    }

    /// Adds an axis or a let, and returns its name.
    fn constant(&mut self, Constant { name: own, value }: &Constant, about: &str) -> String {
        let name = self.tables.new_name(own);
        match value {
            ConstantValue::AnyType => self.tables.axes.push(format!("{name} = [\"f32\"]")),
            ConstantValue::AnyBool => self.tables.axes.push(format!("{name} = [false, true]")),
            ConstantValue::Unknown => self.tables.lets.push(format!("{name} = \"{UNKNOWN}\"  # {about}")),
            ConstantValue::Given(text) => match text.parse::<i64>() {
                Ok(number) => self.tables.lets.push(format!("{name} = {number}")),
                Err(_) => self.tables.axes.push(format!("{name} = [{}]", quoted(text))),
            },
        }
        self.renamed.insert(own.clone(), name.clone());
        name
    }

    fn arguments(&mut self, kernel: &Kernel) -> Vec<String> {
        let names: Vec<_> = kernel.parameters.iter().map(|parameter| self.tables.new_name(&parameter.name)).collect();
        let named = || kernel.parameters.iter().zip(&names);
        let may_be_length = |(parameter, name): &(&Variable, &String)| {
            let is_wide = item_size(&parameter.kind).is_some_and(|size| size >= 4);
            parameter.kind.is_integer() && is_wide && !NOT_LENGTHS.iter().any(|word| name.to_lowercase().contains(word))
        };
        let integers = || named().filter(may_be_length).map(|(_, name)| name);
        let length = integers().find(|name| is_named_like_a_length(name)).or(integers().next());
        // A kernel that is not told its length can only run in whole groups.
        let lengths = if length.is_some() { "1, 63, 1000" } else { "64, 1024" };
        self.length = length.cloned().unwrap_or_else(|| self.tables.new_name("n"));
        self.tables.axes.push(format!("{} = [{lengths}]", self.length));
        named().map(|(parameter, name)| self.argument(parameter, name)).collect()
    }

    /// Adds what a parameter or a field needs under `name`, and returns the argument for it.
    fn argument(&mut self, variable: &Variable, name: &str) -> String {
        let (Variable { kind, declared, .. }, element) = (variable, self.element(&variable.kind.element));
        if kind.pointers > 0 && variable.is_local {
            return format!("local({} * size_of({element}))", GROUPS[0][0] * kind.lanes.unwrap_or(1));
        }
        if kind.pointers > 0 {
            self.array(variable, name, Some(quoted(&self.length)), None);
            return if kind.pointers > 1 { format!("[{name}]") } else { name.into() };
        }
        if let Element::Struct(record) = &kind.element {
            let mut fields = Vec::new();
            for field in self.fields(record) {
                let own = self.tables.new_name(&field.name);
                let value = self.argument(&field, &own);
                fields.push(format!("{}: {}", field.name, value.split(" as ").next().unwrap_or_default()));
            }
            return format!("{element} {{ {} }}", fields.join(", "));
        }
        if name != self.length {
            let one = match &kind.element {
                _ if declared.is_empty() => "0".into(),
                Element::Number(number) if number == "bool" => "true".into(),
                Element::Unknown => quoted(UNKNOWN),
                other if other.is_integer() && name.to_lowercase().contains("offset") => "0".into(),
                other if other.is_integer() => quoted(UNKNOWN),
                _ => "1.5".into(),
            };
            let value = match item_count(kind) {
                Some(count) => quoted(&format!("map(0..{count}, |_| {})", one.trim_matches('"'))),
                None => one,
            };
            self.tables
                .lets
                .push(format!("{name} = {value}  {}", comment(if declared.is_empty() { "padding" } else { declared })));
        }
        format!("{name} as {element}")
    }

    /// The shape has `length` before the lengths that the type gives.
    fn array(&mut self, variable: &Variable, name: &str, length: Option<String>, symbol: Option<&str>) {
        let (kind, element) = (&variable.kind, &self.element(&variable.kind.element));
        let known = kind.lengths.iter().map(|length| length.map_or(quoted(UNKNOWN), |length| length.to_string()));
        let shape = length.into_iter().chain(known).chain(kind.lanes.map(|lanes| lanes.to_string())).collect();
        let data = self.data(&kind.element);
        self.tables
            .add_array(name, Array { element, shape, role: variable.role, data, symbol, about: &variable.declared });
    }

    fn data(&self, element: &Element) -> String {
        match element {
            Element::Struct(record) => {
                let data = |field: &Variable| format!("{} = {}", key(&field.name), self.data(&field.kind.element));
                let fields = self.fields(record);
                let plain = fields.iter().filter(|field| field.kind.pointers == 0);
                format!("{{ {} }}", Vec::from_iter(plain.map(data)).join(", "))
            }
            Element::Number(name) if name == "bool" => quoted("uniform(0, 1) < 0.5"),
            other if other.is_integer() || *other == Element::Void => quoted("integers(0, 100)"),
            _ => quoted("uniform(-1, 1)"),
        }
    }

    /// Returns the spec's name for a type, and adds a struct to its table when it is first met.
    fn element(&mut self, element: &Element) -> String {
        match element {
            Element::Number(name) => name.clone(),
            Element::Void => "u8".into(),
            Element::Unknown => UNKNOWN.into(),
            Element::Open(name) => self.renamed.get(name).map_or(UNKNOWN, String::as_str).into(),
            Element::Struct(record) if self.renamed.contains_key(record) => self.renamed[record].clone(),
            Element::Struct(record) => {
                let name = self.tables.new_name(record);
                self.renamed.insert(record.clone(), name.clone());
                let mut fields = Vec::new();
                for Variable { name, kind, .. } in self.fields(record) {
                    let element = self.element(&kind.element);
                    fields.push(match item_count(&kind) {
                        _ if kind.pointers > 0 => format!("{name}: *{element}"),
                        Some(count) => format!("{name}: [{element}; {count}]"),
                        None => format!("{name}: {element}"),
                    });
                }
                self.tables.structs.push(format!("{name} = {}", quoted(&fields.join(", "))));
                name
            }
        }
    }

    /// Lists a struct's fields. A spec aligns a vector only as its items, so padding is added to make up for that.
    fn fields(&self, record: &str) -> Vec<Variable> {
        let (mut fields, mut end, mut widest) = (Vec::new(), 0u64, 1);
        let pad = |fields: &mut Vec<Variable>, bytes: u64| {
            let kind = Type { lengths: vec![Some(bytes)], ..Type::of(Element::Number("u8".into())) };
            fields.push(Variable {
                name: format!("padding{}", fields.len()),
                declared: String::new(),
                kind,
                role: Role::Input,
                is_local: false,
            });
        };
        let all = self.source.structs.get(record).map_or(&[][..], Vec::as_slice);
        let Some(sizes) = all.iter().map(|field| item_size(&field.kind)).collect::<Option<Vec<_>>>() else {
            return all.to_vec();
        };
        for (field, &size) in all.iter().zip(&sizes) {
            let lanes = field.kind.lanes.filter(|lanes| lanes.is_power_of_two() && field.kind.pointers == 0);
            let alignment = size * lanes.unwrap_or(1);
            let start = end.next_multiple_of(alignment);
            if start != end.next_multiple_of(size) {
                pad(&mut fields, start - end);
            }
            fields.push(field.clone());
            end = start + size * item_count(&field.kind).filter(|_| field.kind.pointers == 0).unwrap_or(1);
            widest = widest.max(alignment);
        }
        if end.next_multiple_of(widest) != end.next_multiple_of(sizes.into_iter().max().unwrap_or(1)) {
            pad(&mut fields, end.next_multiple_of(widest) - end);
        }
        fields
    }

    fn grid(&self, kernel: &Kernel) -> [String; 2] {
        let dimensions = kernel.dimensions.clamp(1, GROUPS.len());
        let group = kernel.group.as_deref().unwrap_or(GROUPS[dimensions - 1]);
        let further = std::iter::repeat_n(quoted(UNKNOWN), dimensions - 1);
        let global = list(std::iter::once(quoted(&self.length)).chain(further));
        [format!("global = {global}"), format!("local = {}", list(group.iter().map(u64::to_string)))]
    }
}

fn key(name: &str) -> String {
    toml_edit::Key::new(name).to_string()
}

/// Counts the items of a vector or an array. It is `None` for a single value.
fn item_count(kind: &Type) -> Option<u64> {
    kind.lengths.iter().flatten().copied().chain(kind.lanes).reduce(u64::saturating_mul).map(|count| count.min(1 << 32))
}

fn item_size(kind: &Type) -> Option<u64> {
    match &kind.element {
        _ if kind.pointers > 0 => Some(size_of::<usize>() as u64),
        Element::Number(name) => tensor::Element::builtin(name).map(|element| element.size() as u64),
        _ => None,
    }
}

//! Writes the text of a spec for a kernel. What only a person can know is `TODO`, which no spec loads with.

use super::kernel::{Constant, ConstantValue, Element, Kernel, Role, SourceFile, Type, Variable};
use super::quoted;
use crate::job::{Calling, Language};
use crate::spec::check_name;
use crate::tensor;
use indexmap::{IndexMap, IndexSet};

const HEADING: &str = "\
# A draft from the kernel's source. It does not load until each TODO is replaced.
# The shapes, values and launch are guesses: check them against the kernel, and then run `devmatrix mutate`.
";
const ARRAYS_HEADING: &str = "\
# `expect` is the right answer, from the arrays as they were: \"a * x + y\", or \"|i| x[n - 1 - i]\".
[arrays]";
const UNKNOWN: &str = "TODO";
/// These are the sizes of a group, for a grid of one, two and three dimensions.
const GROUPS: [&[u64]; 3] = [&[64], &[8, 8], &[4, 4, 4]];
/// These are the names that a kernel's length most often has.
const LENGTHS: [&str; 9] =
    ["n", "len", "length", "count", "size", "num_elements", "numelements", "n_elements", "numel"];
/// An integer whose name holds one of these is no length.
const NOT_LENGTHS: [&str; 4] = ["offset", "stride", "mask", "seed"];
const LONGEST_COMMENT: usize = 100;

/// The paths that a spec holds, as seen from its folder.
pub struct Paths {
    pub file: String,
    pub include: Vec<String>,
}

/// The lines of each table.
pub struct Draft<'a> {
    source: &'a SourceFile,
    /// These are the names that the spec has used.
    names: IndexSet<String>,
    /// This gives the spec's name for each macro, template parameter and struct.
    renamed: IndexMap<String, String>,
    /// This is the axis that is taken for every array's length.
    length: String,
    axes: Vec<String>,
    lets: Vec<String>,
    structs: Vec<String>,
    arrays: Vec<String>,
    defines: Vec<String>,
    options: Vec<String>,
}

/// Makes a comment of one line from any text.
fn comment(text: &str) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    format!("# {}", Vec::from_iter(words).join(" ").chars().take(LONGEST_COMMENT).collect::<String>())
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.as_ref().to_owned())).join(", "))
}

fn table(head: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("\n{head}\n{}\n", lines.join("\n")) }
}

impl<'a> Draft<'a> {
    pub fn text(kernel: &Kernel, source: &'a SourceFile, language: Language, paths: &Paths) -> String {
        let (names, renamed, length, axes, lets, structs, arrays, defines, options) = Default::default();
        let mut draft = Self { source, names, renamed, length, axes, lets, structs, arrays, defines, options };
        source.macros.iter().for_each(|constant| draft.define(constant));
        let template: Vec<_> = kernel.template.iter().map(|it| draft.constant(it, "a template's argument")).collect();
        let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(", ")) };
        let arguments = draft.arguments(kernel);
        for symbol in &kernel.symbols {
            draft.symbol(symbol);
        }
        let call = format!("{}{template}({})", kernel.name, arguments.join(", "));
        let mut launch =
            Vec::from_iter(kernel.host_launch.as_ref().map(|host| comment(&format!("The file has {host}"))));
        launch.push(format!("call = {}", quoted(&call)));
        if language.traits().calling != Calling::Once {
            launch.extend(draft.grid(kernel));
        }
        if let Some(declared) = &kernel.shared {
            launch.push(format!("shared = \"{UNKNOWN}\"  {}", comment(&format!("the bytes of {declared}"))));
        }
        let mut build = vec![format!("file = {}", quoted(&paths.file))];
        for (key, items) in [("include", &paths.include), ("defines", &draft.defines), ("options", &draft.options)] {
            if !items.is_empty() {
                build.push(format!("{key} = {}", list(items.iter().map(|item| quoted(item)))));
            }
        }
        [
            HEADING.into(),
            table("[matrix]", &draft.axes),
            table("[let]", &draft.lets),
            table("[structs]", &draft.structs),
            table(ARRAYS_HEADING, &draft.arrays),
            table("[kernel]", &build),
            table("[[launch]]", &launch),
        ]
        .concat()
    }

    /// Makes a name that a spec can have, and that this one has not used.
    fn new_name(&mut self, wanted: &str) -> String {
        let last = wanted.rsplit("::").next().unwrap_or_default();
        let mut name = last.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|first: char| !first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        let is_reserved =
            |name: &str| ["where", UNKNOWN].contains(&name) || check_name(name, Default::default()).is_err();
        while is_reserved(&name) || self.names.contains(&name) {
            name.push('_');
        }
        self.names.insert(name.clone());
        name
    }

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
        let name = self.new_name(own);
        match value {
            ConstantValue::AnyType => self.axes.push(format!("{name} = [\"f32\"]")),
            ConstantValue::AnyBool => self.axes.push(format!("{name} = [false, true]")),
            ConstantValue::Unknown => self.lets.push(format!("{name} = \"{UNKNOWN}\"  # {about}")),
            ConstantValue::Given(text) => match text.parse::<i64>() {
                Ok(number) => self.lets.push(format!("{name} = {number}")),
                Err(_) => self.axes.push(format!("{name} = [{}]", quoted(text))),
            },
        }
        self.renamed.insert(own.clone(), name.clone());
        name
    }

    fn arguments(&mut self, kernel: &Kernel) -> Vec<String> {
        let names: Vec<_> = kernel.parameters.iter().map(|parameter| self.new_name(&parameter.name)).collect();
        let named = || kernel.parameters.iter().zip(&names);
        let may_be_length = |(parameter, name): &(&Variable, &String)| {
            let is_wide = item_size(&parameter.kind).is_some_and(|size| size >= 4);
            parameter.kind.is_integer() && is_wide && !NOT_LENGTHS.iter().any(|word| name.to_lowercase().contains(word))
        };
        let integers = || named().filter(may_be_length).map(|(_, name)| name);
        let length = integers().find(|name| LENGTHS.contains(&name.to_lowercase().as_str())).or(integers().next());
        // A kernel that is not told its length can only run in whole groups.
        let lengths = if length.is_some() { "1, 63, 1000" } else { "64, 1024" };
        self.length = length.cloned().unwrap_or_else(|| self.new_name("n"));
        self.axes.push(format!("{} = [{lengths}]", self.length));
        named().map(|(parameter, name)| self.argument(parameter, name)).collect()
    }

    /// Adds what a parameter or a field needs under `name`, and returns the argument for it.
    fn argument(&mut self, variable: &Variable, name: &str) -> String {
        let (Variable { kind, role, declared, .. }, element) = (variable, self.element(&variable.kind.element));
        if kind.pointers > 0 && *role == Role::Local {
            return format!("local({} * size_of({element}))", GROUPS[0][0] * kind.lanes.unwrap_or(1));
        }
        if kind.pointers > 0 {
            self.array(variable, name, Some(quoted(&self.length)), "");
            return if kind.pointers > 1 { format!("[{name}]") } else { name.into() };
        }
        if let Element::Struct(record) = &kind.element {
            let mut fields = Vec::new();
            for field in self.fields(record) {
                let own = self.new_name(&field.name);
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
            self.lets
                .push(format!("{name} = {value}  {}", comment(if declared.is_empty() { "padding" } else { declared })));
        }
        format!("{name} as {element}")
    }

    fn symbol(&mut self, symbol: &Variable) {
        let name = self.new_name(&symbol.name);
        let length = symbol.kind.lengths.is_empty().then(|| "1".into());
        self.array(symbol, &name, length, &format!(", symbol = {}", quoted(&symbol.name)));
    }

    /// The shape has `length` before the lengths that the type gives. `more` holds any further keys.
    fn array(
        &mut self,
        Variable { kind, role, declared, .. }: &Variable,
        name: &str,
        length: Option<String>,
        more: &str,
    ) {
        let element = self.element(&kind.element);
        let known = kind.lengths.iter().map(|length| length.map_or(quoted(UNKNOWN), |length| length.to_string()));
        let shape = list(length.into_iter().chain(known).chain(kind.lanes.map(|lanes| lanes.to_string())));
        let init = format!("init = {}", self.data(&kind.element));
        let expect = format!("expect = \"{UNKNOWN}\"");
        let contents = match role {
            Role::Input | Role::Local => init,
            Role::Output => expect,
            Role::InPlace => format!("{init}, {expect}"),
        };
        let keys = format!("type = {}, shape = {shape}, {contents}{more}", quoted(&element));
        self.arrays.push(format!("{name} = {{ {keys} }}  {}", comment(declared)));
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
                let name = self.new_name(record);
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
                self.structs.push(format!("{name} = {}", quoted(&fields.join(", "))));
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

//! Values whose form varies, such as `init`, kept with their spans until their meaning is known.

use crate::expr::{Error, Literal, Result, Span, suggestion};
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

pub type TomlValue = At<Raw>;
pub type Text = At<String>;

/// A value, and where it is written.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    pub span: Span,
}

pub type TomlTable<T> = IndexMap<At<String>, T>;

#[derive(Clone, Debug)]
pub enum Raw {
    Literal(Literal),
    List(Vec<At<Raw>>),
    Table(TomlTable<At<Raw>>),
}

impl<T> At<T> {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.span, message)
    }
}

impl At<Raw> {
    /// Returns a list's items, or else the value itself.
    pub fn items(&self) -> &[Self] {
        if let Raw::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    pub fn text(&self) -> Result<&str> {
        if let Raw::Literal(Literal::Text(text)) = &self.value {
            Ok(text)
        } else {
            Err(self.error("expected a string"))
        }
    }
}

/// Returns the values of `keys`, in order. Any other key is an error.
pub fn by_keys<'a, const N: usize>(table: &'a TomlTable<At<Raw>>, keys: [&str; N]) -> Result<[Option<&'a At<Raw>>; N]> {
    match table.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => Err(key.error(format!("unknown key `{}`{}", key.value, suggestion(key, keys)))),
        None => Ok(keys.map(|wanted| table.iter().find(|(key, _)| key.value == wanted).map(|(_, value)| value))),
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for At<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for At<T> {}

impl<T: Hash> Hash for At<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        toml::Spanned::deserialize(deserializer)
            .map(|spanned| Self { span: spanned.span().into(), value: spanned.into_inner() })
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl JsonSchema for Raw {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": ["string", "number", "boolean", "array", "object"] })
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! literals {
    ($($method:ident: $kind:ty => $variant:ident),*) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> std::result::Result<Raw, E> {
            Ok(Raw::Literal(Literal::$variant(value.into())))
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, a boolean, a string, a list or a table")
    }

    literals!(visit_bool: bool => Bool, visit_i64: i64 => Int, visit_u64: u64 => Int, visit_i128: i128 => Int, visit_f64: f64 => Float, visit_str: &str => Text);

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> std::result::Result<Raw, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> std::result::Result<Raw, A::Error> {
        TomlTable::deserialize(de::value::MapAccessDeserializer::new(entries)).map(Raw::Table)
    }
}

//! A selector's table.

use super::raw::{Text, TomlValue};
use crate::device::{Api, Category, Pattern, Selector, TargetMask, Vocabulary};
use crate::expr::{Result, suggestion};
use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;

/// Conditions on a target, which must all hold.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { tags = [\"gpu\"] }")]
pub struct SelectorTable {
    /// host, opencl or cuda, or a list of them.
    api: Option<TomlValue>,
    /// The target's architecture, or its leading parts, such as "gpu/nvidia".
    architecture: Option<Text>,
    /// The target's host environment, or its leading part, such as "linux".
    host_environment: Option<Text>,
    /// Tags that the target must all have.
    tags: Option<TomlValue>,
    /// Masks, of which one must match: tags joined by commas, or a regular expression on the name and id.
    include: Option<TomlValue>,
    /// Masks, of which none may match.
    exclude: Option<TomlValue>,
    /// Regular expressions, of which one must match the platform's name.
    platform_include: Option<TomlValue>,
    /// Regular expressions, of which none may match the platform's name.
    platform_exclude: Option<TomlValue>,
}

type ParseResult<T> = std::result::Result<T, String>;

pub fn each<T>(given: &Option<TomlValue>, parse: impl Fn(&str) -> ParseResult<T>) -> Result<Vec<T>> {
    given
        .iter()
        .flat_map(TomlValue::items)
        .map(|item| parse(item.text()?).map_err(|message| item.error(message)))
        .collect()
}

pub fn one<T>(given: &Option<Text>, parse: impl Fn(&str) -> ParseResult<T>) -> Result<Option<T>> {
    given.as_ref().map(|text| parse(text).map_err(|message| text.error(message))).transpose()
}

impl SelectorTable {
    pub fn read(&self, vocabulary: &Vocabulary) -> Result<Selector> {
        let mask = |text: &str| TargetMask::new(text, vocabulary);
        let not_an_api = |text: &str| {
            format!("`{text}` is not an api{}", suggestion(text, Api::VARIANTS.iter().map(Api::to_string)))
        };
        Ok(Selector {
            apis: each(&self.api, |text| text.parse().map_err(|_| not_an_api(text)))?,
            architecture: one(&self.architecture, Category::architecture)?,
            host_environment: one(&self.host_environment, Category::host_environment)?,
            tags: each(&self.tags, |text| vocabulary.tag(text))?,
            include: each(&self.include, mask)?,
            exclude: each(&self.exclude, mask)?,
            platform_include: each(&self.platform_include, Pattern::new)?,
            platform_exclude: each(&self.platform_exclude, Pattern::new)?,
        })
    }
}

/// A selector whose keys are the whole of `text`.
pub fn parse_selector(text: &str, vocabulary: &Vocabulary) -> ParseResult<Selector> {
    let mut sources = super::Sources::default();
    let file = sources.add("selector".as_ref(), text.into());
    let table = super::document::parse(&file).and_then(super::document::deserialize::<SelectorTable>);
    table.and_then(|table| table.read(vocabulary)).map_err(|error| sources.render(&error))
}

//! Device specs: the kinds of device that a team cares about, present or not.

use super::{Category, Parameters, Selector, Vocabulary};
use serde::Serialize;
use std::collections::BTreeSet;

/// A kind of device, and how to run on it.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceSpec {
    pub(crate) id: String,
    pub(crate) description: Option<String>,
    pub(crate) architecture: Option<Category>,
    pub(crate) host_environment: Option<Category>,
    pub(crate) tags: BTreeSet<String>,
    pub(crate) parameters: Parameters,
    /// It has the architecture and host environment in it.
    #[serde(skip)]
    pub(crate) selector: Selector,
}

impl DeviceSpec {
    /// Returns the part of its targets' ids after the api.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the labels that its targets gain.
    pub fn tags(&self) -> &BTreeSet<String> {
        &self.tags
    }
}

/// A question about device specs. What is left out holds for all.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Query {
    /// An architecture, or its leading parts, such as gpu/nvidia
    #[arg(long, value_name = "PATH")]
    pub architecture: Option<String>,
    /// A host environment, or its leading part, such as android
    #[arg(long, value_name = "PATH")]
    pub host_environment: Option<String>,
    /// A tag that the spec must have
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
}

impl Query {
    pub(crate) fn answer<'a>(
        &self,
        specs: &'a [DeviceSpec],
        vocabulary: &Vocabulary,
    ) -> Result<Vec<&'a DeviceSpec>, String> {
        let architecture = self.architecture.as_deref().map(Category::architecture).transpose()?;
        let environment = self.host_environment.as_deref().map(Category::host_environment).transpose()?;
        let tags: Vec<_> = self.tags.iter().map(|tag| vocabulary.tag(tag)).collect::<Result<_, _>>()?;
        let within = |wanted: &Option<Category>, own: &Option<Category>| {
            wanted.as_ref().is_none_or(|wanted| own.as_ref().is_some_and(|own| wanted.contains(own.as_str())))
        };
        // A spec has the tags that it gives, and those that all of its devices must have.
        let has = |spec: &DeviceSpec, tag: &String| {
            spec.tags.contains(tag)
                || spec.selector.tags.contains(tag)
                || matches!(spec.selector.apis[..], [api] if api.to_string() == *tag)
                || spec.architecture.iter().any(|path| path.as_str().split('/').any(|part| part == tag))
        };
        let meets = |spec: &&DeviceSpec| {
            within(&architecture, &spec.architecture)
                && within(&environment, &spec.host_environment)
                && tags.iter().all(|tag| has(spec, tag))
        };
        Ok(specs.iter().filter(meets).collect())
    }
}

//! The id of a target, and the other ways in which a person may name one.

use super::Api;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

/// A target's api and name, which are written as `cuda:h100`. It can be used as that text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TargetId {
    api: Api,
    text: String,
}

/// A text is not an api, a colon and a name.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not the id of a target, which is written as API:NAME")]
pub struct NotAnId(String);

impl TargetId {
    pub(crate) fn new(api: Api, name: &str) -> Self {
        Self { api, text: format!("{api}:{name}") }
    }

    /// Returns the api that reaches the target.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Returns the part after the colon.
    pub fn name(&self) -> &str {
        self.text.split_once(':').map_or("", |(_, name)| name)
    }

    /// Returns the whole id.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for TargetId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let id = text.split_once(':').and_then(|(api, name)| Some(Self::new(api.parse().ok()?, name)));
        id.ok_or_else(|| NotAnId(text.into()))
    }
}

impl TryFrom<String> for TargetId {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse()
    }
}

impl From<TargetId> for String {
    fn from(id: TargetId) -> Self {
        id.text
    }
}

impl Deref for TargetId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq<&str> for TargetId {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// What `--device` takes.
#[derive(Clone, Debug)]
pub enum TargetName {
    Id(TargetId),
    /// An index is written as `opencl,0,1`.
    Index(Api, String),
    Bare(String),
}

impl TargetName {
    pub fn new(text: &str) -> Self {
        let text = text.to_lowercase();
        match (text.parse(), text.split_once(',').and_then(|(api, _)| api.parse().ok())) {
            (Ok(id), _) => Self::Id(id),
            (_, Some(api)) => Self::Index(api, text),
            _ => Self::Bare(text),
        }
    }

    pub fn api(&self) -> Option<Api> {
        match self {
            Self::Id(id) => Some(id.api),
            Self::Index(api, _) => Some(*api),
            Self::Bare(_) => None,
        }
    }

    /// Returns an id's name, which an index lacks.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Id(id) => Some(id.name()),
            Self::Index(..) => None,
            Self::Bare(name) => Some(name),
        }
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Index(_, text) | Self::Bare(text) => text.fmt(f),
        }
    }
}

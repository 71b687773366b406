//! Masks, which pick targets by their tags or by their names.

use super::{Target, TargetId, Vocabulary};
use regex::{Regex, RegexBuilder};
use std::fmt;

/// A regular expression that is searched for, whatever the letter case.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        RegexBuilder::new(text).case_insensitive(true).build().map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("`{text}` is not a regular expression: {cause}")
        })
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Tells whether it is in a target's id by more than the api, which all of that api's targets share.
    pub(super) fn singles_out(&self, id: &TargetId) -> bool {
        self.is_in(id.name()) || (self.is_in(id) && !self.is_in(&format!("{}:", id.api())))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub enum TargetMask {
    Tags(Vec<String>),
    Name(Pattern),
}

impl TargetMask {
    pub fn new(text: &str, vocabulary: &Vocabulary) -> Result<Self, String> {
        match text.split(',').map(|tag| vocabulary.tag(tag)).collect() {
            Ok(tags) => Ok(Self::Tags(tags)),
            Err(_) => Pattern::new(text).map(Self::Name),
        }
    }

    pub fn matches(&self, target: &Target) -> bool {
        match self {
            Self::Tags(tags) => tags.iter().all(|tag| target.tags.contains(tag)),
            Self::Name(pattern) => pattern.is_in(&target.device.name) || pattern.is_in(&target.id),
        }
    }

    /// Tells whether this singles the target out, as one that does not run by default must be.
    pub(super) fn asks_for(&self, target: &Target) -> bool {
        let is_own = |tag: &String| !target.device.has(tag) || tag == "simulator" || tag == "emulator";
        match self {
            Self::Tags(tags) => self.matches(target) && tags.iter().any(is_own),
            Self::Name(pattern) => pattern.singles_out(&target.id),
        }
    }
}

impl fmt::Display for TargetMask {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tags(tags) => f.write_str(&tags.join(",")),
            Self::Name(pattern) => pattern.fmt(f),
        }
    }
}

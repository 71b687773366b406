//! The tags that a selector may name. They are the same on every machine, so a slip is an error everywhere.

use super::Api;
use super::vendors::VENDORS;
use crate::expr::suggestion;
use std::collections::BTreeSet;
use strum::VariantArray;

const KINDS: [&str; 5] = ["cpu", "gpu", "accelerator", "simulator", "emulator"];
const ABILITIES: [&str; 13] =
    ["fp64", "fp16", "bf16", "fp8", "tma", "clusters", "sse4", "avx", "avx2", "avx512", "fma", "neon", "sve"];
/// The common tags, those of the drivers, and those of the device specs.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    own: BTreeSet<String>,
    is_driver_tag: fn(&str) -> bool,
}

impl Vocabulary {
    pub fn new<'a>(own: impl IntoIterator<Item = &'a String>, is_driver_tag: fn(&str) -> bool) -> Self {
        Self { own: own.into_iter().map(|tag| tag.to_lowercase()).collect(), is_driver_tag }
    }

    fn listed(&self) -> impl Iterator<Item = String> {
        let common = KINDS.into_iter().chain(ABILITIES).chain(VENDORS.map(|(tag, _)| tag));
        let apis = Api::VARIANTS.iter().map(Api::to_string);
        apis.chain(common.map(String::from)).chain(self.own.iter().cloned())
    }

    /// Returns the tag in its usual form, or says why it is not one.
    pub fn tag(&self, text: &str) -> Result<String, String> {
        let tag = text.trim().to_lowercase();
        if (self.is_driver_tag)(&tag) || self.listed().any(|known| known == tag) {
            return Ok(tag);
        }
        Err(format!("`{text}` is not a known tag{}", suggestion(&tag, self.listed())))
    }
}

//! The tags that a selector may name. They are the same on every machine, so a slip is an error everywhere.

use crate::expr::suggestion;
use std::collections::BTreeSet;

const KINDS: [&str; 8] = ["host", "opencl", "cuda", "cpu", "gpu", "accelerator", "simulator", "emulator"];
const ABILITIES: [&str; 10] = ["fp64", "fp16", "bf16", "sse4", "avx", "avx2", "avx512", "fma", "neon", "sve"];
/// Each vendor's tag, and words of the names that it goes by.
const VENDORS: [(&str, &[&str]); 8] = [
    ("nvidia", &["nvidia"]),
    ("amd", &["amd", "authenticamd", "advanced"]),
    ("intel", &["intel", "genuineintel"]),
    ("arm", &["arm"]),
    ("qualcomm", &["qualcomm"]),
    ("apple", &["apple"]),
    ("imagination", &["imagination"]),
    ("mesa", &["mesa"]),
];

/// The built-in tags, and those of the device specs.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary(BTreeSet<String>);

impl Vocabulary {
    pub fn new<'a>(own: impl IntoIterator<Item = &'a String>) -> Self {
        Self(own.into_iter().map(|tag| tag.to_lowercase()).collect())
    }

    pub fn of(specs: &[super::DeviceSpec]) -> Self {
        Self::new(specs.iter().flat_map(|spec| &spec.tags))
    }

    fn listed(&self) -> impl Iterator<Item = &str> {
        let builtin = KINDS.into_iter().chain(ABILITIES).chain(VENDORS.map(|(tag, _)| tag));
        builtin.chain(self.0.iter().map(String::as_str))
    }

    /// The tag in its usual form, or why it is not one. CUDA's architectures and OpenCL's extensions are tags too.
    pub fn tag(&self, text: &str) -> Result<String, String> {
        let tag = text.trim().to_lowercase();
        let is_architecture = tag.strip_prefix("sm_").is_some_and(|number| number.parse::<u16>().is_ok());
        let is_word = tag.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let is_extension = is_word && tag.starts_with("cl_") && tag.split('_').count() > 2;
        if is_architecture || is_extension || self.listed().any(|known| known == tag) {
            return Ok(tag);
        }
        Err(format!("`{text}` is not a known tag{}", suggestion(&tag, self.listed())))
    }
}

pub fn vendor_tag(vendor: &str) -> Option<&'static str> {
    let vendor = vendor.to_lowercase();
    let mentions = |name: &&str| vendor.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == *name);
    VENDORS.into_iter().find(|(_, names)| names.iter().any(mentions)).map(|(tag, _)| tag)
}

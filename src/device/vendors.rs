//! The makers of hardware, each of which is a tag.

/// Each vendor has its tag, and words of the names that it goes by.
pub const VENDORS: [(&str, &[&str]); 8] = [
    ("nvidia", &["nvidia"]),
    ("amd", &["amd", "authenticamd", "advanced"]),
    ("intel", &["intel", "genuineintel"]),
    ("arm", &["arm"]),
    ("qualcomm", &["qualcomm"]),
    ("apple", &["apple"]),
    ("imagination", &["imagination"]),
    ("mesa", &["mesa"]),
];

pub fn vendor_tag(vendor: &str) -> Option<&'static str> {
    let vendor = vendor.to_lowercase();
    let mentions = |name: &&str| vendor.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == *name);
    VENDORS.into_iter().find(|(_, names)| names.iter().any(mentions)).map(|(tag, _)| tag)
}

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

/// Finds the family of a GPU whose driver tells only its name.
pub fn gpu_family(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let mali =
        name.strip_prefix("mali-g").map(|model| model.chars().take_while(char::is_ascii_digit).collect::<String>());
    match mali.as_deref() {
        Some("31" | "51" | "52" | "71" | "72" | "76") => Some("bifrost"),
        Some("57" | "68" | "77" | "78" | "310" | "510" | "610" | "615" | "710" | "715") => Some("valhall"),
        _ => ["adreno", "llvmpipe"].into_iter().find(|family| name.contains(family)),
    }
}

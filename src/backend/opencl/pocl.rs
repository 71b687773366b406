//! What is done for PoCL alone.

use crate::cache::Key;
use crate::device::Device;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::path::Path;

/// Defines the header's include guard.
pub const WITHOUT_HEADER: &str = "-D_OPENCL_H_";

/// A binary has the version of its format, and the hash that names its build, at these bytes.
const FORMAT_VERSION: Range<usize> = 16..20;
const BUILD_HASH: Range<usize> = 36..76;

/// Tells whether the device is PoCL's, with a thread for each compute unit.
pub fn runs_on_threads(device: &Device) -> bool {
    device.platform.name == "Portable Computing Language" && device.has("cpu")
}

/// Before version 4, PoCL keeps a program's variables in a shared library, which stays loaded under the build's hash.
/// This gives such a binary another hash for its `load`th load. Any other binary needs none.
pub fn with_fresh_variables(binary: &[u8], load: u32) -> Option<Vec<u8>> {
    let has_section = |name: &[u8]| binary.windows(name.len()).any(|window| window == name);
    let is_old = binary.starts_with(b"poclbin") && binary.get(FORMAT_VERSION)? == 9u32.to_le_bytes();
    if load == 0 || !is_old || !(has_section(b".bss\0") || has_section(b".data\0")) {
        return None;
    }
    let mut renamed = binary.to_vec();
    let hash = renamed.get_mut(BUILD_HASH)?;
    // The hash is also a path in PoCL's cache, with a slash near its start.
    let name = Key::of(&(&*hash, load)).name();
    hash[BUILD_HASH.len() - name.len()..].copy_from_slice(name.as_bytes());
    Some(renamed)
}

/// Spares PoCL most of its compile time, which goes into parsing 14,000 declarations of built-in functions.
/// Its header is switched off, and the source gets a copy with only the functions that the source names.
///
/// It holds the lines of `opencl-c.h`, each with the function that it declares, if it is all of such a declaration.
pub struct PoclHeader(Vec<(Option<String>, String)>);

pub fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

impl PoclHeader {
    /// Reads the header of the PoCL that this process has loaded.
    pub fn of_loaded_driver() -> Option<Self> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let library =
            maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).find(|path| path.contains("/libpocl.so"))?;
        let mut places = Path::new(library).ancestors().map(|folder| folder.join("share/pocl/include/opencl-c.h"));
        let text = places.find_map(|path| std::fs::read_to_string(path).ok())?;
        // What this includes, PoCL has included already.
        let text = text.replacen("#ifndef _OPENCL_H_", "#if 1", 1).replacen("#define _OPENCL_H_", "", 1).replacen(
            "#include \"opencl-c-base.h\"",
            "",
            1,
        );
        let declared = |line: &str| {
            let (before, _) =
                line.split_once('(').filter(|(before, _)| before.contains(" __ovld ") && line.ends_with(");"))?;
            before
                .trim_end()
                .rsplit(|letter| !is_in_word(letter))
                .next()
                .filter(|name| !name.starts_with("__"))
                .map(Into::into)
        };
        Some(Self(text.lines().map(|line| (declared(line), format!("{line}\n"))).collect()))
    }

    /// A function keeps all of its overloads, so every call means what it would under the whole header. `source` must
    /// hold all the text that the compiler gets, options included, since a failed build prints to the test's output.
    pub fn for_source(&self, source: &str) -> String {
        let words: FxHashSet<_> = source.split(|letter| !is_in_word(letter)).collect();
        let may_paste = source.contains("##");
        let is_named = |name: &str| if may_paste { is_made_of(name, &words) } else { words.contains(name) };
        let needed = self.0.iter().filter(|(name, _)| name.as_deref().is_none_or(is_named));
        needed.map(|(_, line)| line.as_str()).collect()
    }
}

/// Tells whether a macro could paste the name together from these words.
fn is_made_of(name: &str, words: &FxHashSet<&str>) -> bool {
    let starts_with_word = |&end: &usize| name.get(..end).is_some_and(|start| words.contains(start));
    name.is_empty() || (1..=name.len()).filter(starts_with_word).any(|end| is_made_of(&name[end..], words))
}

//! What Linux tells of the machine's processor.

use crate::device::vendor_tag;
use serde::Serialize;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// The first entry of `/proc/cpuinfo`, less what changes from moment to moment.
#[derive(Serialize)]
pub struct Processor(Vec<(String, String)>);

impl Processor {
    pub fn here() -> Self {
        let lines =
            File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        Self::parse(lines)
    }

    pub fn parse(lines: impl Iterator<Item = String>) -> Self {
        let field =
            |line: String| line.split_once(':').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
        let is_steady = |(key, _): &(String, String)| !["cpu mhz", "bogomips"].contains(&key.to_lowercase().as_str());
        Self(lines.map_while(field).filter(is_steady).collect())
    }

    fn field(&self, key: &str) -> &str {
        self.0.iter().find(|(own, _)| own == key).map_or("", |(_, value)| value)
    }

    pub fn name(&self) -> String {
        let name = self.field("model name");
        if name.is_empty() { format!("{} processor", std::env::consts::ARCH) } else { name.into() }
    }

    pub fn vendor(&self) -> Option<&'static str> {
        vendor_tag(self.field("vendor_id")).or(match self.field("CPU implementer") {
            "0x41" => Some("arm"),
            "0x4e" => Some("nvidia"),
            "0x51" => Some("qualcomm"),
            "0x61" => Some("apple"),
            _ => None,
        })
    }

    pub fn architecture(&self) -> String {
        self.architecture_in(std::env::consts::ARCH)
    }

    /// Returns the architecture for a processor of another machine, whose `family` is such as `aarch64`.
    pub fn architecture_in(&self, family: &str) -> String {
        let generation = self.generation().map(|name| format!("/{name}"));
        format!("cpu/{family}{}", generation.unwrap_or_default())
    }

    /// Names the generation as GCC does, less its `znver`. An Arm processor goes by the level of the architecture that
    /// it has.
    fn generation(&self) -> Option<&'static str> {
        let has = |flag: &str| {
            [self.field("flags"), self.field("Features")].iter().any(|all| all.split(' ').any(|own| own == flag))
        };
        let number = |key| self.field(key).parse::<u32>().unwrap_or(0);
        Some(match (self.vendor(), number("cpu family"), number("model")) {
            (Some("amd"), 26, _) => "zen5",
            (Some("amd"), 25, _) => {
                if has("avx512f") {
                    "zen4"
                } else {
                    "zen3"
                }
            }
            (Some("amd"), 23, _) => {
                if has("clwb") {
                    "zen2"
                } else {
                    "zen"
                }
            }
            (Some("intel"), 6, 60 | 63 | 69 | 70) => "haswell",
            (Some("intel"), 6, 61 | 71 | 79 | 86) => "broadwell",
            (Some("intel"), 6, 85) if has("avx512_vnni") => "cascadelake",
            (Some("intel"), 6, 78 | 85 | 94 | 142 | 158 | 165 | 166) => "skylake",
            (Some("intel"), 6, 106 | 108 | 125 | 126) => "icelake",
            (Some("intel"), 6, 140 | 141) => "tigerlake",
            (Some("intel"), 6, 151 | 154 | 183 | 186 | 191) => "alderlake",
            (Some("intel"), 6, 143) => "sapphirerapids",
            (Some("intel"), 6, 207) => "emeraldrapids",
            (Some("intel"), 6, 173 | 174) => "graniterapids",
            _ if has("sve2") => "armv9-a",
            _ if has("dcpop") || has("asimddp") => "armv8.2-a",
            _ if has("asimd") => "armv8-a",
            _ => return None,
        })
    }
}

pub fn host_environment() -> String {
    format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH)
}

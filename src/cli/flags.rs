//! The flags that several commands share.

use crate::cache::Cache;
use crate::device::{Api, Choice, DeviceSpec, Pattern, Requirement, Selector, TargetMask, TargetName, Vocabulary};
use crate::schedule;
use crate::spec::{load_device_specs, vocabulary_of};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use strum::VariantArray;
use tempfile::TempDir;

pub const SPECS: &str = "specs";
pub const DEVICE_SPECS: &str = "device_specs";

#[derive(Args, Clone)]
#[command(next_help_heading = "Folders")]
pub struct Folders {
    /// The folder of computations
    #[arg(long, value_name = "DIR", default_value = SPECS)]
    pub specs: PathBuf,
    /// The folder of device specs, which need not exist
    #[arg(long, value_name = "DIR", default_value = DEVICE_SPECS)]
    pub device_specs: PathBuf,
    /// Where builds are kept [default: ~/.cache/devmatrix]
    #[arg(long, value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
}

impl Folders {
    pub fn device_specs(&self) -> Result<(Vec<DeviceSpec>, Vocabulary), String> {
        let specs = load_device_specs(&self.device_specs)?;
        let vocabulary = vocabulary_of(&specs);
        Ok((specs, vocabulary))
    }

    /// The folder, if there is one, must be kept for as long as the cache is used.
    pub fn cache(&self) -> Result<(Cache, Option<TempDir>), String> {
        let (cache, temporary) = schedule::open_cache(self.cache_dir.as_deref())?;
        let temporary = temporary.map(|(folder, fault)| {
            noteln!("warning: {fault}; builds will not be kept");
            folder
        });
        Ok((cache, temporary))
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Devices")]
pub struct DeviceFlags {
    /// Run only on targets that match: tags joined by commas (gpu,fp64), or a regular expression on the name and id
    #[arg(long, value_name = "MASK", alias = "device-include-mask")]
    device_include: Vec<String>,
    /// Leave out targets that match
    #[arg(long, value_name = "MASK", alias = "device-exclude-mask")]
    device_exclude: Vec<String>,
    /// Run only on platforms whose name matches a regular expression
    #[arg(long, value_name = "MASK", alias = "platform-include-mask", value_parser = Pattern::new)]
    platform_include: Vec<Pattern>,
    /// Leave out platforms whose name matches
    #[arg(long, value_name = "MASK", alias = "platform-exclude-mask", value_parser = Pattern::new)]
    platform_exclude: Vec<Pattern>,
    /// Run only through this api, which must be here
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = api_parser())]
    api: Vec<Api>,
    /// Run on one target, by id (cuda:h100) or by index (opencl,0,1)
    #[arg(long, value_name = "ID")]
    device: Vec<String>,
    /// Also run on devices that have the same name as an earlier one of their platform
    #[arg(long)]
    include_duplicate_devices: bool,
    /// Also run on devices whose largest group is 1
    #[arg(long)]
    include_pure_parallel_devices: bool,
    /// Fail unless these devices are here and a test ran on them
    #[arg(long, value_name = "[API:]ID[=COUNT]")]
    require: Vec<Requirement>,
}

fn api_parser() -> impl TypedValueParser<Value = Api> {
    PossibleValuesParser::new(Api::VARIANTS.iter().map(Api::to_string)).try_map(|api| api.parse::<Api>())
}

impl DeviceFlags {
    pub fn choice(&self, vocabulary: &Vocabulary) -> Result<Choice, String> {
        let masks =
            |given: &[String]| given.iter().map(|text| TargetMask::new(text, vocabulary)).collect::<Result<_, _>>();
        let selector = Selector {
            apis: self.api.clone(),
            include: masks(&self.device_include)?,
            exclude: masks(&self.device_exclude)?,
            platform_include: self.platform_include.clone(),
            platform_exclude: self.platform_exclude.clone(),
            ..Selector::default()
        };
        Ok(Choice {
            selector,
            only: self.device.iter().map(|name| TargetName::new(name)).collect(),
            required: self.require.clone(),
            include_duplicates: self.include_duplicate_devices,
            include_pure_parallel: self.include_pure_parallel_devices,
        })
    }
}

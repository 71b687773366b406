//! Which targets a run uses, and why it leaves the others out.

use super::{Api, DeviceSpec, Runner, Selector, Target, TargetId, TargetMask, TargetName};
use std::str::FromStr;
use strum::VariantArray;

#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub selector: Selector,
    /// If there are any of these, no other target runs.
    pub only: Vec<TargetName>,
    pub required: Vec<Requirement>,
    pub include_duplicates: bool,
    pub include_pure_parallel: bool,
}

/// `[API:]ID[=COUNT]`: devices that must be here, and must run a test.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub api: Option<Api>,
    pub id: String,
    pub count: usize,
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, count) = text.split_once('=').unwrap_or((text, "1"));
        let count =
            count.parse().ok().filter(|&count| count > 0).ok_or(format!("`{count}` is not a count of devices"))?;
        let (api, id) = name.split_once(':').map_or((None, name), |(api, id)| (Some(api), id));
        let api = api.map(|api| api.parse().map_err(|_| format!("`{api}` is not {}", Api::choices()))).transpose()?;
        Ok(Self { api, id: id.to_lowercase(), count })
    }
}

impl Requirement {
    pub fn covers(&self, target: &Target) -> bool {
        self.api.is_none_or(|api| api == target.device.api)
            && (target.family() == self.id || target.id.name() == self.id)
    }

    /// Counts how many devices the targets make. One that is reached in two ways counts once.
    pub fn devices_among<'a>(&self, targets: impl Iterator<Item = &'a Target>) -> usize {
        let covered: Vec<_> = targets.filter(|target| self.covers(target)).collect();
        let through = |api| covered.iter().filter(|target| target.device.api == api).count();
        covered.iter().map(|target| through(target.device.api)).max().unwrap_or(0)
    }
}

impl Choice {
    /// Says why the target does not run, unless it does.
    pub fn skip_reason(&self, target: &Target) -> Option<String> {
        let names_it = |name: &TargetName| match name {
            TargetName::Id(id) => target.id == *id,
            TargetName::Index(_, index) => target.index == *index && target.parameters.is_plain(),
            TargetName::Bare(name) => target.id.name() == name,
        };
        let is_named = self.only.iter().any(names_it);
        if !is_named && !self.only.is_empty() {
            let names: Vec<_> = self.only.iter().map(TargetName::to_string).collect();
            return Some(format!("it is not {}", names.join(" or ")));
        }
        if let Some(reason) = self.selector.objection(target) {
            return Some(reason);
        }
        let required = || self.required.iter().filter(|required| required.covers(target));
        let is_asked_for =
            required().next().is_some() || self.selector.include.iter().any(|mask| mask.asks_for(target));
        if is_named {
            None
        } else if !target.runs_by_default() && !is_asked_for {
            Some(format!("it runs only when asked for, as by `--device {}`", target.id))
        } else if target.is_duplicate && !self.include_duplicates && required().all(|required| required.count == 1) {
            Some("it is a duplicate; see --include-duplicate-devices".into())
        } else if target.device.limits.max_group_size == 1 && !self.include_pure_parallel {
            Some("its largest group is 1; see --include-pure-parallel-devices".into())
        } else {
            None
        }
    }

    /// Tells whether a device of this api could be chosen. The others' drivers need not be loaded.
    pub fn may_use(&self, api: Api) -> bool {
        let allows = |name: &TargetName| name.api().is_none_or(|named| named == api);
        (self.selector.apis.is_empty() || self.selector.apis.contains(&api))
            && (self.only.is_empty() || self.only.iter().any(allows))
    }

    /// Tells whether anything could ask for a target that does not run by default.
    pub fn asks_for_any(&self) -> bool {
        !(self.only.is_empty() && self.required.is_empty() && self.selector.include.is_empty())
    }

    /// Lists the apis whose devices could be chosen under this spec.
    pub fn apis_for(&self, spec: &DeviceSpec) -> Vec<Api> {
        let is_offered = |api: &Api| {
            (spec.selector.apis.is_empty() || spec.selector.apis.contains(api))
                && (*api == Api::HOST || !spec.parameters.is_cross())
        };
        Api::VARIANTS.iter().copied().filter(|api| is_offered(api) && self.may_use(*api)).collect()
    }

    /// Tells whether to follow a spec's runner to its devices, which takes a connection or a cross compiler.
    pub fn may_reach(&self, spec: &DeviceSpec) -> bool {
        let is_emulator = spec.parameters.runner_kind() == Some(Runner::Emulator);
        let ids: Vec<_> = self.apis_for(spec).into_iter().map(|api| TargetId::new(api, &spec.id)).collect();
        let is_own = |tag: &String| spec.tags.contains(tag) || (is_emulator && tag == "emulator");
        let asks = |mask: &TargetMask| match mask {
            TargetMask::Tags(tags) => tags.iter().any(is_own),
            TargetMask::Name(pattern) => ids.iter().any(|id| pattern.singles_out(id)),
        };
        let excludes = |mask: &TargetMask| match mask {
            TargetMask::Tags(tags) => tags.iter().all(is_own),
            TargetMask::Name(pattern) => ids.iter().all(|id| pattern.is_in(id)),
        };
        let names = |id: &str| {
            let is_twin = |(family, number): (&str, &str)| family == spec.id && number.parse::<u8>().is_ok();
            id == spec.id || id.rsplit_once('-').is_some_and(is_twin)
        };
        if ids.is_empty() || self.selector.exclude.iter().any(excludes) {
            false
        } else if !self.only.is_empty() {
            self.only.iter().filter_map(TargetName::name).any(names)
        } else {
            (spec.parameters.default && !is_emulator)
                || self.required.iter().any(|required| names(&required.id))
                || self.selector.include.iter().any(asks)
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let api = self.api.map(|api| format!("{api}:")).unwrap_or_default();
        write!(f, "{api}{}={}", self.id, self.count)
    }
}

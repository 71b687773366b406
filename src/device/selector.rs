//! The one kind of condition on targets, which `[requires]`, `[[known]]`, `match` and the flags all use.

use super::{Api, Category, Pattern, Target, TargetMask};
use std::fmt::Display;

/// Conditions on a target, which must all hold. The default holds for every target.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub(crate) apis: Vec<Api>,
    pub(crate) architecture: Option<Category>,
    pub(crate) host_environment: Option<Category>,
    pub(crate) tags: Vec<String>,
    pub(crate) include: Vec<TargetMask>,
    pub(crate) exclude: Vec<TargetMask>,
    pub(crate) platform_include: Vec<Pattern>,
    pub(crate) platform_exclude: Vec<Pattern>,
}

impl Selector {
    /// Says why the target does not meet it, unless it does.
    pub fn objection(&self, target: &Target) -> Option<String> {
        let device = &target.device;
        if !self.apis.is_empty() && !self.apis.contains(&device.api) {
            return Some(format!("its api is {}, not {}", device.api, either(&self.apis)));
        }
        for (what, wanted, path) in [
            ("architecture", &self.architecture, &device.architecture),
            ("host environment", &self.host_environment, &device.host_environment),
        ] {
            if let Some(wanted) = wanted.as_ref().filter(|wanted| !wanted.contains(path)) {
                return Some(format!("its {what} is {path}, not {wanted}"));
            }
        }
        if let Some(tag) = self.tags.iter().find(|tag| !target.tags.contains(*tag)) {
            return Some(format!("it lacks the tag `{tag}`"));
        }
        let platform = &device.platform.name;
        masked(&self.platform_include, &self.platform_exclude, |pattern| pattern.is_in(platform))
            .map(|fault| format!("its platform, {platform}, {fault}"))
            .or_else(|| {
                masked(&self.include, &self.exclude, |mask| mask.matches(target)).map(|fault| format!("it {fault}"))
            })
    }
}

fn masked<M: Display>(include: &[M], exclude: &[M], matches: impl Fn(&M) -> bool) -> Option<String> {
    if !include.is_empty() && !include.iter().any(&matches) {
        return Some(format!("does not match {}", either(include)));
    }
    exclude.iter().find(|mask| matches(mask)).map(|mask| format!("is excluded by `{mask}`"))
}

fn either<T: Display>(choices: &[T]) -> String {
    choices.iter().map(|choice| format!("`{choice}`")).collect::<Vec<_>>().join(" or ")
}

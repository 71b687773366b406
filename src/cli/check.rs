//! `devmatrix check`.

use super::flags::Folders;
use super::{Exit, Outcome};
use crate::device::Api;
use crate::plan::{AxisFilter, Filter};
use crate::schedule::{self, Checked, OfflineBuild};
use crate::spec::{Library, vocabulary_of};

#[derive(clap::Args)]
pub struct CheckCommand {
    /// Check only the cases whose names, as SPEC::CASE, contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Leave out the cases whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Only the cases with these values of an axis
    #[arg(long, value_name = "NAME=V[,V]")]
    axis: Vec<AxisFilter>,
    /// Only the computations with this label
    #[arg(long)]
    label: Vec<String>,
    /// Also compile portable and CUDA sources for this architecture, such as sm_90. It needs NVRTC, and no GPU
    #[arg(long, value_name = "ARCH")]
    cuda_arch: Option<String>,
    /// Also print each computation's parameters, in order, as its [[connect]] tables leave them
    #[arg(long)]
    parameters: bool,
    #[command(flatten)]
    folders: Folders,
}

impl CheckCommand {
    pub(super) fn execute(self) -> Outcome {
        let (devices, mut errors) = self
            .folders
            .device_specs()
            .map_or_else(|errors| ((Vec::new(), vocabulary_of(&[])), vec![errors]), |devices| (devices, Vec::new()));
        let (all, mut broken) = Library { root: &self.folders.specs, vocabulary: &devices.1 }.load(None)?;
        let has_specs = !all.is_empty() || !broken.is_empty();
        let filter =
            Filter { names: self.filters, skip: self.skip, axes: self.axis, labels: self.label, ..Filter::default() };
        if broken.is_empty() {
            filter.check(&all)?;
        }
        broken.retain(|spec| filter.keeps_broken(&spec.name));
        let mut computations: Vec<_> =
            all.iter().map(|computation| (computation, filter.cases_by_name(computation))).collect();
        computations.retain(|(_, cases)| !cases.is_empty());
        let specs = computations.len() + broken.len();
        let has_shaders = computations.iter().any(|(computation, _)| computation.recipe.has_source_for(Api::SHADERS));
        let wanted = [(Api::Cuda, self.cuda_arch.as_deref()), (Api::SHADERS, has_shaders.then_some(""))];
        let cache = wanted.iter().any(|(_, wanted)| wanted.is_some()).then(|| self.folders.cache()).transpose()?;
        let offline = |(api, architecture): (_, Option<_>)| {
            Some(OfflineBuild { api, architecture: architecture?, cache: &cache.as_ref()?.0 })
        };
        let offline: Vec<_> = wanted.into_iter().filter_map(offline).collect();
        let Checked { cases, builds, unbuilt, errors: found } = schedule::check(&computations, broken, &offline);
        errors.extend(found);
        if !has_specs {
            errors.push(format!("error: there is no spec in {}", self.folders.specs.display()));
        } else if specs == 0 {
            errors.push("error: nothing was checked: no case matches the filters".into());
        }
        if !errors.is_empty() {
            return Err(errors.join("\n\n"));
        }
        for recipe in computations.iter().filter(|_| self.parameters).map(|(computation, _)| &computation.recipe) {
            outln!("{}({})", recipe.name, recipe.parameters().join(", "))?;
        }
        for reason in unbuilt {
            outln!("note: some sources were not compiled: {reason}")?;
        }
        let count = |api| builds.iter().filter(|&&own| own == api).count();
        let mut compiled = String::new();
        if let Some(architecture) = &self.cuda_arch {
            compiled += &format!(", {} builds for {architecture}", count(Api::Cuda));
        }
        if has_shaders {
            compiled += &format!(", {} builds of shaders", count(Api::SHADERS));
        }
        outln!("ok: {specs} computations, {cases} cases, {} device specs{compiled}", devices.0.len())?;
        Ok(Exit::Success)
    }
}

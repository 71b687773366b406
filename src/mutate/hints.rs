//! Looks over a spec's cases for the weaknesses that commonly let a bug through.

use super::bugs::BugKind;
use super::tester::TestCase;
use crate::c_source::syntax::words;
use crate::expr::{self, Contents, Literal};
use crate::job::{Build, Launch, LaunchSize, Setup, Tolerance};
use crate::spec::Computation;

/// What is known of one case without running it.
pub struct Facts {
    values: Vec<(String, Literal)>,
    /// Each length that is given as `global` is here as it is written.
    extents: Vec<(String, Literal)>,
    /// They are empty where they depend on data.
    pub launches: Vec<Launch>,
    pub build: Option<Build>,
}

impl Facts {
    pub fn of(computation: &Computation, case: &TestCase) -> Self {
        let (recipe, device) = (&computation.recipe, case.task.target.device.facts(&case.task.target.tags));
        let mut scope = recipe.scope(&case.task.job.case, Some(&device));
        let mut extents = Vec::new();
        for call in recipe.calls() {
            let LaunchSize::Items(sizes) = &call.size else { continue };
            let written = |size: &expr::Expr| computation.sources.text(size.span).trim_matches(['"', '\'']).to_owned();
            extents.extend(sizes.iter().filter_map(|size| Some((written(size), scope.literal(size).ok()?))));
        }
        let Setup { mut launches, builds, .. } = recipe.outline(&mut scope);
        // A launched computation is mutated under its own name.
        launches.retain(|launch| recipe.steps.iter().any(|step| step.span == launch.span));
        let build = launches.first().map(|launch| builds[launch.build].clone());
        Self { values: scope.named_values(), extents, launches, build }
    }

    fn value(&self, name: &str) -> Option<&Literal> {
        self.values.iter().chain(&self.extents).find(|(own, _)| own == name).map(|(_, value)| value)
    }

    fn fills_whole_groups(&self, name: &str) -> bool {
        let sizes = self.launches.iter().filter_map(|launch| launch.grid.local).flatten().filter(|&size| size > 1);
        let size = sizes.max().map(i128::from);
        matches!((self.value(name), size), (Some(Literal::Int(value)), Some(size)) if value % size == 0)
    }

    fn has_several_groups(&self) -> bool {
        self.launches.is_empty() || self.launches.iter().any(|launch| launch.grid.local != Some(launch.grid.global))
    }
}

/// Says why a bug of this kind, on this line of code, may have gone unseen.
pub fn hint(computation: &Computation, cases: &[Facts], kind: BugKind, line: &str) -> Option<String> {
    let (recipe, names) = (&computation.recipe, Vec::from_iter(words(line).map(|(_, word)| word)));
    let whole_groups = || {
        let axes = names.iter().copied().filter(|name| recipe.axes.iter().any(|axis| axis == name));
        let mut lengths = axes.chain(cases.first()?.extents.iter().map(|(name, _)| name.as_str()));
        let name = lengths.find(|name| cases.iter().all(|case| case.fills_whole_groups(name)))?;
        Some(format!("every {name} is a multiple of the group size"))
    };
    let constant_array = || {
        recipe.definitions.arrays.iter().find_map(|(name, array)| {
            let Some(Contents::Whole(init)) = &array.init else { return None };
            let expr::Kind::Literal(value) = &init.kind else { return None };
            let is_input = recipe.usages.get(name).is_some_and(|usage| usage.expect.is_none() && !usage.scratch);
            let is_read_after = recipe.read_after().contains(&name.as_str());
            (is_input && !is_read_after).then(|| format!("every element of {name} is {value}"))
        })
    };
    let neutral_value = || {
        names.iter().find_map(|&name| {
            let value = cases.first()?.value(name)?;
            let is_neutral = matches!(value, Literal::Int(0 | 1) | Literal::Float(0.0 | 1.0));
            (is_neutral && cases.iter().all(|case| case.value(name) == Some(value)))
                .then(|| format!("{name} is {value} in every case"))
        })
    };
    let one_group = || (!cases.iter().any(Facts::has_several_groups)).then(|| "no case has more than one group".into());
    let own_tolerance = || {
        let (name, _) =
            recipe.usages.iter().find(|(_, usage)| !matches!(usage.tolerance, None | Some(Tolerance::Exact)))?;
        Some(format!("{name} has a tolerance of its own, which may be too wide"))
    };
    let in_general = || neutral_value().or_else(constant_array).or_else(one_group);
    match kind {
        BugKind::Bound => whole_groups().or_else(in_general),
        BugKind::Barrier => {
            in_general().or_else(|| Some("no case showed a race: the barrier may not be needed".into()))
        }
        BugKind::Other => in_general().or_else(own_tolerance),
    }
}

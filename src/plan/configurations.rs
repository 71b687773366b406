//! Chooses the configurations of `[tune]` that a case runs in.

use super::Test;
use super::filter::{Configurations, Filter};
use super::winners::Winners;
use crate::device::Target;
use crate::expr::{DeviceFacts, Literal};
use crate::job::{Case, Configuration, Recipe};
use crate::spec::{Computation, GaveUp, Space};
use serde_json::{Map, Value};

pub const NO_CONFIGURATION: &str = "no configuration of [tune] is kept for this case and target";

/// The configurations that one case may have on one target.
pub struct Allowed<'a> {
    /// It has only the configurations that `--axis` keeps.
    pub space: Space,
    recipe: &'a Recipe,
    case: Case,
    facts: DeviceFacts,
    is_narrowed_to_nothing: bool,
}

fn narrowed(computation: &Computation, filter: &Filter) -> Option<Space> {
    // A configuration that is asked for by name can be found in a space of any size.
    let is_by_name = filter.exact && !filter.names.is_empty() && matches!(filter.configurations, Configurations::Every);
    let is_named =
        |axis: &str, value: &Literal| filter.names.iter().any(|name| name.contains(&format!("{axis}={value}")));
    computation
        .space
        .narrowed(|axis, value: &Literal| filter.keeps_value(axis, value) && (!is_by_name || is_named(axis, value)))
}

impl<'a> Allowed<'a> {
    pub fn new(computation: &'a Computation, case: usize, target: &Target, filter: &Filter) -> Self {
        Self::with_facts(computation, case, target.device.facts(&target.tags), filter)
    }

    pub fn with_facts(computation: &'a Computation, case: usize, facts: DeviceFacts, filter: &Filter) -> Self {
        let space = narrowed(computation, filter);
        let (recipe, case) = (&computation.recipe, computation.matrix.case(case));
        Self { is_narrowed_to_nothing: space.is_none(), space: space.unwrap_or_default(), recipe, case, facts }
    }

    /// Tells whether `where` keeps a configuration of the space. One that cannot be evaluated does, and the
    /// configuration's test then fails with the error.
    pub fn keeps(&self, configuration: &Configuration) -> bool {
        let Self { recipe, case, facts, .. } = self;
        let scope = || recipe.scope(&recipe.configured(case.clone(), configuration), Some(facts));
        !self.is_narrowed_to_nothing
            && (recipe.tuning.keeps.is_none() || recipe.tuning.keeps(&mut scope()).unwrap_or(true))
    }

    /// Lists the numbers of those that are kept, in order. The space must have passed [`check_listable`].
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        (0..self.space.count()).filter(|&number| self.keeps(&self.space.configuration(number)))
    }

    /// Returns the default, which is the first that is kept.
    pub fn first(&self) -> Option<Configuration> {
        self.first_number().ok().flatten().map(|number| self.space.configuration(number))
    }

    pub fn first_number(&self) -> Result<Option<u64>, GaveUp> {
        let Self { recipe, case, facts, .. } = self;
        if self.is_narrowed_to_nothing {
            return Ok(None);
        }
        self.space.first_kept(|configuration, condition| {
            recipe.scope(&recipe.configured(case.clone(), configuration), Some(facts)).boolean(condition).ok()
        })
    }

    /// Finds the configuration that a file names, if it is kept.
    pub fn number_of(&self, values: &Map<String, Value>) -> Option<u64> {
        let number = self.space.number_of(&Configuration::from_json(values)?)?;
        self.keeps(&self.space.configuration(number)).then_some(number)
    }
}

/// Refuses a space that is too large to go through.
pub fn check_listable(computation: &Computation, filter: &Filter) -> Result<(), String> {
    let (name, most) = (&computation.recipe.name, Space::MOST_LISTED);
    match narrowed(computation, filter).map_or(0, |space| space.count()) {
        count if count > most => Err(format!(
            "`{name}` has {count} configurations, which is past the limit of {most}; narrow them with --axis"
        )),
        _ => Ok(()),
    }
}

/// Reads a case's saved winner, if it is still one of the spec's configurations. That of a kernel which brings its own
/// is checked when it runs.
pub fn saved_winner(
    computation: &Computation,
    case: usize,
    target: &Target,
    winners: &Winners,
) -> Option<Configuration> {
    let values = winners.get(computation, target, case)?;
    if computation.space.is_empty() {
        return Configuration::from_json(values).filter(|_| computation.recipe.may_offer_configurations());
    }
    let allowed = Allowed::new(computation, case, target, &Filter::default());
    allowed.number_of(values).map(|number| allowed.space.configuration(number))
}

/// Lists the tests that a case's `test` comes to. Where no configuration is kept, it stays as it is, and is ignored.
pub(super) fn configure(test: Test, computation: &Computation, target: &Target, filter: &Filter) -> Vec<Test> {
    let Some(case) = test.case else { return vec![test] };
    let winner = match &filter.configurations {
        Configurations::Tuned(winners) => saved_winner(computation, case, target, winners),
        _ => None,
    };
    if computation.space.is_empty() {
        return vec![Test { configuration: winner.unwrap_or_default(), ..test }];
    }
    let mut allowed = Allowed::new(computation, case, target, filter);
    // Where they are too many, the one test is there to be refused.
    if matches!(filter.configurations, Configurations::Every) && allowed.space.count() <= Space::MOST_LISTED {
        let kept = allowed.numbers().map(|number| test.in_configuration(allowed.space.configuration(number)));
        let tests = Vec::from_iter(kept);
        return if tests.is_empty() { vec![test] } else { tests };
    }
    // A winner gives the values that `--axis` leaves open.
    if let Some(winner) = winner {
        allowed.space.put_first(&winner);
    }
    vec![Test { configuration: allowed.first().unwrap_or_default(), ..test }]
}

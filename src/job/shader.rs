//! What only the launch of a shader has.

use super::{Argument, Language};
use crate::expr::{Error, Expr, Result, Scope};
use serde::{Deserialize, Serialize};

/// The keys of a `[[launch]]` table that are for shaders.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShaderKeys {
    pub subgroup_size: Option<Expr>,
    pub indirect: Option<Expr>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShaderLaunch {
    /// The grid's `global` counts groups, whose size only the shader knows.
    pub counts_groups: bool,
    pub subgroup_size: Option<u32>,
    /// The device reads the counts of groups from this array, and the grid does not matter.
    pub indirect: Option<Argument>,
}

impl ShaderKeys {
    pub(super) fn resolve(&self, counts_groups: bool, language: Language, scope: &mut Scope) -> Result<ShaderLaunch> {
        let mut launch = ShaderLaunch { counts_groups, ..ShaderLaunch::default() };
        if let Some(expr) = &self.subgroup_size {
            let size = u32::try_from(scope.length(expr)?).ok().filter(|size| size.is_power_of_two());
            let size = size.ok_or_else(|| Error::new(expr.span, "a subgroup's size is a power of two"))?;
            launch.subgroup_size = Some(size);
        }
        if let Some(expr) = &self.indirect {
            let counts = Some(Argument::of(expr, language, scope)?).filter(|counts| counts.arrays().len() == 1);
            let counts = counts.ok_or_else(|| Error::new(expr.span, "`indirect` names an array of three u32"))?;
            launch.indirect = Some(counts);
        }
        Ok(launch)
    }
}

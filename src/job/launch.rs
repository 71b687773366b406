//! Launches: as the spec gives them, and unrolled for one case.

use super::{Argument, Define, Entry, Language, Nested};
use crate::expr::{Error, Expr, Result, Scope, Span};
use serde::{Deserialize, Serialize};

const MAX_ITEMS: u128 = 1 << 62;

/// A `[[launch]]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// Loops, the outermost first: a name and its values.
    pub repeat: Vec<(String, Expr)>,
    pub guard: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Call(Call),
    Nested(Nested),
}

/// Of a kernel in the spec's own source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub kernel: String,
    pub template: Vec<Expr>,
    pub arguments: Vec<Expr>,
    pub extent: Extent,
    pub local: Option<Vec<Expr>>,
    pub shared: Option<Expr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Extent {
    Items(Vec<Expr>),
    Groups(Vec<Expr>),
    Once,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// By its position among the setup's builds.
    pub build: usize,
    pub entry: Entry,
    pub arguments: Vec<Argument>,
    pub grid: Grid,
    /// Bytes of CUDA's dynamic shared memory.
    pub shared: u64,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub dimensions: usize,
    /// Work items, in whole groups if `local` is given.
    pub global: [u64; 3],
    pub local: Option<[u64; 3]>,
}

impl Grid {
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    pub(super) fn is_huge(&self) -> bool {
        let groups = |axis: usize| self.global[axis] / self.local.map_or(1, |local| local[axis]);
        self.global[0] > i32::MAX as u64 || groups(1).max(groups(2)) > u16::MAX.into()
    }

    /// Checks `local` against a device's limits.
    pub fn check_group(&self, max_items: u64, max_shape: [u64; 3]) -> std::result::Result<(), String> {
        let local = self.local.unwrap_or([1; 3]);
        let items: u64 = local.iter().product();
        if items > max_items {
            return Err(format!("a group has {items} work items, and the device runs at most {max_items}"));
        }
        if local.iter().zip(max_shape).any(|(&size, most)| size > most) {
            return Err(format!("a group is {local:?}, and the device's largest is {max_shape:?}"));
        }
        Ok(())
    }

    /// `local`, or else a group of at most `limit` items that divides `global` exactly.
    pub fn group(&self, limit: u64, max_shape: [u64; 3]) -> [u64; 3] {
        self.local.unwrap_or_else(|| {
            let mut room = limit;
            std::array::from_fn(|axis| {
                let divides = |size: &u64| self.global[axis].is_multiple_of(*size);
                let size = (1..=room.min(max_shape[axis]).min(self.global[axis])).rev().find(divides).unwrap_or(1);
                room /= size;
                size
            })
        })
    }
}

impl Call {
    /// All but its arguments.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let extent = match &self.extent {
            Extent::Items(sizes) | Extent::Groups(sizes) => &sizes[..],
            Extent::Once => &[],
        };
        self.template.iter().chain(extent).chain(self.local.iter().flatten()).chain(&self.shared)
    }

    pub(super) fn resolve(&self, language: Language, span: Span, scope: &mut Scope) -> Result<Launch> {
        let template = self.template.iter().map(|argument| Define::of(argument, scope)).collect::<Result<_>>()?;
        let arguments: Vec<_> = self.arguments.iter().map(|given| Argument::of(given, scope)).collect::<Result<_>>()?;
        if language != Language::OpenCl && arguments.iter().any(|argument| matches!(argument, Argument::Local(_))) {
            let advice = "declare the array in the kernel, or use `shared` in CUDA";
            return Err(Error::new(span, format!("`local(bytes)` is for `opencl` sources; {advice}")));
        }
        Ok(Launch {
            build: 0,
            entry: Entry { name: self.kernel.clone(), template },
            arguments,
            grid: self.grid(span, scope)?,
            shared: self.shared.as_ref().map_or(Ok(0), |bytes| scope.length(bytes))? as u64,
            span,
        })
    }

    fn grid(&self, span: Span, scope: &mut Scope) -> Result<Grid> {
        let mut sizes = |given: &[Expr], least: usize| {
            let mut sizes = [1; 3];
            for (size, expr) in sizes.iter_mut().zip(given) {
                *size = Some(scope.length(expr)?)
                    .filter(|&size| size >= least)
                    .ok_or_else(|| Error::new(expr.span, "a group cannot be empty"))? as u64;
            }
            Ok(sizes)
        };
        let local = self.local.as_deref().map(|local| sizes(local, 1)).transpose()?;
        let (given, counts_groups) = match &self.extent {
            Extent::Items(given) => (&given[..], false),
            Extent::Groups(given) => (&given[..], true),
            Extent::Once => (&[][..], false),
        };
        let (counts, group) = (sizes(given, 0)?, local.unwrap_or([1; 3]));
        let global: [u128; 3] = std::array::from_fn(|axis| {
            u128::from(if counts_groups { counts[axis] } else { counts[axis].div_ceil(group[axis]) })
                * u128::from(group[axis])
        });
        let size = |sizes: [u128; 3]| sizes.into_iter().fold(1, |all: u128, size| all.saturating_mul(size.max(1)));
        if size(global).max(size(group.map(u128::from))) > MAX_ITEMS {
            return Err(Error::new(span, "this launch is past the limit of 2^62 work items"));
        }
        Ok(Grid { dimensions: given.len().max(1), global: global.map(|items| items as u64), local })
    }
}

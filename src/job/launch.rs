//! Launches: as the spec gives them, and unrolled for one case.

use super::{Argument, Define, EntryPoint, Feature, Language, OperatorLaunch, ShaderKeys, ShaderLaunch};
use crate::expr::{Error, Expr, Result, Scope, Span};
use serde::{Deserialize, Serialize};

const MAX_ITEMS: u128 = 1 << 62;
const MAX_CLUSTER: u64 = 16;

/// Of a kernel in the spec's own source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// It returns these arrays, as in `y = f(x)`.
    pub results: Vec<Expr>,
    pub kernel: String,
    pub template: Vec<Expr>,
    pub arguments: Vec<Expr>,
    pub named: Vec<(String, Expr)>,
    pub size: LaunchSize,
    pub local: Option<Vec<Expr>>,
    pub shared: Option<Expr>,
    pub shader: ShaderKeys,
    pub cooperative: Option<Expr>,
    pub cluster: Option<Vec<Expr>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LaunchSize {
    Items(Vec<Expr>),
    Groups(Vec<Expr>),
    Once,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The build goes by its position among the setup's builds.
    pub build: usize,
    pub entry: EntryPoint,
    pub arguments: Vec<Argument>,
    pub named: Vec<(String, Argument)>,
    /// The arrays that it returns are numbered as those of its arguments are.
    pub results: Vec<usize>,
    pub operator: Option<OperatorLaunch>,
    pub grid: Grid,
    /// It takes so many bytes of CUDA's dynamic shared memory.
    pub shared: u64,
    pub shader: ShaderLaunch,
    pub attributes: Attributes,
    pub span: Span,
}

/// How a GPU is to schedule a launch's groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub is_cooperative: bool,
    /// A cluster has so many groups along each axis.
    pub cluster: Option<[u64; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub dimensions: usize,
    /// It counts work items, in whole groups if `local` is given.
    pub global: [u64; 3],
    pub local: Option<[u64; 3]>,
}

impl Launch {
    /// Makes a launch that no spec holds.
    pub fn new(kernel: &str, grid: Grid, arguments: Vec<Argument>) -> Self {
        let (entry, (named, results, attributes, shader, span)) = (EntryPoint::named(kernel), Default::default());
        Self { build: 0, entry, arguments, named, results, operator: None, grid, shared: 0, attributes, shader, span }
    }

    /// Lists its arguments, those that go by name last.
    pub fn all_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().chain(self.named.iter().map(|(_, argument)| argument)).chain(&self.shader.indirect)
    }

    /// Lists the arrays that it is given or returns.
    pub fn arrays(&self) -> impl Iterator<Item = usize> {
        self.all_arguments().flat_map(Argument::arrays).chain(self.results.iter().copied())
    }

    /// Counts the bytes of local memory that it adds to its kernel's own.
    pub fn local_bytes(&self) -> u64 {
        let size = |argument: &Argument| if let Argument::Local(bytes) = argument { *bytes } else { 0 };
        self.arguments.iter().map(size).fold(self.shared, u64::saturating_add)
    }
}

impl Grid {
    /// Makes a grid of one dimension, with enough whole groups for the items.
    pub fn linear(items: u64, group_size: u64) -> Self {
        Self { dimensions: 1, global: [items.next_multiple_of(group_size), 1, 1], local: Some([group_size, 1, 1]) }
    }

    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    pub fn is_huge(&self) -> bool {
        let groups = |axis: usize| self.global[axis] / self.local.map_or(1, |local| local[axis]);
        self.global[0] > i32::MAX as u64 || groups(1).max(groups(2)) > u16::MAX.into()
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
    /// Lists all of its expressions but its arguments.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let size = match &self.size {
            LaunchSize::Items(sizes) | LaunchSize::Groups(sizes) => &sizes[..],
            LaunchSize::Once => &[],
        };
        let groups = self.local.iter().chain(&self.cluster).flatten();
        let single = [&self.shared, &self.cooperative, &self.shader.subgroup_size].into_iter().flatten();
        self.template.iter().chain(size).chain(groups).chain(single)
    }

    /// Lists its arguments, by position and by name, and its results.
    pub fn passed(&self) -> impl Iterator<Item = &Expr> {
        self.arguments
            .iter()
            .chain(self.named.iter().map(|(_, value)| value))
            .chain(&self.results)
            .chain(&self.shader.indirect)
    }

    pub(super) fn resolve(&self, language: Language, span: Span, scope: &mut Scope) -> Result<Launch> {
        let template = self.template.iter().map(|argument| Define::of(argument, scope)).collect::<Result<_>>()?;
        let mut argument = |given| Argument::of(given, language, scope);
        let arguments: Vec<_> = self.arguments.iter().map(&mut argument).collect::<Result<_>>()?;
        let named = self.named.iter().map(|(name, given)| Ok((name.clone(), argument(given)?)));
        let named = named.collect::<Result<_>>()?;
        let result = |given: &Expr| match Argument::of(given, language, scope)? {
            Argument::Array(array) => Ok(array),
            _ => Err(Error::new(given.span, "only an array can take what a call returns")),
        };
        let results = self.results.iter().map(result).collect::<Result<_>>()?;
        let counts_groups = matches!(self.size, LaunchSize::Groups(_)) && self.local.is_none();
        let is_launcher = matches!(self.size, LaunchSize::Once) && language.has(Feature::HostLaunchers);
        let grid = self.grid(span, scope)?;
        Ok(Launch {
            build: 0,
            entry: EntryPoint { name: self.kernel.clone(), template, is_launcher },
            arguments,
            named,
            results,
            operator: None,
            grid,
            attributes: self.attributes(&grid, scope)?,
            shared: self.shared.as_ref().map_or(Ok(0), |bytes| scope.length(bytes))? as u64,
            shader: self.shader.resolve(counts_groups, language, scope)?,
            span,
        })
    }

    fn attributes(&self, grid: &Grid, scope: &mut Scope) -> Result<Attributes> {
        let is_cooperative = self.cooperative.as_ref().map_or(Ok(false), |given| scope.boolean(given))?;
        let Some(given) = &self.cluster else { return Ok(Attributes { is_cooperative, cluster: None }) };
        let mut cluster = [1; 3];
        for (axis, expr) in given.iter().enumerate() {
            let (size, groups) = (scope.length(expr)? as u64, grid.global[axis] / grid.local.unwrap_or([1; 3])[axis]);
            if !(1..=MAX_CLUSTER).contains(&size) || !groups.is_multiple_of(size) {
                let message =
                    format!("a cluster has 1 to {MAX_CLUSTER} groups, which must divide {groups}; this has {size}");
                return Err(Error::new(expr.span, message));
            }
            cluster[axis] = size;
        }
        Ok(Attributes { is_cooperative, cluster: Some(cluster) })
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
        let (given, counts_groups) = match &self.size {
            LaunchSize::Items(given) => (&given[..], false),
            LaunchSize::Groups(given) => (&given[..], true),
            LaunchSize::Once => (&[][..], false),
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
        let dimensions = given.len().max(self.local.as_ref().map_or(1, Vec::len));
        Ok(Grid { dimensions, global: global.map(|items| items as u64), local })
    }
}

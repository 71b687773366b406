//! Makes up trials. Each follows from the seed and its own number alone, so a faster machine only gets further.

use super::subject::FuzzSubject;
use super::trial::{Size, Trial, TrialSubject};
use crate::expr::{Expr, Kind, Literal, mix};
use crate::job::{Case, Change, Configuration, Family, Variation, arrangement};
use fastrand::Rng;

/// Most trials stay within these costs, in elements.
const SMALL: [u64; 4] = [1 << 10, 1 << 12, 1 << 14, 1 << 16];
const LARGE: [u64; 3] = [1 << 18, 1 << 20, 1 << 22];
/// Sizes are drawn so often before a trial does without them.
pub const ATTEMPTS: usize = 48;
/// A grid may have this many groups along any axis, on every device.
pub const MOST_GROUPS: u64 = 65_535;
/// One of these is likely to be what a group covers.
const GROUP_SHARES: [u64; 6] = [1, 4, 16, 64, 128, 256];
pub const USUAL_TILES: [u64; 4] = [8, 16, 32, 64];
/// Powers of two change no digit of a number.
const FACTORS: [f64; 8] = [16.0, 64.0, 4.0, 16.0, 256.0, 0.0625, 0.0009765625, 0.0];

pub struct Generator<'a> {
    subject: &'a FuzzSubject<'a>,
    seed: u64,
    menu: Vec<Variation>,
    /// Sizes are drawn near multiples of these, which the spec itself has.
    tiles: Vec<u64>,
}

impl<'a> Generator<'a> {
    /// `offered` are the configurations of the kernel's own autotuner.
    pub fn new(subject: &'a FuzzSubject, seed: u64, offered: &[Configuration]) -> Self {
        let tuned = autotuned(offered).filter(|variation| subject.recipe().fuzz.allows(variation));
        let menu = subject.menu.iter().cloned().chain(tuned).collect();
        let seed = seed_for(&subject.recipe().name, seed);
        Self { subject, seed, menu, tiles: tiles(subject) }
    }

    pub fn small(&self, number: u64) -> Option<Trial> {
        self.random(number, Rng::with_seed(mix(self.seed, 2 * number)), &SMALL)
    }

    pub fn large(&self, number: u64) -> Option<Trial> {
        self.random(number, Rng::with_seed(mix(self.seed, 2 * number + 1)), &LARGE)
    }

    /// Lists the trials in which one size may take a grid past its limit, and then those with 2^31 elements.
    pub fn limits(&self) -> Vec<Trial> {
        let FuzzSubject { bases, sizes, .. } = self.subject;
        if !self.subject.recipe().fuzz.varies(Family::Limits) {
            return Vec::new();
        }
        let (mut random, mut trials) = (Rng::with_seed(self.seed), Vec::new());
        let mut add = |make: &dyn Fn(&Case) -> Option<Case>| {
            let base = random.usize(..bases.len());
            let case = make(&bases[base].case);
            let mut variations = vec![Variation::new(Change::Strict, None)];
            variations.retain(|strict| self.subject.recipe().fuzz.allows(strict));
            trials.extend(case.map(|case| Trial { base, case, variations, seed: random.u32(..).into() }));
        };
        for share in GROUP_SHARES {
            sizes.iter().for_each(|&size| add(&|base| self.with_one_long(base, size, (MOST_GROUPS + 1) * share)));
        }
        sizes.iter().for_each(|&size| add(&|base| self.past_offsets(base, size)));
        trials
    }

    /// Sets one size to just over `length`, and the others to as little as the spec allows.
    fn with_one_long(&self, base: &Case, long: Size, length: u64) -> Option<Case> {
        let mut case = base.clone();
        [length + 1, length].into_iter().find(|&value| {
            long.set(&mut case, value);
            self.subject.keeps(&case)
        })?;
        for &other in self.subject.sizes.iter().filter(|&&other| other != long) {
            let before = case.clone();
            other.set(&mut case, 1);
            if !self.subject.keeps(&case) {
                case = before;
            }
        }
        Some(case)
    }

    /// Sets one size so that an array has just over 2^31 elements, though each of its lengths fits in 31 bits.
    fn past_offsets(&self, base: &Case, size: Size) -> Option<Case> {
        let (mut case, past) = (base.clone(), 1 << 31);
        let mut is_past = |value: &u64| {
            size.set(&mut case, *value);
            self.subject.layouts(&case).is_some_and(|layouts| layouts.iter().any(|layout| layout.count() as u64 > past))
        };
        let power = (1..30).map(|bits| 1 << bits).find(&mut is_past)?;
        (9..=16).map(|sixteenths| power * sixteenths / 16).find(is_past)?;
        self.subject.keeps(&case).then_some(case)
    }

    fn random(&self, number: u64, mut random: Rng, costs: &[u64]) -> Option<Trial> {
        // A build costs as much as a hundred trials, so the choices that need one come from a set that grows slowly.
        let mut building = Rng::with_seed(mix(!self.seed, random.u64(..2 + number.isqrt())));
        let (base, mut case) = self.start(&mut building);
        let sizes = self.subject.sizes.iter().filter(|size| !self.subject.compiled_sizes.contains(size));
        let most = costs[random.usize(..costs.len())];
        case = self.resized(&case, &Vec::from_iter(sizes.copied()), most, &mut random).unwrap_or(case);
        let variations = self.variations(&case, &mut random);
        self.subject.keeps(&case).then(|| Trial { base, case, variations, seed: random.u32(..).into() })
    }

    /// Picks one of the spec's cases, and makes all choices that need a build.
    fn start(&self, random: &mut Rng) -> (usize, Case) {
        let FuzzSubject { bases, space, compiled_sizes, .. } = self.subject;
        let (base, recipe) = (random.usize(..bases.len()), self.subject.recipe());
        let mut case = bases[base].case.clone();
        if !space.is_empty() && recipe.fuzz.varies(Family::Configurations) {
            let configured = |_| {
                recipe.configured(case[..recipe.axes.len()].into(), &space.configuration(random.u64(..space.count())))
            };
            let kept = (0..ATTEMPTS).map(configured).find(|case| self.subject.keeps(case));
            case = kept.unwrap_or(case);
        }
        (base, self.resized(&case, compiled_sizes, SMALL[SMALL.len() - 1], random).unwrap_or(case))
    }

    fn resized(&self, start: &Case, sizes: &[Size], most: u64, random: &mut Rng) -> Option<Case> {
        let mut attempt = |_| {
            let mut case = start.clone();
            for size in sizes {
                if random.u8(..4) > 0 {
                    size.set(&mut case, length(&self.tiles, most, random));
                }
            }
            self.subject.cost(&case, most).map(|_| case)
        };
        (0..if sizes.is_empty() { 0 } else { ATTEMPTS }).find_map(&mut attempt)
    }

    fn variations(&self, case: &Case, random: &mut Rng) -> Vec<Variation> {
        let layouts = self.subject.layouts(case).unwrap_or_default();
        let fits = |variation: &Variation| {
            let layout = variation.array.as_ref().and_then(|name| self.subject.recipe().usages.get_index_of(name));
            let pair = arrangement(variation.change).zip(layout.and_then(|at| layouts.get(at)));
            pair.is_none_or(|(arrangement, layout)| arrangement.suits(&layout.shape))
        };
        let mut chosen = variations(&self.menu, fits, random);
        chosen.retain(|variation| self.subject.recipe().fuzz.allows(variation));
        chosen
    }
}

pub fn seed_for(name: &str, seed: u64) -> u64 {
    name.bytes().fold(seed, |seed, byte| mix(seed, byte.into()))
}

/// Lists the variations of a kernel whose own autotuner has these configurations.
pub fn autotuned(offered: &[Configuration]) -> impl Iterator<Item = Variation> {
    let tuned =
        |settings: &Configuration| Variation { change: Change::Autotune, array: None, settings: settings.clone() };
    offered.iter().map(tuned).chain(offered.first().map(|_| Variation::new(Change::Search, None)))
}

/// Draws a size, most often near a power of two below `most` or a multiple of a tile.
pub fn length(tiles: &[u64], most: u64, random: &mut Rng) -> u64 {
    let power = 1 << random.u32(1..most.ilog2());
    let round = match random.u8(..32) {
        0 => return 0,
        1..=3 => return 1,
        4..=9 => return random.u64(2..=9),
        10..=14 => return random.u64(power..2 * power),
        15..=21 => power,
        _ => random.choice(tiles).copied().unwrap_or(power) * random.u64(1..=5),
    };
    round + random.u64(..3) - 1
}

/// Each family has its own chance, so that they combine. The menu has those of one family together.
pub fn variations(menu: &[Variation], fits: impl Fn(&Variation) -> bool, random: &mut Rng) -> Vec<Variation> {
    let mut chosen = Vec::new();
    for family in menu.chunk_by(|one, next| one.change.family() == next.change.family()) {
        let kind = family[0].change.family();
        if random.u8(..8) >= if kind == Family::Values { 4 } else { 2 } {
            continue;
        }
        let mut changes = Vec::from_iter(family.iter().map(|variation| variation.change));
        changes.dedup();
        // Of all changes to values, a scale finds most.
        let is_scaled = changes.contains(&Change::Scaled) && random.bool();
        let first = if is_scaled { Change::Scaled } else { changes[random.usize(..changes.len())] };
        let second = random.choice(changes).filter(|&second| is_scaled && second != first && random.u8(..3) == 0);
        for change in std::iter::once(first).chain(second) {
            let mut options = Vec::from_iter(family.iter().filter(|one| one.change == change && fits(one)).cloned());
            random.shuffle(&mut options);
            let takes_all = change.is_of_arrays() && change != Change::Spread && random.u8(..3) == 0;
            options.truncate(if takes_all { usize::MAX } else { 1 });
            if change == Change::Scaled {
                let factor = (Variation::FACTOR.to_owned(), Literal::Float(FACTORS[random.usize(..FACTORS.len())]));
                options.iter_mut().for_each(|option| option.settings.0.push(factor.clone()));
            }
            chosen.extend(options);
        }
    }
    chosen
}

/// Lists the spec's small constants and the products of two, as the size of a tile most likely is one.
fn tiles(subject: &FuzzSubject) -> Vec<u64> {
    let (recipe, mut scope) = (subject.recipe(), subject.scope(&subject.bases[0].case));
    let groups = recipe.calls().flat_map(|call| call.local.iter().flatten());
    let plain = recipe.definitions.lets.values().filter(|value| matches!(value.kind, Kind::Literal(_)));
    let given: Vec<&Expr> = recipe.kernel.defines.iter().chain(groups).chain(plain).collect();
    let mut tiles: Vec<u64> = given.into_iter().filter_map(|expr| scope.whole(expr).ok()?.try_into().ok()).collect();
    tiles.retain(|tile| (2..=1 << 16).contains(tile));
    let products = tiles.iter().flat_map(|one| tiles.iter().map(move |other| one * other));
    let mut all =
        Vec::from_iter(products.filter(|&product| product <= 1 << 16).chain(USUAL_TILES).chain(tiles.clone()));
    all.sort_unstable();
    all.dedup();
    all
}

//! A test's arrays: what each starts as, and what is asked of it afterwards.

use super::Result;
use super::answer::Answer;
use super::compare::{Comparison, Stored, explain};
use super::guards::{self, Bands, POISON_BYTES};
use crate::activity;
use crate::backend::BufferLayout;
use crate::expr::{Layout, Scope, Unwritten};
use crate::job::{Setup, Temporary, Usage};
use crate::outcome::Problem;
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::sync::Arc;

/// So many bytes are worth handing to another thread.
const SHARE: usize = 4 << 20;

pub struct Array<'a> {
    pub name: &'a str,
    pub usage: &'a Usage,
    pub layout: Layout,
    pub buffer: BufferLayout,
    /// This is the slot of its first contents in the graph, if the spec gives it any.
    pub slot: Option<usize>,
    /// These are its first contents, once the host has made them.
    pub initial: Option<Arc<Tensor>>,
    /// A job that is only timed has none.
    pub answer: Option<Answer>,
    /// This says whether the launches must leave it as it is.
    pub is_input: bool,
    /// These are an output's right integers, which its poison is made from.
    integers: Option<Tensor>,
    bands: Bands,
    poison: Poison,
}

/// The poison of an array that has no answer.
#[derive(Default)]
struct Poison {
    /// This says which of [`POISON_BYTES`] its integers start as.
    number: usize,
    /// These are the numbers that were still poison after each launch so far, where a check reads the array.
    left: Option<Unwritten>,
}

impl<'a> Array<'a> {
    pub fn new(
        name: &'a str,
        usage: &'a Usage,
        layout: Layout,
        answer: Option<Answer>,
        has_guards: bool,
        scope: &mut Scope,
    ) -> Result<Self> {
        let position = scope.definitions().arrays.get_index_of(name).expect("each usage is of an array");
        let slot = scope.slot(name)?;
        let is_input = slot.is_some() && usage.expect.is_none() && !usage.scratch;
        let bands = Bands::new(&layout.element, is_input, position);
        let buffer = buffer_for(&layout, usage, has_guards);
        let (initial, integers, poison) = Default::default();
        Ok(Self { name, usage, layout, buffer, slot, initial, answer, is_input, integers, bands, poison })
    }

    /// Makes on the host what the array starts as.
    pub fn make_contents(&mut self, scope: &mut Scope) -> Result<()> {
        activity::start(format!("making `{}`", self.name));
        let has_integers = self.layout.element.scalars().any(|scalar| !scalar.is_float());
        match (self.slot, &self.answer) {
            (Some(slot), _) => self.initial = Some(scope.graph.fill(slot)?),
            (None, Some(answer)) if has_integers => {
                self.integers = Some(answer.materialize(scope, scope.definitions().arrays[self.name].span)?);
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes an array that a launched computation brings along.
    pub fn temporary(setup: &Setup<'a>, number: usize, temporary: &Temporary<'a>, has_guards: bool) -> Self {
        let Temporary { usage, initial, .. } = temporary;
        let (name, layout, initial) = (setup.names[number], setup.layouts[number].clone(), initial.clone());
        let bands = Bands::new(&layout.element, !usage.scratch, number);
        let is_input = initial.is_some() && !usage.scratch;
        let buffer = buffer_for(&layout, usage, has_guards);
        Self {
            name,
            usage,
            layout,
            buffer,
            slot: None,
            initial,
            answer: None,
            is_input,
            integers: None,
            bands,
            poison: Poison::default(),
        }
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        self.bands.write(bytes, &self.buffer);
        let (element, share) = (&self.layout.element, SHARE.next_multiple_of(self.layout.element.size()));
        let fill = |(at, part): (usize, &mut [u8])| {
            let range = at * share..at * share + part.len();
            match &self.initial {
                Some(initial) => part.copy_from_slice(&initial.bytes[range]),
                None => {
                    let right = self.integers.as_ref().map(|right| &right.bytes[range]);
                    guards::write_poison(part, element, right, POISON_BYTES[self.poison.number]);
                }
            }
        };
        match &mut bytes[self.buffer.array()] {
            small if small.len() <= share => fill((0, small)),
            large => large.par_chunks_mut(share).enumerate().for_each(fill),
        }
    }

    /// Returns each guard band's offset in the buffer, and its contents.
    pub fn bands(&self) -> [(usize, Vec<u8>); 2] {
        let places = [0..self.buffer.guard, self.buffer.array().end..self.buffer.total_bytes()];
        places.map(|place| (place.start, self.bands.contents(place.len())))
    }

    pub fn reset_poison(&mut self) {
        self.poison = Poison::default();
    }

    /// Moves on to another poison, if some integers may only have looked unwritten. Returns whether it did.
    pub fn change_poison(&mut self) -> bool {
        let mut leaves = self.layout.element.scalars().zip(self.poison.left.iter().flatten());
        let is_unclear = leaves.any(|(scalar, left)| !scalar.is_float() && left.contains(&true));
        let changes = is_unclear && self.poison.number + 1 < POISON_BYTES.len();
        self.poison.number += usize::from(changes);
        changes
    }

    /// Returns the numbers of `result` that no launch so far has written. An answer has its own way to tell.
    pub fn unwritten(&mut self, result: &Tensor) -> Unwritten {
        if self.initial.is_some() || self.answer.is_some() {
            return Unwritten::new();
        }
        let mut left = guards::find_poison(result, POISON_BYTES[self.poison.number]);
        for (now, before) in left.iter_mut().zip(self.poison.left.iter().flatten()) {
            now.truncate(before.len());
            now.iter_mut().zip(before).for_each(|(now, before)| *now &= before);
        }
        self.poison.left.insert(left).clone()
    }

    /// Fails where the band before the array or the one after it has changed.
    pub fn check_bands(&self, bands: [&[u8]; 2]) -> Result<()> {
        let Some((first, last, count)) = self.bands.damage(bands, &self.buffer) else { return Ok(()) };
        Err(Problem::StrayWrite { array: self.name.into(), length: self.layout.count(), first, last, count }.into())
    }

    /// Fails where a guard band has changed, or an input.
    pub fn check_untouched(&self, bytes: &[u8]) -> Result<()> {
        self.check_bands([&bytes[..self.buffer.guard], &bytes[self.buffer.array().end..]])?;
        let contents = &bytes[self.buffer.array()];
        match &self.initial {
            Some(initial) if self.is_input && !same(&initial.bytes, contents) => {
                Err(explain::changed_input(self.name, initial, contents))
            }
            _ => Ok(()),
        }
    }

    /// Returns the largest share of the allowed error that was used.
    pub fn judge(&self, bytes: &[u8], inputs: &[Arc<Tensor>], scope: &mut Scope) -> Result<f64> {
        self.check_untouched(bytes)?;
        let Some(answer) = &self.answer else { return Ok(0.0) };
        let contents = &bytes[self.buffer.array()];
        let is_exactly_right = self.integers.as_ref().is_some_and(|right| same(&right.bytes, contents));
        let initial = self.initial.as_ref().map(|initial| &*initial.bytes);
        Comparison { answer, stored: Some(Stored { bytes: contents, initial, is_exactly_right }), inputs }.judge(scope)
    }
}

pub fn total_bytes(arrays: &[Array]) -> u64 {
    arrays.iter().map(|array| array.layout.bytes() as u64).sum()
}

/// A symbol's memory is its program's, and has no room for guard bands.
pub fn buffer_for(layout: &Layout, usage: &Usage, has_guards: bool) -> BufferLayout {
    let mut buffer = BufferLayout::unguarded(layout.element.clone(), &layout.shape);
    if has_guards && usage.symbol.is_none() {
        buffer.guard = guards::band_width(layout.bytes());
    }
    buffer
}

fn same(left: &[u8], right: &[u8]) -> bool {
    if left.len() <= SHARE {
        left == right
    } else {
        left.par_chunks(SHARE).zip(right.par_chunks(SHARE)).all(|(left, right)| left == right)
    }
}

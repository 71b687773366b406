//! A test's arrays: what each starts as, and what is asked of it afterwards.

use super::Result;
use super::guards::{self, Bands, POISON_BYTES};
use crate::activity;
use crate::backend::{Backend, BufferLayout};
use crate::expr::{Layout, Scope, Unwritten};
use crate::job::{Setup, Temporary, Usage};
use crate::judge::{Actual, Answer, Stored, explain, judge};
use crate::outcome::{Fault, Problem, Report};
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// So many bytes are worth handing to another thread.
const SHARE: usize = 4 << 20;

pub struct Array<'a> {
    pub name: &'a str,
    pub usage: &'a Usage,
    pub layout: Layout,
    pub buffer: BufferLayout,
    /// Any first contents that the spec gives it have this slot in the graph.
    pub slot: Option<usize>,
    /// It is set once the host has made the first contents.
    pub initial: Option<Arc<Tensor>>,
    /// A job that is only timed has none.
    pub answer: Option<Answer>,
    pub is_input: bool,
    pub residence: Residence,
    /// An output of integers has its right ones here, since its poison is made from them.
    integers: Option<Tensor>,
    /// It is set where the answer is a minimum or a maximum, since the poison depends on that.
    pub is_minimum: Option<bool>,
    bands: Bands,
    poison: Poison,
}

/// Who deals with an array's contents. Its guard bands are always the worker's.
#[derive(Clone, Copy, PartialEq)]
pub enum Residence {
    Worker,
    /// A reference's interpreter checks them where they lie.
    Checked,
    /// It also fills them.
    Filled,
}

/// The poison of an array that has no answer.
#[derive(Default)]
struct Poison {
    /// Its integers start as this one of [`POISON_BYTES`].
    number: usize,
    /// Where a check reads the array, these numbers were still poison after each launch so far.
    left: Option<Unwritten>,
}

impl<'a> Array<'a> {
    /// `number` is the array's position in the setup.
    pub fn new(
        setup: &Setup<'a>,
        number: usize,
        usage: &'a Usage,
        answer: Option<Answer>,
        residence: Residence,
        has_guards: bool,
        scope: &mut Scope,
    ) -> Result<Self> {
        let (name, layout) = (setup.names[number], setup.layouts[number].clone());
        let position = scope.definitions().arrays.get_index_of(name).expect("each usage is of an array");
        let slot = if residence == Residence::Filled { None } else { scope.slot(name)? };
        let is_input = scope.definitions().arrays[name].init.is_some() && usage.expect.is_none() && !usage.scratch;
        let bands = Bands::new(&layout.element, is_input, position);
        let buffer = buffer_for(setup, number, usage, has_guards);
        let is_minimum = answer.as_ref().and_then(|answer| scope.graph.is_minimum(answer.parts[0].expected));
        let (initial, integers, poison) = Default::default();
        Ok(Self {
            name,
            usage,
            layout,
            buffer,
            slot,
            initial,
            answer,
            is_input,
            residence,
            integers,
            is_minimum,
            bands,
            poison,
        })
    }

    /// Makes on the host what the array starts as.
    pub fn make_contents(&mut self, scope: &mut Scope) -> Result<()> {
        activity::start(format!("making `{}`", self.name));
        let has_integers = self.layout.element.scalars().any(|scalar| !scalar.has_nan());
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
        let buffer = buffer_for(setup, number, usage, has_guards);
        Self {
            name,
            usage,
            layout,
            buffer,
            slot: None,
            initial,
            answer: None,
            is_input,
            residence: Residence::Worker,
            integers: None,
            is_minimum: None,
            bands,
            poison: Poison::default(),
        }
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        let place = self.buffer.array();
        self.bands.write(&mut bytes[..place.start]);
        self.bands.write(&mut bytes[place.end..]);
        if self.buffer.is_dense() {
            return self.fill_tensor(&mut bytes[place]);
        }
        match &self.initial {
            Some(initial) => self.scatter(&initial.bytes, &mut bytes[place]),
            None => {
                let mut poison = Words::zeroed(self.layout.bytes());
                self.fill_tensor(poison.bytes_mut());
                self.scatter(poison.bytes(), &mut bytes[place]);
            }
        }
    }

    /// Writes a tensor's bytes to their places, and the bands' pattern to the gaps between them.
    fn scatter(&self, tensor: &[u8], memory: &mut [u8]) {
        self.watched().into_iter().for_each(|part| self.bands.write(&mut memory[part]));
        self.buffer.placement.scatter(&self.layout.element, &self.layout.shape, tensor, memory);
    }

    fn watched(&self) -> Vec<Range<usize>> {
        self.buffer.placement.watched(&self.layout.element, &self.layout.shape)
    }

    /// Writes what the array starts as, in the form of a tensor.
    fn fill_tensor(&self, bytes: &mut [u8]) {
        let (element, share) = (&self.layout.element, SHARE.next_multiple_of(self.layout.element.size()));
        let fill = |(at, part): (usize, &mut [u8])| {
            let range = at * share..at * share + part.len();
            match &self.initial {
                Some(initial) => part.copy_from_slice(&initial.bytes[range]),
                None => {
                    let right = self.integers.as_ref().map(|right| &right.bytes[range]);
                    guards::write_poison(part, element, right, POISON_BYTES[self.poison.number], self.is_minimum);
                }
            }
        };
        match bytes {
            small if small.len() <= share => fill((0, small)),
            large => large.par_chunks_mut(share).enumerate().for_each(fill),
        }
    }

    /// Returns each guard band's offset in the buffer, and its contents.
    pub fn bands(&self) -> [(usize, Vec<u8>); 2] {
        let places = [0..self.buffer.start(), self.buffer.array().end..self.buffer.total_bytes()];
        places.map(|place| (place.start, self.bands.contents(place.len())))
    }

    pub fn write_bands(&self, backend: &mut dyn Backend, buffer: usize) -> Result<()> {
        self.bands().iter().try_for_each(|(offset, bytes)| backend.write(buffer, *offset, bytes))
    }

    /// Reads the bands alone, and fails where one has changed.
    pub fn read_bands(&self, backend: &mut dyn Backend, buffer: usize) -> Result<()> {
        let mut bands = self.bands();
        bands.iter_mut().try_for_each(|(offset, bytes)| backend.read(buffer, *offset, bytes))?;
        self.check_bands(bands.each_ref().map(|(_, bytes)| &bytes[..]))
    }

    /// Copies the array to the host, as the launches have left it.
    pub fn download(&self, backend: &mut dyn Backend, buffer: usize) -> Result<Tensor> {
        let mut tensor =
            Tensor::unfilled(self.layout.element.clone(), self.layout.shape.clone()).map_err(Fault::unsuited)?;
        match self.buffer.is_dense() {
            true => backend.read(buffer, self.buffer.start(), &mut tensor.bytes)?,
            false => {
                backend.inspect(buffer, &mut |bytes| tensor.bytes.copy_from_slice(self.contents(bytes).tensor()))?
            }
        }
        Ok(tensor)
    }

    pub fn reset_poison(&mut self) {
        self.poison = Poison::default();
    }

    /// Moves on to another poison, if some integers may only have looked unwritten. Returns whether it did.
    pub fn change_poison(&mut self) -> bool {
        let mut leaves = self.layout.element.scalars().zip(self.poison.left.iter().flatten());
        let is_unclear = leaves.any(|(scalar, left)| !scalar.has_nan() && left.contains(&true));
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
        self.check_strays(bands, std::iter::empty())
    }

    /// `in_gaps` are the places of the changed bytes between the elements, counted from the array's start.
    fn check_strays(&self, [before, after]: [&[u8]; 2], in_gaps: impl Iterator<Item = usize>) -> Result<()> {
        let (place, element) = (self.buffer.array(), &self.layout.element);
        let before = self.bands.damage(before).map(|at| at as i64 - place.start as i64);
        let others = in_gaps.chain(self.bands.damage(after).map(|at| place.len() + at)).map(|at| at as i64);
        let index = |byte: i64| if element.is_packed() { 2 * byte } else { byte.div_euclid(element.size() as i64) };
        let mut indices: Vec<_> = before.chain(others).map(index).collect();
        indices.dedup();
        let (Some(&first), Some(&last)) = (indices.first(), indices.last()) else { return Ok(()) };
        let (array, length, count) = (self.name.into(), self.layout.count(), indices.len());
        let strides = self.buffer.placement.strides.clone();
        Err(Problem::StrayWrite { array, length, strides, first, last, count }.into())
    }

    /// Picks the array's elements out of all of its buffer's bytes.
    pub fn contents<'b>(&self, buffer: &'b [u8]) -> BufferContents<'b> {
        let memory = &buffer[self.buffer.array()];
        let gathered = (!self.buffer.is_dense()).then(|| {
            let mut tensor = Words::zeroed(self.layout.bytes());
            self.buffer.placement.gather(&self.layout.element, &self.layout.shape, memory, tensor.bytes_mut());
            tensor
        });
        BufferContents { buffer, memory, gathered }
    }

    /// Fails where a guard band has changed, or a gap, or an input.
    pub fn check_untouched(&self, contents: &BufferContents) -> Result<()> {
        let BufferContents { buffer, memory, gathered } = contents;
        let bands = [&buffer[..self.buffer.start()], &buffer[self.buffer.array().end..]];
        match gathered {
            None => self.check_bands(bands)?,
            Some(tensor) => {
                let mut intact = vec![0; memory.len()];
                self.scatter(tensor.bytes(), &mut intact);
                let shared = self.partly_owned_bytes();
                let changed = |part: Range<usize>| {
                    guards::differences(&memory[part.clone()], &intact[part.clone()]).map(move |at| part.start + at)
                };
                let in_gaps = self
                    .watched()
                    .into_iter()
                    .flat_map(changed)
                    .filter(|at| shared.get(*at).is_none_or(|own| *own == 0));
                self.check_strays(bands, in_gaps)?;
            }
        }
        match &self.initial {
            Some(initial) if self.is_input && !same(&initial.bytes, contents.tensor()) => {
                Err(explain::changed_input(self.name, initial, contents.tensor()))
            }
            _ => Ok(()),
        }
    }

    /// No kernel can store half a byte, so a 4-bit output owns the spare half of any byte that it reaches into. This has
    /// a number for each byte, which is not zero for those. It is empty for other arrays.
    fn partly_owned_bytes(&self) -> Vec<u8> {
        let Layout { element, shape } = &self.layout;
        if self.is_input || !element.is_packed() {
            return Vec::new();
        }
        let mut owned = vec![0; self.buffer.array_bytes()];
        self.buffer.placement.scatter(element, shape, &vec![1; self.layout.count()], &mut owned);
        owned
    }

    /// An array with no answer has no report.
    pub fn judge(&self, contents: &BufferContents, scope: &mut Scope) -> Result<Option<Report>> {
        self.check_untouched(contents)?;
        let Some(answer) = &self.answer else { return Ok(None) };
        let bytes = contents.tensor();
        let is_exactly_right = self.integers.as_ref().is_some_and(|right| same(&right.bytes, bytes));
        let initial = self.initial.as_ref().map(|initial| &*initial.bytes);
        judge(answer, Actual::Stored(Stored { bytes, initial, is_exactly_right }), scope)
    }
}

/// A buffer as the launches have left it.
pub struct BufferContents<'b> {
    buffer: &'b [u8],
    memory: &'b [u8],
    /// An array that has gaps, or is packed, is copied into a tensor's form.
    gathered: Option<Words>,
}

impl BufferContents<'_> {
    /// Returns the array in row-major order.
    pub fn tensor(&self) -> &[u8] {
        self.gathered.as_ref().map_or(self.memory, Words::bytes)
    }
}

/// Bytes that are aligned for any number.
struct Words {
    words: Vec<u64>,
    len: usize,
}

impl Words {
    fn zeroed(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(size_of::<u64>())], len }
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}

pub fn total_bytes(arrays: &[Array]) -> u64 {
    arrays.iter().map(|array| array.layout.bytes().max(array.watched().iter().map(Range::len).sum()) as u64).sum()
}

/// A symbol's memory is its program's, and has no room for guard bands.
pub fn buffer_for(setup: &Setup, number: usize, usage: &Usage, has_guards: bool) -> BufferLayout {
    let (Layout { element, shape }, placement) = (setup.layouts[number].clone(), setup.placements[number].clone());
    let is_addressed = placement.offset > 0 || setup.is_sliced(number);
    let mut buffer = BufferLayout { element, shape, placement, guard: 0, is_addressed };
    if has_guards && usage.symbol.is_none() {
        buffer.guard = guards::band_width(buffer.array_bytes());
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

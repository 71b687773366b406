//! The kernels of the program, and their launches. All kernels have the same parameters.

use super::arrays::{DeviceArray, element, place_macro};
use super::body::{Body, Context, Number, stage_place};
use super::constants::{Constant, Constants};
use super::stages::{MOST_ITEMS, SLAB_AXES, Slab, Stage, Stages};
use super::symbol::{Code, Symbol};
use crate::expr::bound::Precision;
use crate::expr::bound::sums::{Count, LeastBound};
use crate::expr::graph::Graph;
use crate::expr::node::{NodeId, Var};
use crate::expr::source::Contraction;
use crate::tensor::{Element, Scalar};
use std::collections::BTreeMap;
use std::fmt::Write;

const COMMON_H: &str = include_str!("common.h");
const CONTRACTION_H: &str = include_str!("contraction.h");
const GROUP_SIZE: usize = 256;
const TILE: usize = 64;
/// OpenCL promises room for 128 parameters of 8 bytes.
const MOST_PARAMETERS: usize = 128;
const BUFFERS: [&str; 4] = [
    "GLOBAL_MEM double *work",
    "GLOBAL_MEM uint *summary",
    "GLOBAL_MEM double *records",
    "GLOBAL_MEM const long *samples",
];
/// `mode` is 1 to compare where a kernel would store, or to take samples where it would judge.
const SCALARS: [&str; 13] = [
    "mode",
    "first",
    "count",
    "first_row",
    "rows",
    "height",
    "width",
    "start_0",
    "length_0",
    "start_1",
    "length_1",
    "start_2",
    "length_2",
];

/// The arguments are the test's arrays, the four [`BUFFERS`], these `scalars`, and the program's constants.
#[derive(serde::Serialize)]
pub struct DeviceLaunch {
    pub kernel: String,
    pub groups: usize,
    pub group_size: usize,
    pub scalars: [i64; SCALARS.len()],
}

/// An array to be judged.
pub struct Output<'a> {
    pub buffer: usize,
    pub scalar: Scalar,
    pub shape: &'a [usize],
    pub answer: NodeId,
    pub precision: Option<Precision>,
    /// These are rising flat indices, which the buffer `samples` is to hold.
    pub samples: &'a [usize],
}

/// What a tolerance makes of one element.
pub struct Verdict<R> {
    pub expected: R,
    pub allowed: R,
    /// This is the error as a multiple of the whole allowance.
    pub share: R,
}

pub struct Judgement {
    pub launches: Vec<DeviceLaunch>,
    pub working_bytes: usize,
}

pub struct ProgramWriter<'a> {
    graph: &'a Graph,
    arrays: &'a [DeviceArray],
    constants: Constants,
    kernels: Vec<KernelText>,
}

pub struct KernelText {
    pub name: String,
    pub text: String,
}

impl DeviceLaunch {
    fn over(kernel: &str, mode: bool, first: usize, count: usize, slab: Option<&Slab>) -> Self {
        let mut scalars = [0; SCALARS.len()];
        let (first_row, rows) = slab.map_or((0, 0), |slab| (slab.first_row, slab.rows));
        scalars[..5].copy_from_slice(&[mode.into(), first, count, first_row, rows].map(|number| number as i64));
        Self { kernel: kernel.into(), groups: count.div_ceil(GROUP_SIZE), group_size: GROUP_SIZE, scalars }
    }

    /// Covers `count` elements, in as many launches as that takes.
    fn over_all(kernel: &str, mode: bool, count: usize) -> Vec<Self> {
        let parts = (0..count).step_by(MOST_ITEMS);
        parts.map(|first| Self::over(kernel, mode, first, MOST_ITEMS.min(count - first), None)).collect()
    }
}

impl<'a> ProgramWriter<'a> {
    pub fn new(graph: &'a Graph, arrays: &'a [DeviceArray]) -> Self {
        Self { graph, arrays, constants: Constants::default(), kernels: Vec::new() }
    }

    fn context<'s>(&'s self, stages: &'s BTreeMap<usize, Stage<'s>>) -> Context<'s> {
        Context { graph: self.graph, arrays: self.arrays, constants: &self.constants, stages }
    }

    /// Adds a kernel with one work item for each `item` from `first` on.
    fn kernel(&mut self, name: &str, statements: &str) {
        let opening = "    if (get_global_id(0) >= count) return;\n    long item = first + get_global_id(0);";
        let text = format!("KERNEL void {name}(PARAMETERS) {{\n{opening}\n{statements}}}\n");
        self.kernels.push(KernelText { name: name.into(), text });
    }

    /// Returns the launches that fill an array of `count` numbers with these bits, over and over.
    pub fn poison(&mut self, buffer: usize, scalar: Scalar, count: usize, [a, b, c, d]: [u64; 4]) -> Vec<DeviceLaunch> {
        let name = format!("poison_{buffer}");
        let bits = format!("item & 2 ? (item & 1 ? {d:#x}UL : {c:#x}UL) : item & 1 ? {b:#x}UL : {a:#x}UL");
        self.kernel(&name, &format!("    {} = {bits};\n", element(buffer, scalar.unsigned(), "item")));
        DeviceLaunch::over_all(&name, false, count)
    }

    /// Returns the launches that give an array its first contents, and those that check that it still has them.
    pub fn contents(&mut self, buffer: usize) -> Option<[Vec<DeviceLaunch>; 2]> {
        let (code, no_stages, name) = (Code::default(), BTreeMap::new(), format!("contents_{buffer}"));
        let number = self.arrays[buffer].slot?;
        let slot = &self.graph.slots[number];
        let Element::Real(scalar) = slot.element else { return None };
        let (kind, place) = (scalar.c_name(), element(buffer, scalar, "item"));
        let (store, is_same) = match Body::new(self.context(&no_stages), &code, None).initial(number, "item")? {
            Number::Float((value, _)) => {
                let is_same = format!("as_ulong((double){place}) == as_ulong({value})");
                match scalar.accessor() {
                    Some(name) => {
                        (format!("vstore_{name}((float){value}, item, (GLOBAL_MEM {kind} *)a{buffer})"), is_same)
                    }
                    None => (format!("{place} = {value}"), is_same),
                }
            }
            Number::Int(value) => (format!("{place} = {}", value.text), format!("{place} == ({kind}){}", value.text)),
        };
        code.line(format_args!("if (!mode) {store};\n    else if (!({is_same})) summary[NEEDS_HOST] = 1;"));
        self.kernel(&name, &code.text());
        Some([false, true].map(|compares| DeviceLaunch::over_all(&name, compares, slot.shape.iter().product())))
    }

    /// Returns the launches that judge an output with no more than `budget` bytes of working memory.
    /// `verdict` takes an element's answer, its derived bound and its actual value.
    pub fn judgement(
        &mut self,
        output: &Output,
        budget: usize,
        verdict: impl for<'c> Fn(Symbol<'c>, Symbol<'c>, Symbol<'c>) -> Verdict<Symbol<'c>>,
    ) -> Option<Judgement> {
        let &Output { buffer, scalar, shape, answer, precision, samples } = output;
        let Stages { stages, slabs, row_size, bytes } = Stages::plan(self.graph, answer, shape, precision, budget)?;
        let name_of = |position: usize| format!("stage_{buffer}_{position}");
        for (position, stage) in stages.values().enumerate() {
            match &stage.table.contraction {
                Some(contraction) => self.contraction(&name_of(position), stage, contraction, &stages)?,
                None if stage.table.running_length().is_some() => self.running(&name_of(position), stage, &stages)?,
                None => self.table(&name_of(position), stage, &stages)?,
            }
        }

        let (code, judge) = (Code::default(), format!("judge_{buffer}"));
        let mut body = Body::new(self.context(&stages), &code, precision);
        code.line("long flat = mode ? samples[item] : item;");
        body.bind_axes(shape, "flat")?;
        let (value, bound) = body.float(answer)?;
        let actual = code.float(element(buffer, scalar, &format!("PLACE_{buffer}(flat)")));
        let before = match self.arrays[buffer].slot.map(|slot| body.initial(slot, "flat")) {
            None => Symbol::Known(0.0),
            Some(Some(Number::Float((before, _)))) => before,
            Some(_) => return None,
        };
        let Verdict { expected, allowed, share } = verdict(value, bound, actual);
        code.line(format_args!(
            "report(summary, records, mode ? item : -1, flat, {expected}, {allowed}, {actual}, {before}, {share});"
        ));
        self.kernel(&judge, &code.text());

        let mut launches = Vec::new();
        for (number, slab) in slabs.iter().enumerate() {
            let needed = stages.values().enumerate().filter(|(_, stage)| number == 0 || stage.row_size.is_some());
            launches.extend(needed.map(|(position, stage)| stage_launch(&name_of(position), stage, slab)));
            let (first, count) = (slab.first_row * row_size, slab.rows * row_size);
            let [from, to] = [first, first + count].map(|end| samples.partition_point(|&flat| flat < end));
            launches.push(DeviceLaunch::over(&judge, false, first, count, Some(slab)));
            launches.push(DeviceLaunch::over(&judge, true, from, to - from, Some(slab)));
        }
        launches.retain(|launch| launch.groups > 0);
        Some(Judgement { launches, working_bytes: bytes })
    }

    fn table(&mut self, name: &str, stage: &Stage, stages: &BTreeMap<usize, Stage>) -> Option<()> {
        let code = Code::default();
        let mut body = Body::new(self.context(stages), &code, stage.precision);
        body.bind_axes(&stage.table.shape, "item")?;
        let entry = match body.number(stage.table.inputs[0])? {
            Number::Float(bounded) => bounded,
            Number::Int(whole) => (code.float(format_args!("(double){}", whole.text)), 0.0.into()),
        };
        self.store(&code, stage, "item", entry);
        self.kernel(name, &code.text());
        Some(())
    }

    /// One work item takes a whole row.
    fn running(&mut self, name: &str, stage: &Stage, stages: &BTreeMap<usize, Stage>) -> Option<()> {
        let code = Code::default();
        let mut body = Body::new(self.context(stages), &code, stage.precision);
        body.running(stage.table, "item", |flat, so_far| self.store(&code, stage, flat, so_far))?;
        self.kernel(name, &code.text());
        Some(())
    }

    fn store(&self, code: &Code, stage: &Stage, flat: &str, (value, bound): (Symbol, Symbol)) {
        let place = code.declare("long", stage_place(stage, &self.constants, flat));
        code.line(format_args!("work[{place}] = {value};"));
        if stage.precision.is_some() {
            code.line(format_args!("work[{place} + 1] = {bound};"));
        }
    }

    fn contraction(
        &mut self,
        name: &str,
        stage: &Stage,
        contraction: &Contraction,
        stages: &BTreeMap<usize, Stage>,
    ) -> Option<()> {
        let Contraction { var, depth, batch, factors, terms } = contraction;
        let (shape, bound) = (&stage.table.shape, stage.precision.map(|precision| LeastBound::new(precision, *terms)));
        let moments = bound.as_ref().map_or(&[][..], LeastBound::moments);
        let mut text = String::new();
        for (side, factor) in factors.iter().enumerate() {
            let code = Code::default();
            let mut body = Body::new(self.context(stages), &code, contraction.precision_of_factors(stage.precision));
            for (axis, index) in self.indices(&code, shape, [(batch, "batch"), (&factor.axes, "own")]) {
                body.bind(Var::axis(shape.len() - 1 - axis), &index, shape[axis]);
            }
            body.bind(*var, "term", *depth);
            let operand = body.float(factor.node)?;
            code.line(format_args!("*value = {};", operand.0));
            for (at, &moment) in moments.iter().enumerate() {
                let number = bound.as_ref()?.factor(moment, side, operand);
                code.line(format_args!("moments[{at}] = {number};"));
            }
            let own = "uint batch, uint own, long term, double *value, float *moments";
            let _ = writeln!(text, "FUNCTION void {name}_factor_{side}(PARAMETERS, {own}) {{\n{}}}", code.text());
        }

        let (code, depth) = (Code::default(), self.constants.size(*depth).text);
        let indices = self.indices(&code, shape, [(batch, "batch"), (&factors[0].axes, "i"), (&factors[1].axes, "j")]);
        let along = |flat, (axis, index): (usize, String)| {
            format!("({flat} * {} + {index})", self.constants.size(shape[axis]).text)
        };
        let flat = indices.into_iter().fold("0".to_owned(), along);
        let total = code.float("total");
        let least = bound.as_ref().map_or(Symbol::Known(0.0), |bound| {
            let sums = std::array::from_fn(|at| code.float(format_args!("sums[{}]", at.min(moments.len() - 1))));
            let count = Count::new(code.float(format_args!("(double){depth}")));
            bound.rule().bound(&bound.gather(total, sums), None, &count, false)
        });
        self.store(&code, stage, &flat, (total, least));
        let own = "uint batch, uint i, uint j, double total, const float *sums";
        let _ = writeln!(text, "FUNCTION void {name}_store(PARAMETERS, {own}) {{\n{}}}", code.text());

        // The tiles must fit in the 32 KiB of local memory that OpenCL promises.
        let step = if moments.len() <= 1 {
            16
        } else if moments.len() <= 5 {
            8
        } else {
            4
        };
        let [left, right] = factors.each_ref().map(|factor| u8::from(factor.is_contiguous_in_depth).to_string());
        let macros = [
            ("STEP", step.to_string()),
            ("MOMENTS", moments.len().to_string()),
            ("DEPTH", depth),
            ("LEFT_IS_DEEP", left),
            ("RIGHT_IS_DEEP", right),
        ];
        for (word, value) in macros {
            let _ = writeln!(text, "#define {word} {value}");
        }
        self.kernels.push(KernelText { name: name.into(), text: text + &CONTRACTION_H.replace("STAGE", name) });
        Some(())
    }

    /// Returns the index along each of some axes. Each group of them is counted through by one variable, within the
    /// slab.
    fn indices<const N: usize>(
        &self,
        code: &Code,
        shape: &[usize],
        groups: [(&Vec<usize>, &str); N],
    ) -> BTreeMap<usize, String> {
        let mut indices = BTreeMap::new();
        for (axes, counter) in groups {
            let mut rest = counter.to_owned();
            for (position, &axis) in axes.iter().enumerate().rev() {
                let (start, length) = match axis < SLAB_AXES {
                    true => (format!("start_{axis}"), format!("(uint)length_{axis}")),
                    false => ("0L".into(), format!("(uint){}", self.constants.size(shape[axis]).text)),
                };
                let within = if position == 0 { rest.clone() } else { format!("{rest} % {length}") };
                indices.insert(axis, code.declare("long", format_args!("{start} + {within}")).to_string());
                rest = format!("{rest} / {length}");
            }
        }
        indices
    }

    /// Returns the text that any kernel needs before it, the kernels, and the constants that each launch ends with.
    /// The records of up to `most_suspects` come before those of the samples.
    pub fn finish(self, most_suspects: usize) -> Option<(String, Vec<KernelText>, Vec<Constant>)> {
        let arrays = self.arrays.iter().enumerate();
        let places: String = arrays.map(|(buffer, array)| place_macro(buffer, array, &self.constants)).collect();
        let constants = self.constants.all();
        let kind = |constant: &Constant| if let Constant::Int(_) = constant { "long" } else { "double" };
        let mut parameters: Vec<_> =
            (0..self.arrays.len()).map(|buffer| format!("GLOBAL_MEM void *a{buffer}")).collect();
        parameters.extend(BUFFERS.map(String::from));
        parameters.extend(SCALARS.map(|name| format!("long {name}")));
        parameters.extend(constants.iter().enumerate().map(|(at, constant)| format!("{} c{at}", kind(constant))));
        let arguments: Vec<_> = parameters.iter().filter_map(|parameter| parameter.rsplit([' ', '*']).next()).collect();
        let source = format!(
            "#define PARAMETERS {}\n#define ARGUMENTS {}\n#define MOST_SUSPECTS {most_suspects}\n#define TILE {TILE}\n{places}{COMMON_H}",
            parameters.join(", "),
            arguments.join(", "),
        );
        if parameters.len() > MOST_PARAMETERS {
            tracing::debug!("the host evaluates: the device's evaluator would need {} parameters", parameters.len());
            return None;
        }
        Some((source, self.kernels, constants))
    }
}

fn stage_launch(name: &str, stage: &Stage, slab: &Slab) -> DeviceLaunch {
    let (first, count) =
        stage.row_size.map_or((0, stage.table.count()), |size| (slab.first_row * size, slab.rows * size));
    let each = stage.table.running_length().unwrap_or(1);
    let mut launch = DeviceLaunch::over(name, false, first / each, count / each, Some(slab));
    let Some(Contraction { batch, factors, .. }) = stage.table.contraction.as_deref() else { return launch };
    let span = |axis: usize| {
        let cut = axis
            .checked_sub(stage.extra_axes)
            .and_then(|axis| *slab.spans.get(axis)?)
            .filter(|_| stage.row_size.is_some());
        cut.unwrap_or((0, stage.table.shape.get(axis).copied().unwrap_or(1)))
    };
    let [batches, height, width] = [batch, &factors[0].axes, &factors[1].axes]
        .map(|axes| axes.iter().map(|&axis| span(axis).1).product::<usize>());
    let spans = (0..SLAB_AXES).flat_map(|axis| <[usize; 2]>::from(span(axis)));
    launch.scalars[5..]
        .iter_mut()
        .zip([height, width].into_iter().chain(spans))
        .for_each(|(place, number)| *place = number as i64);
    launch.groups = batches * height.div_ceil(TILE) * width.div_ceil(TILE);
    launch
}

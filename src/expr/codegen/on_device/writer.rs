//! The kernels of the program, and their launches. All kernels have the same parameters.

use super::arrays::{DeviceArray, element, place_macro};
use super::constants::{ConstantArgument, Constants};
use super::context::Context;
use super::reduction::Reduction;
use super::stages::{MOST_ITEMS, SLAB_AXES, Slab, Stage, Stages};
use super::{folds, integer_bounds};
use crate::expr::bound::Precision;
use crate::expr::bound::sums::{LeastBound, TermCount};
use crate::expr::codegen::body::{CValue, Result};
use crate::expr::codegen::integers::{Integer, UNSUPPORTED};
use crate::expr::codegen::symbol::{Code, Symbol};
use crate::expr::eval::Partial;
use crate::expr::graph::Graph;
use crate::expr::graph::node::{NodeId, Var};
use crate::expr::graph::source::Contraction;
use crate::tensor::{Element, Real, Scalar};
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

/// What a kernel that can do several things is to do.
#[derive(Clone, Copy, PartialEq)]
enum KernelMode {
    /// It stores, or it judges each element.
    Usual,
    /// It compares where it would store, and takes samples where it would judge.
    Other,
    /// It stores an integer that is not the answer, where it would judge.
    Poison,
}

/// The arguments are the test's arrays, the four [`BUFFERS`], these `scalars`, and the program's constants.
#[derive(Clone, serde::Serialize)]
pub struct DeviceLaunch {
    pub kernel: String,
    pub groups: usize,
    pub group_size: usize,
    pub scalars: [i64; SCALARS.len()],
    /// The host must finish this before the next launch.
    #[serde(skip)]
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy)]
pub enum ActualSide {
    /// Poison is made from a right integer by flipping these bits.
    Stored {
        buffer: usize,
        scalar: Scalar,
        flipped: u64,
    },
    Computed(NodeId),
}

/// An array or a check that is to be judged.
pub struct JudgedArray<'a> {
    pub actual: ActualSide,
    pub shape: &'a [usize],
    pub answer: NodeId,
    pub precision: Option<Precision>,
    /// Rising flat indices, which the buffer `samples` is to hold.
    pub samples: &'a [usize],
}

/// What a tolerance makes of one element.
pub struct ElementVerdict<R> {
    pub expected: R,
    pub allowed: R,
    /// The error as a multiple of the whole allowance.
    pub share: R,
}

pub trait ToleranceRule {
    /// The `bound` is the derived one.
    fn of_float<R: Real>(&self, value: R, bound: R, actual: R) -> ElementVerdict<R>;

    /// Rounding may move the answer by `leeway`, and the actual value is `excess` past where it may.
    fn of_integer<R: Real>(&self, value: R, leeway: R, excess: R) -> ElementVerdict<R>;
}

pub struct Judgement {
    pub launches: Vec<DeviceLaunch>,
    /// These poison an array of integers that has no first contents. They read the inputs.
    pub poison: Option<Vec<DeviceLaunch>>,
    pub working_bytes: usize,
    /// Whether some work item takes so many terms that the host is quicker.
    pub has_long_loop: bool,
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
    fn over(kernel: &str, mode: KernelMode, first: usize, count: usize, slab: Option<&Slab>) -> Self {
        let mut scalars = [0; SCALARS.len()];
        let (first_row, rows) = slab.map_or((0, 0), |slab| (slab.first_row, slab.rows));
        scalars[..5].copy_from_slice(&[mode as usize, first, count, first_row, rows].map(|number| number as i64));
        Self {
            kernel: kernel.into(),
            groups: count.div_ceil(GROUP_SIZE),
            group_size: GROUP_SIZE,
            scalars,
            reduction: None,
        }
    }

    /// Covers `count` elements, in as many launches as that takes.
    fn over_all(kernel: &str, mode: KernelMode, count: usize) -> Vec<Self> {
        let parts = (0..count).step_by(MOST_ITEMS);
        parts.map(|first| Self::over(kernel, mode, first, MOST_ITEMS.min(count - first), None)).collect()
    }
}

impl<'a> ProgramWriter<'a> {
    pub fn new(graph: &'a Graph, arrays: &'a [DeviceArray]) -> Self {
        Self { graph, arrays, constants: Constants::default(), kernels: Vec::new() }
    }

    fn context<'s>(&'s self, stages: &'s BTreeMap<usize, Stage<'s>>) -> Context<'s> {
        Context { arrays: self.arrays, constants: &self.constants, stages, reductions: &[], is_exact: false }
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
        DeviceLaunch::over_all(&name, KernelMode::Usual, count)
    }

    /// Returns the launches that give an array its first contents, and those that check that it still has them.
    pub fn contents(&mut self, buffer: usize) -> Option<[Vec<DeviceLaunch>; 2]> {
        let (code, no_stages, name) = (Code::new(Scalar::F64), BTreeMap::new(), format!("contents_{buffer}"));
        let number = self.arrays[buffer].slot?;
        let slot = &self.graph.slots[number];
        let Element::Real(scalar) = slot.element else { return None };
        let (kind, place) = (scalar.c_name(), element(buffer, scalar, "item"));
        let (store, is_same) = match self.context(&no_stages).initial(self.graph, &code, number, "item").ok()? {
            CValue::Float((value, _)) => {
                let is_same = format!("as_ulong((double){place}) == as_ulong({value})");
                match scalar.accessor() {
                    Some(name) => {
                        (format!("vstore_{name}((float){value}, item, (GLOBAL_MEM {kind} *)a{buffer})"), is_same)
                    }
                    None => (format!("{place} = {value}"), is_same),
                }
            }
            CValue::Int(value) => (format!("{place} = {}", value.text), format!("{place} == ({kind}){}", value.text)),
        };
        code.line(format_args!("if (!mode) {store};\n    else if (!({is_same})) summary[NEEDS_HOST] = 1;"));
        self.kernel(&name, &code.text());
        Some(
            [KernelMode::Usual, KernelMode::Other]
                .map(|mode| DeviceLaunch::over_all(&name, mode, slot.shape.iter().product())),
        )
    }

    /// Returns the launches that judge an output with no more than `budget` bytes of working memory.
    pub fn judgement(
        &mut self,
        output: &JudgedArray,
        budget: usize,
        tolerance: &impl ToleranceRule,
    ) -> Option<Judgement> {
        let judgement = self.write_judgement(output, budget, tolerance);
        judgement.inspect_err(|refusal| tracing::debug!("the host evaluates: {}", refusal.reason)).ok()
    }

    fn write_judgement(
        &mut self,
        output: &JudgedArray,
        budget: usize,
        tolerance: &impl ToleranceRule,
    ) -> Result<Judgement> {
        let &JudgedArray { actual, shape, answer, precision, samples } = output;
        let (roots, label) = match actual {
            ActualSide::Stored { buffer, .. } => (vec![answer], buffer.to_string()),
            ActualSide::Computed(node) => (vec![answer, node], "check".into()),
        };
        let Stages { stages, reductions, slabs, row_size, bytes, has_long_loop } =
            Stages::plan(self.graph, &roots, shape, precision, budget)
                .ok_or("an intermediate array is a list, a sort, a scan of integers or a transform, or does not fit")?;
        let name_of = |position: usize| format!("stage_{label}_{position}");
        for (position, stage) in stages.values().enumerate() {
            self.reductions(&name_of(position), &stage.reductions, &stages)?;
            match (&stage.table.contraction, stage.table.running_length()) {
                (Some(contraction), _) => self.contraction(&name_of(position), stage, contraction, &stages)?,
                (None, Some(length)) => self.running(&name_of(position), stage, length, &stages)?,
                (None, None) => self.table(&name_of(position), stage, &stages)?,
            }
        }
        let judge = format!("judge_{label}");
        self.reductions(&judge, &reductions, &stages)?;
        let code = Code::new(Scalar::F64);
        let needs_poison =
            self.judge(&code, Context { reductions: &reductions, ..self.context(&stages) }, output, tolerance)?;
        self.kernel(&judge, &code.text());

        let (mut launches, mut poison) = (Vec::new(), Vec::new());
        for (number, slab) in slabs.iter().enumerate() {
            let mut before = Vec::new();
            for (position, stage) in stages.values().enumerate() {
                if number == 0 || stage.row_size.is_some() {
                    before.extend(reduction_launches(&name_of(position), &stage.reductions, slab));
                    before.push(stage_launch(&name_of(position), stage, slab));
                }
            }
            before.extend(reduction_launches(&judge, &reductions, slab));
            let (first, count) = (slab.first_row * row_size, slab.rows * row_size);
            let [from, to] = [first, first + count].map(|end| samples.partition_point(|&flat| flat < end));
            poison.extend(before.iter().cloned());
            poison.push(DeviceLaunch::over(&judge, KernelMode::Poison, first, count, Some(slab)));
            launches.extend(before);
            launches.push(DeviceLaunch::over(&judge, KernelMode::Usual, first, count, Some(slab)));
            launches.push(DeviceLaunch::over(&judge, KernelMode::Other, from, to - from, Some(slab)));
        }
        launches.retain(|launch| launch.groups > 0);
        Ok(Judgement { launches, poison: needs_poison.then_some(poison), working_bytes: bytes, has_long_loop })
    }

    /// Writes the statements that judge one element. Returns whether they can poison it too.
    fn judge(
        &self,
        code: &Code,
        context: Context,
        output: &JudgedArray,
        tolerance: &impl ToleranceRule,
    ) -> Result<bool> {
        let mut body = context.body(self.graph, code, output.precision);
        code.line("long flat = mode == SAMPLES ? samples[item] : item;");
        context.bind_axes(&mut body, output.shape, "flat")?;
        let expected = body.number(output.answer)?;
        let (mut bits, mut before, mut poison) = ("0".to_owned(), None, None);
        let actual = match output.actual {
            ActualSide::Computed(node) => body.number(node)?,
            ActualSide::Stored { buffer, scalar, flipped } => {
                let place = format!("PLACE_{buffer}(flat)");
                let raw = element(buffer, scalar.unsigned(), &place);
                let initial = |slot| context.initial(self.graph, code, slot, "flat");
                before = self.arrays[buffer].slot.map(initial).transpose()?;
                if let (CValue::Int(value), None) = (&expected, &before) {
                    let own = format!("({})((ulong){} ^ {flipped:#x}UL)", scalar.unsigned().c_name(), value.text);
                    code.line(format_args!("if (mode == POISON) {{ {raw} = {own}; return; }}"));
                    poison = Some(own);
                }
                bits = code.declare("ulong", raw).to_string();
                match scalar {
                    _ if scalar.is_float() => CValue::Float((code.float(element(buffer, scalar, &place)), 0.0.into())),
                    Scalar::Bool => CValue::Int(body.named(Integer::of_type(Scalar::U8, &bits))),
                    _ => CValue::Int(body.named(Integer::of_type(scalar, &bits))),
                }
            }
        };
        let (ElementVerdict { expected, allowed, share }, actual) = match (expected, actual) {
            (CValue::Float((value, bound)), CValue::Float((actual, own_bound))) => {
                let is_check = matches!(output.actual, ActualSide::Computed(_));
                (tolerance.of_float(value, if is_check { bound + own_bound } else { bound }, actual), actual)
            }
            (CValue::Int(value), CValue::Int(actual)) => {
                let [least, most] = integer_bounds::ends(&mut body, output.answer)?;
                let rise = |low, high| integer_bounds::rise(&body, low, high);
                let leeway = rise(&least, &value)?.max(rise(&value, &most)?);
                let mut excess = rise(&actual, &least)?.max(rise(&most, &actual)?);
                if let Some(poison) = &poison {
                    excess = code.float(format_args!("{bits} == {poison} ? 0x1p64 : {excess}"));
                }
                (tolerance.of_integer(body.to_float(&value)?, leeway, excess), body.to_float(&actual)?)
            }
            _ => return Err(UNSUPPORTED.into()),
        };
        let (before, before_bits) = match before {
            Some(CValue::Float((value, _))) => (value, "0".into()),
            Some(CValue::Int(value)) => (body.to_float(&value)?, value.text),
            None => (Symbol::Known(0.0), "0".into()),
        };
        let record = format!("flat, {expected}, {allowed}, {share}, {actual}, {before}, {bits}, {before_bits}");
        code.line(format_args!("report(summary, records, mode == SAMPLES ? item : -1, {record});"));
        Ok(poison.is_some())
    }

    /// Adds a kernel for each of the reductions of the kernel `owner`. One work item takes one part of one element.
    fn reductions(&mut self, owner: &str, reductions: &[Reduction], stages: &BTreeMap<usize, Stage>) -> Result<()> {
        for (position, reduction) in reductions.iter().enumerate() {
            let (code, context) = (Code::new(Scalar::F64), self.context(stages));
            let mut body = context.body(self.graph, &code, reduction.precision);
            let [parts, offset] = [reduction.parts, reduction.parts().start].map(|size| self.constants.own_size(size));
            code.line(format_args!("long flat = item / {parts}, part = item % {parts};"));
            context.bind_axes(&mut body, &reduction.shape, "flat")?;
            let (words, range) = folds::part(&mut body, reduction.fold, "part", &parts)?;
            for (at, word) in words.iter().enumerate() {
                code.line(format_args!("work[{offset} + {} * item + {at}] = {word};", Partial::WORDS));
            }
            if let Some(range) = range {
                reduction.range.get_or_init(|| range);
            }
            self.kernel(&reduction_name(owner, position), &code.text());
        }
        Ok(())
    }

    fn table(&mut self, name: &str, stage: &Stage, stages: &BTreeMap<usize, Stage>) -> Result<()> {
        let (code, context) =
            (Code::new(Scalar::F64), Context { reductions: &stage.reductions, ..self.context(stages) });
        let mut body = context.body(self.graph, &code, stage.precision);
        context.bind_axes(&mut body, &stage.table.shape, "item")?;
        let entry = match body.number(stage.table.inputs[0])? {
            CValue::Float(bounded) => bounded,
            CValue::Int(integer) => {
                stage.range.get_or_init(|| [integer.low, integer.high]);
                (code.float(format_args!("as_double({})", integer.text)), 0.0.into())
            }
        };
        self.store(&code, stage, "item", entry);
        self.kernel(name, &code.text());
        Ok(())
    }

    /// One work item takes a whole row.
    fn running(&mut self, name: &str, stage: &Stage, length: usize, stages: &BTreeMap<usize, Stage>) -> Result<()> {
        let (code, context) = (Code::new(Scalar::F64), self.context(stages));
        folds::running(
            &mut context.body(self.graph, &code, stage.precision),
            stage.table,
            ("item", &self.constants.size(length).text),
            |body, flat| context.bind_axes(body, &stage.table.shape, flat),
            |flat, so_far| self.store(&code, stage, flat, so_far),
        )?;
        self.kernel(name, &code.text());
        Ok(())
    }

    fn store(&self, code: &Code, stage: &Stage, flat: &str, (value, bound): (Symbol, Symbol)) {
        let place = code.declare("long", stage.place(&self.constants, flat));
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
    ) -> Result<()> {
        let Contraction { var, depth, batch, factors, terms } = contraction;
        let (shape, bound) = (&stage.table.shape, stage.precision.map(|precision| LeastBound::new(precision, *terms)));
        let moments = bound.as_ref().map_or(&[][..], LeastBound::moments);
        let mut text = String::new();
        for (side, factor) in factors.iter().enumerate() {
            let code = Code::new(Scalar::F64);
            let mut body =
                self.context(stages).body(self.graph, &code, contraction.precision_of_factors(stage.precision));
            for (axis, index) in self.indices(&code, shape, [(batch, "batch"), (&factor.axes, "own")]) {
                body.bind(Var::axis(shape.len() - 1 - axis), &index, shape[axis]);
            }
            body.bind(*var, "term", *depth);
            let operand = body.float(factor.node)?;
            code.line(format_args!("*value = {};", operand.0));
            for (at, &moment) in moments.iter().enumerate() {
                let number = bound.as_ref().ok_or(UNSUPPORTED)?.factor(moment, side, operand);
                code.line(format_args!("moments[{at}] = {number};"));
            }
            let own = "uint batch, uint own, long term, double *value, float *moments";
            let _ = writeln!(text, "FUNCTION void {name}_factor_{side}(PARAMETERS, {own}) {{\n{}}}", code.text());
        }

        let (code, depth) = (Code::new(Scalar::F64), self.constants.size(*depth).text);
        let indices = self.indices(&code, shape, [(batch, "batch"), (&factors[0].axes, "i"), (&factors[1].axes, "j")]);
        let along = |flat, (axis, index): (usize, String)| {
            format!("({flat} * {} + {index})", self.constants.size(shape[axis]).text)
        };
        let flat = indices.into_iter().fold("0".to_owned(), along);
        let total = code.float("total");
        let least = bound.as_ref().map_or(Symbol::Known(0.0), |bound| {
            let sums = std::array::from_fn(|at| code.float(format_args!("sums[{}]", at.min(moments.len() - 1))));
            let count = TermCount::new(code.float(format_args!("(double){depth}")));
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
        Ok(())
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
    pub fn finish(self, most_suspects: usize) -> Option<(String, Vec<KernelText>, Vec<ConstantArgument>)> {
        let arrays = self.arrays.iter().enumerate();
        let places: String = arrays.map(|(buffer, array)| place_macro(buffer, array, &self.constants)).collect();
        let constants = self.constants.all();
        let kind =
            |constant: &ConstantArgument| if let ConstantArgument::Int(_) = constant { "long" } else { "double" };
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

fn reduction_name(owner: &str, position: usize) -> String {
    format!("{owner}_parts_{position}")
}

fn reduction_launches(owner: &str, reductions: &[Reduction], slab: &Slab) -> Vec<DeviceLaunch> {
    let launch = |(position, reduction): (usize, &Reduction)| {
        let (name, count) = (reduction_name(owner, position), reduction.elements() * reduction.parts);
        DeviceLaunch {
            reduction: Some(reduction.clone()),
            ..DeviceLaunch::over(&name, KernelMode::Usual, 0, count, Some(slab))
        }
    };
    reductions.iter().enumerate().map(launch).collect()
}

fn stage_launch(name: &str, stage: &Stage, slab: &Slab) -> DeviceLaunch {
    let (first, count) =
        stage.row_size.map_or((0, stage.table.count()), |size| (slab.first_row * size, slab.rows * size));
    let each = stage.table.running_length().unwrap_or(1);
    let mut launch = DeviceLaunch::over(name, KernelMode::Usual, first / each, count / each, Some(slab));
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

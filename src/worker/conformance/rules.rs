//! One check for each of a backend's rules.

use crate::backend::{BufferLayout, Program};
use crate::execute::Session;
use crate::job::{Argument, Build, Feature, Grid, Language, Launch};
use crate::outcome::{Cause, Problem};
use crate::tensor::{Element, Scalar};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

const PORTABLE_SOURCE: &str = include_str!("kernels.kernel");
const SHADER_SOURCE: &str = include_str!("kernels.wgsl");
const WORDS: usize = 64;
const GUARD: usize = 4096;
/// Each byte of a guard band is filled with this.
const BAND: u8 = 0xee;

/// A session, and the language in which it gets its kernels.
struct SessionUnderTest {
    session: Session,
    language: Language,
}

impl Deref for SessionUnderTest {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for SessionUnderTest {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}

pub fn check_all(session: Session, language: Language) {
    let session = &mut SessionUnderTest { session, language };
    let checks = [
        calls_take_effect_in_order,
        an_unfilled_buffer_takes_writes_and_launches,
        a_range_outside_a_buffer_is_refused,
        only_the_later_buffers_are_released,
        buffers_outlast_programs,
        each_sample_has_a_time,
        only_a_launch_that_suits_its_kernel_is_made,
    ];
    for check in checks {
        session.start_test();
        check(session);
        session.backend.release_from(0);
    }
}

fn program(session: &mut SessionUnderTest) -> Rc<Program> {
    program_with(session, "+=")
}

/// `addition` takes the place of the kernel's `+=`.
fn program_with(session: &mut SessionUnderTest, addition: &str) -> Rc<Program> {
    let source = if session.language.has(Feature::Shader) { SHADER_SOURCE } else { PORTABLE_SOURCE };
    let build = Build::from_text(session.language, "kernels", &source.replace("+=", addition), &["add", "reverse"]);
    session.program(&build).unwrap()
}

fn layout(guard: usize) -> BufferLayout {
    BufferLayout { guard, ..BufferLayout::unguarded(Element::Real(Scalar::U32), &[WORDS]) }
}

fn ramp(first: u32) -> Vec<u32> {
    (first..).take(WORDS).collect()
}

fn allocate_ramp(session: &mut SessionUnderTest, first: u32) -> usize {
    let mut fill = |bytes: &mut [u8]| {
        bytes.fill(BAND);
        bytes[layout(GUARD).array()].copy_from_slice(bytemuck::cast_slice(&ramp(first)));
    };
    session.backend.allocate(&layout(GUARD), &mut fill).unwrap()
}

fn words(session: &mut SessionUnderTest, buffer: usize) -> Vec<u32> {
    let (mut words, guard) = (vec![0; WORDS], session.backend.layout(buffer).guard);
    session.backend.read(buffer, guard, bytemuck::cast_slice_mut(&mut words)).unwrap();
    words
}

fn addition(language: Language, buffer: usize, amount: u32) -> Launch {
    let [count, amount] = [WORDS as u32, amount].map(|value| Argument::scalar(Scalar::U32, &value.to_le_bytes()));
    let launch = Launch::new("add", Grid::linear(WORDS as u64, 16), vec![Argument::Array(buffer)]);
    if language.has(Feature::Shader) {
        Launch { named: vec![("n".into(), count), ("amount".into(), amount)], ..launch }
    } else {
        Launch { arguments: vec![count, amount, Argument::Array(buffer)], ..launch }
    }
}

fn add(session: &mut SessionUnderTest, buffer: usize, amount: u32) {
    let (program, language) = (program(session), session.language);
    session.launch(&program, &addition(language, buffer, amount)).unwrap();
}

fn calls_take_effect_in_order(session: &mut SessionUnderTest) {
    let [x, y] = [0, 500].map(|first| allocate_ramp(session, first));
    add(session, x, 1);
    session.backend.copy(x, y).unwrap();
    add(session, y, 10);
    session.backend.write(y, GUARD + 8, &777u32.to_le_bytes()).unwrap();
    add(session, y, 100);
    let mut expected = ramp(111);
    expected[2] = 877;
    assert_eq!((words(session, x), words(session, y)), (ramp(1), expected.clone()));

    let mut whole = Vec::new();
    session.backend.inspect(y, &mut |bytes| whole = bytes.to_vec()).unwrap();
    assert_eq!(whole.len(), layout(GUARD).total_bytes());
    let array: Vec<_> = whole.drain(layout(GUARD).array()).collect();
    assert_eq!(array, bytemuck::cast_slice::<_, u8>(&expected));
    assert!(whole.iter().all(|&byte| byte == BAND));

    add(session, x, 1);
    session.backend.refill(x, &mut |bytes| bytes.fill(0)).unwrap();
    add(session, x, 3);
    assert_eq!(words(session, x), [3; WORDS]);
}

fn an_unfilled_buffer_takes_writes_and_launches(session: &mut SessionUnderTest) {
    let [x, y] = [0, GUARD].map(|guard| session.backend.allocate_uninit(&layout(guard)).unwrap());
    assert_eq!([session.backend.layout(x), session.backend.layout(y)], [&layout(0), &layout(GUARD)]);
    session.backend.write(x, 0, bytemuck::cast_slice(&ramp(0))).unwrap();
    session.backend.write(y, GUARD - 2, &[1, 2]).unwrap();
    let (program, arguments) = (program(session), vec![Argument::Array(x), Argument::Array(y)]);
    session.launch(&program, &Launch::new("reverse", Grid::linear(WORDS as u64, WORDS as u64), arguments)).unwrap();
    let mut across_the_edge = [0; 7];
    session.backend.read(y, GUARD - 2, &mut across_the_edge).unwrap();
    assert_eq!(across_the_edge, [1, 2, 63, 0, 0, 0, 62]);
}

fn a_range_outside_a_buffer_is_refused(session: &mut SessionUnderTest) {
    let (x, end) = (allocate_ramp(session, 0), layout(GUARD).total_bytes());
    for (offset, len, is_within) in [(end - 4, 4, true), (end, 0, true), (end - 3, 4, false), (usize::MAX, 2, false)] {
        assert_eq!(session.backend.write(x, offset, &vec![0; len]).is_ok(), is_within, "{len} at {offset}");
        assert_eq!(session.backend.read(x, offset, &mut vec![0; len]).is_ok(), is_within, "{len} at {offset}");
    }
    assert_eq!(words(session, x), ramp(0));
}

fn only_the_later_buffers_are_released(session: &mut SessionUnderTest) {
    assert_eq!([0, 100, 200].map(|first| allocate_ramp(session, first)), [0, 1, 2]);
    add(session, 0, 1);
    add(session, 1, 1);
    session.backend.release_from(9);
    session.backend.release_from(1);
    assert_eq!(allocate_ramp(session, 300), 1);
    add(session, 1, 5);
    assert_eq!((words(session, 0), words(session, 1)), (ramp(1), ramp(305)));
}

fn buffers_outlast_programs(session: &mut SessionUnderTest) {
    let (x, language) = (allocate_ramp(session, 0), session.language);
    add(session, x, 1);
    let other = program_with(session, "+= 2 *");
    session.launch(&other, &addition(language, x, 5)).unwrap();
    session.backend.load(other.number, &other.artifact).unwrap();
    session.launch(&other, &addition(language, x, 50)).unwrap();
    session.backend.unload(other.number);
    assert_eq!(words(session, x), ramp(111));
    add(session, x, 1);
    assert_eq!(words(session, x), ramp(112));
}

fn each_sample_has_a_time(session: &mut SessionUnderTest) {
    let (x, program, language) = (allocate_ramp(session, 0), program(session), session.language);
    let (launch, element) = (addition(language, x, 1), Element::Real(Scalar::U32));
    let dispatch = program.dispatch(&launch, &|_| ("x", &element), 0).unwrap().unwrap();
    session.backend.start_clock().unwrap();
    for _ in 0..3 {
        session.backend.flush_cache().unwrap();
        let sample = session.backend.sample(&[dispatch.clone(), dispatch.clone()]).unwrap();
        assert!(sample.nanoseconds.is_some_and(|time| time > 0.0), "{}", sample.clock);
    }
    assert_eq!(words(session, x), ramp(6));
}

fn only_a_launch_that_suits_its_kernel_is_made(session: &mut SessionUnderTest) {
    let (x, program, language) = (allocate_ramp(session, 0), program(session), session.language);
    let floats = session.backend.allocate_uninit(&BufferLayout::unguarded(Element::Real(Scalar::F32), &[WORDS]));
    let wrong_type = session.launch(&program, &addition(language, floats.unwrap(), 1)).unwrap_err();
    assert_eq!(wrong_type.cause(), Some(Cause::Launch), "{wrong_type}");

    let too_wide = Launch::new("reverse", Grid::linear(1 << 20, 1 << 20), vec![Argument::Array(x); 2]);
    let too_wide = session.launch(&program, &too_wide).unwrap_err();
    assert!(matches!(*too_wide.problem, Problem::LimitExceeded(_)), "{too_wide}");

    session.launch(&program, &Launch { grid: Grid::linear(0, 16), ..addition(language, x, 1) }).unwrap();
    session.backend.finish().unwrap();
    assert_eq!(words(session, x), ramp(0));
}

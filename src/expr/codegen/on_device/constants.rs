//! The numbers that a program gets as arguments, so that cases which differ only in their sizes share one build.

use crate::expr::codegen::integers::Integer;
use crate::expr::graph::integer::Wide;
use std::cell::RefCell;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum ConstantArgument {
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
}

#[derive(Default)]
pub struct Constants {
    /// Each constant comes with whether an equal one may use its name.
    all: RefCell<Vec<(ConstantArgument, bool)>>,
}

impl Constants {
    fn name(&self, constant: ConstantArgument, is_shared: bool) -> String {
        let mut all = self.all.borrow_mut();
        let at = all.iter().position(|&known| is_shared && known == (constant, true)).unwrap_or_else(|| {
            all.push((constant, is_shared));
            all.len() - 1
        });
        format!("c{at}")
    }

    pub fn integer(&self, value: impl Into<Wide>) -> Integer {
        let value = value.into();
        Integer::new(self.name(ConstantArgument::Int(value.as_i64()), true), &[value])
    }

    pub fn size(&self, size: usize) -> Integer {
        self.integer(size as u64)
    }

    /// Names a size with a constant of its own, since it equals others only by chance.
    pub fn own_size(&self, size: usize) -> String {
        self.name(ConstantArgument::Int(size as i64), false)
    }

    pub fn float(&self, value: f64) -> String {
        self.name(ConstantArgument::Float(value.to_bits()), true)
    }

    pub fn all(&self) -> Vec<ConstantArgument> {
        self.all.borrow().iter().map(|&(constant, _)| constant).collect()
    }
}

//! An open backend, with the programs that it has loaded.

use super::arrays::Array;
use super::{Result, guards, hold_against};
use crate::backend::{Backend, Call, Compiler, Extent, Opened, Product};
use crate::cache::{Cache, Key};
use crate::job::{Build, Setup};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

struct Program {
    number: usize,
    product: Product,
    digest: String,
}

pub struct Runner {
    pub backend: Box<dyn Backend>,
    compiler: Arc<dyn Compiler>,
    /// A build that failed is not tried again for each of its cases.
    programs: FxHashMap<Build, Result<Arc<Program>>>,
    /// The programs that have been loaded for this test.
    fresh: FxHashSet<usize>,
    has_guards: bool,
    /// Digests of the binaries that this test has called.
    pub called: indexmap::IndexSet<String>,
}

impl Runner {
    pub fn new(Opened { compiler, backend }: Opened, has_guards: bool) -> Self {
        let (programs, fresh, called) = Default::default();
        Self { backend, compiler, programs, fresh, has_guards, called }
    }

    pub fn start_test(&mut self) {
        self.fresh.clear();
        self.called.clear();
    }

    /// One that may have variables is loaded again for each test, so that no verdict depends on the tests before it.
    fn program(&mut self, build: &Build, cache: &Cache) -> Result<Arc<Program>> {
        if let Some(known) = self.programs.get(build) {
            let program = known.clone()?;
            if (build.may_keep_state() || program.product.has_variables) && self.fresh.insert(program.number) {
                self.backend.load(program.number, &program.product)?;
            }
            return Ok(program);
        }
        let number = self.programs.len();
        let program = self.compiler.product(build, cache).and_then(|product| {
            self.backend.load(number, &product)?;
            self.fresh.insert(number);
            Ok(Arc::new(Program { number, digest: Key::of(&product.binary).name(), product }))
        });
        self.programs.insert(build.clone(), program.clone());
        program
    }

    /// The launches that have work items, each held against its kernel's signature.
    pub fn calls<'a>(&mut self, setup: &'a Setup, cache: &Cache, seed: u64) -> Result<Vec<Call<'a>>> {
        let programs: Vec<_> = setup.builds.iter().map(|build| self.program(build, cache)).collect::<Result<_>>()?;
        self.called.extend(programs.iter().map(|program| program.digest.clone()));
        let mut calls = Vec::new();
        for (at, launch) in (0..).zip(&setup.launches) {
            let program = &programs[launch.build];
            let kernel = hold_against(&program.product.kernels, launch, setup)?;
            let call = Call { program: program.number, kernel, launch, seed: crate::expr::mix(seed, at) };
            calls.extend((!launch.grid.is_empty()).then_some(call));
        }
        Ok(calls)
    }

    pub fn extent(&self, array: &Array) -> Extent {
        let len = array.layout.bytes();
        if self.has_guards && array.usage.symbol.is_none() { guards::around(len) } else { Extent::bare(len) }
    }

    /// Makes a buffer for each array, in order.
    pub fn upload(&mut self, setup: &Setup, arrays: &[Array], cache: &Cache) -> Result<()> {
        let with_symbols = setup.builds.iter().find(|build| !build.symbols.is_empty());
        let program = with_symbols.map(|build| self.program(build, cache)).transpose()?;
        let mut symbols = program.iter().flat_map(|program| &program.product.symbols);
        for array in arrays {
            let extent = self.extent(array);
            match array.usage.symbol.as_ref().zip(program.as_ref()) {
                Some((written, program)) => {
                    let name = symbols.next().unwrap_or(written);
                    self.backend
                        .bind_symbol(program.number, name, extent.len, &mut |bytes| array.fill(bytes, extent))?;
                }
                None => self.backend.allocate(extent, &mut |bytes| array.fill(bytes, extent))?,
            }
        }
        Ok(())
    }
}

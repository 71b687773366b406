//! One case, ready to launch.

use super::Result;
use super::arrays::{Array, Residence};
use super::on_device::DevicePlan;
use super::pytorch::References;
use super::session::Session;
use crate::expr::Scope;
use crate::job::{Recipe, Setup};
use crate::judge::Rounding;

pub struct PreparedCase<'a> {
    pub recipe: &'a Recipe,
    pub scope: Scope<'a>,
    pub setup: Setup<'a>,
    /// Each array's position here is the number of its buffer.
    pub arrays: Vec<Array<'a>>,
    pub rounding: Rounding,
    /// There is one where the device makes and checks the arrays.
    pub device_plan: Option<DevicePlan>,
    pub references: References<'a>,
}

impl PreparedCase<'_> {
    /// Tells whether some results are judged without coming to the host's own arrays.
    pub fn is_judged_elsewhere(&self) -> bool {
        let has_residents = self.arrays.iter().any(|array| array.residence != Residence::Worker);
        self.device_plan.is_some() || has_residents || self.recipe.operator.is_some()
    }

    /// Makes on the host the contents of all arrays but those that the device makes.
    pub fn make_contents(&mut self) -> Result<()> {
        for (buffer, array) in self.arrays.iter_mut().enumerate() {
            if !self.device_plan.as_ref().is_some_and(|plan| plan.fills(buffer)) {
                array.make_contents(&mut self.scope)?;
            } else if let Some(slot) = array.slot {
                self.scope.leave_to_device(slot);
            }
        }
        Ok(())
    }

    /// Gives the buffers that `upload` made their first contents again.
    pub fn refill(&self, session: &mut Session) -> Result<()> {
        if let Some(plan) = &self.device_plan {
            plan.refill(session, &self.arrays)?;
        } else {
            for (buffer, array) in self.arrays.iter().enumerate() {
                match array.residence {
                    Residence::Filled => array.write_bands(&mut *session.backend, buffer)?,
                    _ => session.backend.refill(buffer, &mut |bytes| array.fill(bytes))?,
                }
            }
        }
        self.references.fill(session, &self.arrays)
    }

    /// Makes a buffer for each array. The session must have none yet.
    pub fn upload(&self, session: &mut Session) -> Result<()> {
        session.reload_launchers(&self.setup)?;
        match &self.device_plan {
            Some(plan) => plan.upload(session, &self.arrays)?,
            None => self.upload_from_host(session)?,
        }
        self.references.fill(session, &self.arrays)
    }

    fn upload_from_host(&self, session: &mut Session) -> Result<()> {
        let with_symbols = self.setup.builds.iter().find(|build| !build.symbols.is_empty());
        let program = with_symbols.map(|build| session.program(build)).transpose()?;
        let mut symbols = program.iter().flat_map(|program| &program.artifact.symbols);
        for array in &self.arrays {
            let fill = &mut |bytes: &mut [u8]| array.fill(bytes);
            match array.usage.symbol.as_ref().zip(program.as_ref()) {
                Some((written, program)) => {
                    let name = symbols.next().unwrap_or(written);
                    session.backend.bind_symbol(program.number, name, &array.buffer, fill)?
                }
                None if array.residence == Residence::Filled => {
                    let buffer = session.backend.allocate_uninit(&array.buffer)?;
                    array.write_bands(&mut *session.backend, buffer).map(|()| buffer)?
                }
                None => session.backend.allocate(&array.buffer, fill)?,
            };
        }
        Ok(())
    }
}

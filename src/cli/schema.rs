//! `devmatrix schema`.

use super::{Exit, Outcome};
use crate::spec::{ComputationFile, DeviceFile};
use schemars::generate::SchemaSettings;

#[derive(clap::Args)]
pub struct SchemaCommand {
    /// The kind of file
    #[arg(value_enum, default_value = "computation")]
    kind: FileKind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FileKind {
    /// A file under specs/
    Computation,
    /// A file under device_specs/
    Device,
}

impl SchemaCommand {
    pub(super) fn execute(self) -> Outcome {
        // Editors' TOML support knows the older drafts best.
        let generator = SchemaSettings::draft07().into_generator();
        let mut schema = match self.kind {
            FileKind::Computation => generator.into_root_schema_for::<ComputationFile>(),
            FileKind::Device => generator.into_root_schema_for::<DeviceFile>(),
        };
        // A spec that extends another gives only those keys of an array that it overrides.
        if let Some(array) = schema.pointer_mut("/definitions/ArrayTable").and_then(|array| array.as_object_mut()) {
            array.shift_remove("required");
        }
        outln!("{:#}", schema.as_value())?;
        Ok(Exit::Success)
    }
}

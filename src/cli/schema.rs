//! `paraph schema` generates a JSON Schema from the types that manifests and policies are read into.

use anyhow::Result;
use schemars::generate::SchemaSettings;

use super::console;
use crate::plan::{Manifest, Policy};

/// Print the JSON Schema of a manifest or a policy, for editors
#[derive(clap::Args)]
pub struct SchemaArgs {
    file: SchemaKind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaKind {
    Manifest,
    Policy,
}

pub fn execute(args: SchemaArgs) -> Result<u8> {
    // Draft 7 is the newest that every YAML editor knows.
    let generator = SchemaSettings::draft07().into_generator();
    console::json(&match args.file {
        SchemaKind::Manifest => generator.into_root_schema_for::<Manifest>(),
        SchemaKind::Policy => generator.into_root_schema_for::<Policy>(),
    })?;
    Ok(0)
}

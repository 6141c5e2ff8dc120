//! `paraph schema`

use anyhow::Result;
use schemars::generate::SchemaSettings;

use super::console;
use crate::plan::{Manifest, Policy};

/// Print the JSON Schema of a manifest or a policy, for editors
#[derive(clap::Args)]
pub struct SchemaArgs {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Manifest,
    Policy,
}

pub fn execute(args: SchemaArgs) -> Result<u8> {
    // Draft 7 is the newest that every YAML editor knows.
    let generator = SchemaSettings::draft07().into_generator();
    console::json(&match args.file {
        File::Manifest => generator.into_root_schema_for::<Manifest>(),
        File::Policy => generator.into_root_schema_for::<Policy>(),
    })?;
    Ok(0)
}

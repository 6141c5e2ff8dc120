//! Stands where the Landlock backend does on systems other than Linux, and refuses.

use anyhow::{Result, bail};

use super::LandlockRules;

pub fn abi() -> Result<i32> {
    bail!("it exists only on Linux")
}

pub fn enforced(_: &LandlockRules) -> Vec<&'static str> {
    Vec::new()
}

#[derive(Default)]
pub struct Jailer {}

pub enum Jail {}

impl Jailer {
    pub fn prepare(&mut self, _: &LandlockRules) -> Result<Jail> {
        bail!("Landlock exists only on Linux")
    }
}

impl Jail {
    pub fn enter(&self) -> std::io::Result<()> {
        match *self {}
    }
}

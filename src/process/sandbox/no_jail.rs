//! Takes the place of `jail.rs` on systems other than Linux, and refuses to build a jail.

use anyhow::{Result, bail};

use super::landlock_rules::LandlockRules;

pub fn usable_abi() -> Result<i32> {
    bail!("it exists only on Linux")
}

#[derive(Default)]
pub struct JailCache {}

pub enum Jail {}

impl JailCache {
    pub fn get_or_build(&mut self, _: &LandlockRules) -> Result<Jail> {
        bail!("Landlock exists only on Linux")
    }
}

impl Jail {
    pub fn enter(&self) -> std::io::Result<()> {
        match *self {}
    }
}

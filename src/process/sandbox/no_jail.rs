//! Takes the place of `jail.rs` and `namespaces.rs` on systems other than Linux, and refuses all that they do.

use std::path::Path;

use anyhow::{Result, bail};

use super::landlock_rules::LandlockRules;

pub fn usable_abi() -> Result<i32> {
    bail!("it exists only on Linux")
}

#[derive(Default)]
pub struct JailCache {}

pub enum Jail {}

impl JailCache {
    pub fn get_or_build(&mut self, _: &LandlockRules, _: Option<u32>) -> Result<Jail> {
        bail!("Landlock exists only on Linux")
    }
}

impl Jail {
    pub fn enter(&self, _: &Path, _: impl FnOnce() -> std::io::Result<()>) -> std::io::Result<()> {
        match *self {}
    }
}

pub enum Namespaces {}

impl Namespaces {
    pub fn of(_: u32) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn enter(&self, _: &Path) -> std::io::Result<()> {
        match *self {}
    }
}

pub fn mount_under_home(_: &Path, _: &Path, _: &Path) -> Result<()> {
    bail!("overlayfs exists only on Linux")
}

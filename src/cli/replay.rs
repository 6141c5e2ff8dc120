//! `paraph replay`

#[derive(clap::Args)]
pub struct Args {}

pub fn execute(_: Args) -> anyhow::Result<u8> {
    anyhow::bail!("this command is not built yet")
}

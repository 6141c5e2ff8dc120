//! Draws from the system's source of randomness.

use anyhow::{Result, anyhow};

pub fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|error| anyhow!("the system gives no random numbers: {error}"))
}

/// Draws this many bytes, and writes them in hex.
pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    fill_randomly(&mut random)?;
    Ok(hex::encode(random))
}

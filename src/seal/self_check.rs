//! Holds a new receipt to the verifier before it is written, so that paraph hands out none that it would reject.

use anyhow::{Result, bail, ensure};
use paraph_verify::layout::MAX_RECEIPT_BYTES;
use paraph_verify::{Demands, verify_receipt};

use crate::evidence::intact_run;

pub fn check(receipt: &[u8]) -> Result<()> {
    let most = MAX_RECEIPT_BYTES >> 20;
    ensure!(
        receipt.len() as u64 <= MAX_RECEIPT_BYTES,
        "its receipt would exceed {most} MiB, which no verifier accepts"
    );
    if let Err(fault) = intact_run(verify_receipt(receipt, &Demands::default())) {
        bail!("its receipt would not verify: {fault}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_that_is_too_large_or_unsound_is_held_back() {
        let refusal = |receipt: &[u8]| check(receipt).unwrap_err().to_string();
        assert!(refusal(&vec![0; MAX_RECEIPT_BYTES as usize + 1]).contains("would exceed 256 MiB"));
        assert!(refusal(b"{}").starts_with("its receipt would not verify: "));
    }
}

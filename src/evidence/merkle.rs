//! The Merkle tree hash of RFC 6962, section 2.1.

use sha2::{Digest, Sha256};

pub fn root(leaves: &[impl AsRef<[u8]>]) -> [u8; 32] {
    // The prefixes stop a leaf from posing as an inner node.
    let hash = match leaves {
        [] => Sha256::new(),
        [leaf] => Sha256::new().chain_update([0x00]).chain_update(leaf),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Sha256::new().chain_update([0x01]).chain_update(root(left)).chain_update(root(right))
        }
    };
    hash.finalize().into()
}

//! The Merkle tree hash of RFC 6962, section 2.1.

use sha2::{Digest, Sha256};

// The two prefixes stop a leaf from posing as an inner node.
const LEAF_PREFIX: [u8; 1] = [0x00];
const NODE_PREFIX: [u8; 1] = [0x01];

pub(crate) fn root(leaves: &[impl AsRef<[u8]>]) -> [u8; 32] {
    let hash = match leaves {
        [] => Sha256::new(),
        [leaf] => Sha256::new().chain_update(LEAF_PREFIX).chain_update(leaf),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Sha256::new().chain_update(NODE_PREFIX).chain_update(root(left)).chain_update(root(right))
        }
    };
    hash.finalize().into()
}

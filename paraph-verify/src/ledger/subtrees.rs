//! The right edge of a Merkle tree, which is all that it takes to add a leaf and find the new root.

use crate::Digest;
use crate::merkle::node_hash;

/// The roots of the full subtrees into which RFC 6962 splits `size` leaves, largest first. Each set bit of `size` has one.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Subtrees {
    size: u64,
    roots: Vec<[u8; 32]>,
}

impl Subtrees {
    /// Returns `None` unless there are as many roots as `size` calls for.
    pub fn read(size: u64, digests: &[Digest]) -> Option<Self> {
        let decode = |digest: &Digest| hex::FromHex::from_hex(digest.as_str()).ok();
        let roots: Vec<[u8; 32]> = digests.iter().map(decode).collect::<Option<_>>()?;
        (size < u64::MAX && roots.len() == size.count_ones() as usize).then_some(Self { size, roots })
    }

    pub fn digests(&self) -> Vec<Digest> {
        self.roots.iter().copied().map(Digest::from).collect()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds a leaf's hash. Like a carry in binary addition, it joins every subtree that is of its own size.
    pub fn push(&mut self, leaf: [u8; 32]) {
        let kept = self.roots.len() - self.size.trailing_ones() as usize;
        let joined = self.roots.drain(kept..).rfold(leaf, |right, left| node_hash(left, right));
        self.roots.push(joined);
        self.size += 1;
    }

    /// Gives the root of the whole tree, unless that has no leaf.
    pub fn root(&self) -> Option<[u8; 32]> {
        self.roots.iter().copied().rev().reduce(|right, left| node_hash(left, right))
    }
}

//! The set of changes that a node builds on or hands on.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::event::TreeId;

#[derive(Debug, Clone, Default)]
pub struct Lineage {
    /// The nodes whose accepted changes it holds. The set is shared, since a long chain of nodes hands on the same one.
    pub changes: Rc<BTreeSet<usize>>,
    /// The tree that those changes make, or `None` until they have been combined.
    pub tree: Option<TreeId>,
}

impl Lineage {
    /// Makes the union of some lineages. Its tree is known without combining if one of them holds every change.
    pub fn join<'a>(parts: impl Iterator<Item = &'a Self>, start: &TreeId) -> Self {
        let mut whole = Self { changes: Rc::default(), tree: Some(start.clone()) };
        for part in parts {
            if part.changes == whole.changes {
                whole.tree = whole.tree.or_else(|| part.tree.clone());
            } else if whole.changes.is_subset(&part.changes) {
                whole = part.clone();
            } else if !part.changes.is_subset(&whole.changes) {
                Rc::make_mut(&mut whole.changes).extend(part.changes.iter());
                whole.tree = None;
            }
        }
        whole
    }

    /// Adds one node's change, which makes `tree`.
    pub fn with(&self, change: usize, tree: TreeId) -> Self {
        Self { changes: Rc::new(self.changes.iter().copied().chain([change]).collect()), tree: Some(tree) }
    }
}

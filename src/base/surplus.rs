//! Compares two collections in which a key may occur several times.

use std::collections::HashMap;
use std::hash::Hash;

/// Lists the items that are left when each of the `earlier` keys has cancelled the first item that has it.
pub fn surplus<K: Eq + Hash, T>(items: impl Iterator<Item = (K, T)>, earlier: impl Iterator<Item = K>) -> Vec<T> {
    let mut unused: HashMap<K, usize> = HashMap::new();
    for key in earlier {
        *unused.entry(key).or_default() += 1;
    }
    let mut left_over = Vec::new();
    for (key, item) in items {
        match unused.get_mut(&key) {
            Some(left) if *left > 0 => *left -= 1,
            _ => left_over.push(item),
        }
    }
    left_over
}

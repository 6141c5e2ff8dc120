//! A map whose values are each worked out once, however many threads ask for them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

pub struct OnceMap<K, V> {
    /// Each value has its own lock, so that working one out does not hold up the others.
    slots: Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>,
}

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<K: Eq + Hash + Clone, V: Clone> OnceMap<K, V> {
    /// Returns the value for `key`, calling `make` if there is none yet. An error is not remembered.
    pub fn get_or_make<E>(&self, key: &K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let slot = Arc::clone(self.slots.lock().entry(key.clone()).or_default());
        let mut slot = slot.lock();
        match &*slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(make()?).clone()),
        }
    }

    /// Returns the value for `key` if there is one, after waiting for a thread that is working it out.
    pub fn get(&self, key: &K) -> Option<V> {
        let slot = Arc::clone(self.slots.lock().get(key)?);
        slot.lock().clone()
    }

    /// Forgets every value whose key is not wanted.
    pub fn retain(&self, is_wanted: impl Fn(&K) -> bool) {
        self.slots.lock().retain(|key, _| is_wanted(key));
    }
}

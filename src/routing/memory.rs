//! What routing has learnt. It is kept by name, beside the snapshots, so that it outlives a reload.

use std::any::{Any, TypeId};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

type Key = (TypeId, Vec<String>);

/// A value lives as long as a snapshot holds it. So compile the new snapshot before dropping the old one; whatever
/// the new one does not name is forgotten.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<Key, Weak<dyn Any + Send + Sync>>>);

impl Memory {
    /// The value of this type that goes by these names. If there is none, `fresh` makes it.
    pub fn recall_or<T: Any + Send + Sync>(&self, names: &[&str], fresh: impl FnOnce() -> T) -> Arc<T> {
        let key = (TypeId::of::<T>(), names.iter().map(|name| name.to_string()).collect());
        let mut kept = self.0.lock();
        if let Some(known) = kept.get(&key).and_then(|value| value.upgrade()?.downcast().ok()) {
            return known;
        }
        if kept.len() == kept.capacity() {
            kept.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(fresh());
        kept.insert(key, Arc::<T>::downgrade(&value));
        value
    }

    pub fn recall<T: Any + Send + Sync + Default>(&self, names: &[&str]) -> Arc<T> {
        self.recall_or(names, T::default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lasts_while_it_is_held_and_leaves_nothing_behind() {
        let memory = Memory::default();
        let held = memory.recall_or(&["a", "b"], || 1);
        assert_eq!(*memory.recall_or(&["a", "b"], || 2), 1);
        assert_eq!(*memory.recall_or(&["ab"], || 3), 3);
        drop(held);
        assert_eq!(*memory.recall_or(&["a", "b"], || 4), 4);
        (0..1000).for_each(|number| drop(memory.recall::<u8>(&[&number.to_string()])));
        assert!(memory.0.lock().len() < 10);
    }
}

//! Shares what is costly to make for as long as someone holds it.

use core::hash::Hash;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::fork::{Lock, generation};

/// Values by key. Of threads that ask for one at the same time, the first makes it and the others wait.
pub struct Pool<K, V: ?Sized>(Lock<HashMap<K, (usize, Cell<V>)>>);

/// Locked while its value is being made. The table has it with the generation of the threads that may do so.
type Cell<V> = Arc<Mutex<Option<Weak<V>>>>;

impl<K: Clone + Eq + Hash, V: ?Sized> Pool<K, V> {
    /// An empty pool.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(Lock::new())
    }

    /// The value under `key`, or else what `make` gives, which must not use this pool.
    ///
    /// # Errors
    ///
    /// Those of `make`. The next to ask then tries for itself.
    pub fn get_or_make<E>(&self, key: K, make: impl FnOnce() -> Result<Arc<V>, E>) -> Result<Arc<V>, E> {
        let cell = self.cell(key);
        let mut known = cell.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known.as_ref().and_then(Weak::upgrade) {
            return Ok(value);
        }
        make().inspect(|value| *known = Some(Arc::downgrade(value)))
    }

    fn cell(&self, key: K) -> Cell<V> {
        let (mut table, now) = (self.0.lock(), generation());
        let finished =
            |cell: &Cell<V>| cell.try_lock().ok()?.clone().filter(|value| value.strong_count() > 0);
        if table.len() == table.capacity() {
            table.retain(|_, (_, cell)| Arc::strong_count(cell) > 1 || finished(cell).is_some());
            // Or a table that stays nearly full would be swept at each call.
            let len = table.len();
            table.reserve(len);
        }
        let (made_in, cell) = table.entry(key).or_insert_with(|| (now, Cell::default()));
        if *made_in != now {
            (*made_in, *cell) = (now, Arc::new(Mutex::new(finished(cell))));
        }
        Arc::clone(cell)
    }
}

//! The one budget that all buffered request bodies share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bodies up to this size have an eighth more than the budget to draw on, so that a few uploads cannot lock everyone out.
const ORDINARY_BODY: usize = 256 << 10;

pub struct MemoryBudget {
    used: AtomicUsize,
    limit: usize,
}

/// A share of the budget, returned on drop.
pub struct MemoryHold {
    budget: Arc<MemoryBudget>,
    bytes: usize,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), limit })
    }

    pub fn hold(self: &Arc<Self>) -> MemoryHold {
        MemoryHold { budget: self.clone(), bytes: 0 }
    }
}

impl MemoryHold {
    /// Returns false if the budget has no room.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let MemoryBudget { used, limit } = &*self.budget;
        let limit = &(limit + if self.bytes + bytes <= ORDINARY_BODY { limit / 8 } else { 0 });
        let granted =
            used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| sum <= limit)).is_ok();
        self.bytes += if granted { bytes } else { 0 };
        granted
    }
}

impl Drop for MemoryHold {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uploads_that_fill_the_budget_leave_room_for_ordinary_bodies() {
        let budget = MemoryBudget::new(64 << 20);
        let mut upload = budget.hold();
        assert!(upload.grow(64 << 20) && !upload.grow(1));
        assert!(budget.hold().grow(1000));
        drop(upload);
        assert!(budget.hold().grow(64 << 20));
    }
}

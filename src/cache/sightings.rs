//! Counts how often each request has been seen, in a fixed amount of memory.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::key::Key;

const SLOTS: usize = 1 << 19;
/// A slot's low byte is the count; the rest says whose it is.
const COUNT: u32 = 0xff;

/// A key that takes another's slot makes that one start again, which only delays its admission.
#[derive(Default)]
pub struct Sightings(OnceLock<Box<[AtomicU32]>>);

impl Sightings {
    pub fn note(&self, key: &Key) {
        let (slot, owner) = self.slot(key);
        slot.update(Relaxed, Relaxed, |held| owner | (count(held, owner) + 1).min(COUNT));
    }

    pub fn count(&self, key: &Key) -> u8 {
        let (slot, owner) = self.slot(key);
        count(slot.load(Relaxed), owner) as u8
    }

    fn slot(&self, key: &Key) -> (&AtomicU32, u32) {
        let slots = self.0.get_or_init(|| (0..SLOTS).map(|_| AtomicU32::new(0)).collect());
        let [a, b, c, d, e, f, ..] = key.0;
        (&slots[u32::from_be_bytes([0, a, b, c]) as usize % SLOTS], u32::from_be_bytes([d, e, f, 0]))
    }
}

fn count(held: u32, owner: u32) -> u32 {
    if held & !COUNT == owner { held & COUNT } else { 0 }
}

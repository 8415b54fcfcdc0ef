//! `cost`: the cheapest target that the request fits.

use std::time::Instant;

use super::{Ask, Contender, Reason, Strategy, sort};

/// The length at which an answer is priced when nothing better is known. Caps are mostly far above what is used.
pub const USUAL_OUTPUT: u64 = 500;

const PRICED: u8 = 0;
const UNPRICED: u8 = 1;
const TOO_SMALL: u8 = 2;

pub struct Cheapest;

impl Strategy for Cheapest {
    fn rank(&self, contenders: &mut [Contender<'_>], ask: &Ask<'_>, _: Instant) -> Reason {
        for contender in contenders.iter_mut() {
            let target = contender.candidate.target;
            let output = ask.output_cap(target).map_or(USUAL_OUTPUT, |cap| cap.min(USUAL_OUTPUT));
            contender.key = match (ask.cost)(target, output) {
                // The size is an estimate, so the largest window may still do.
                _ if !ask.fits(target) => (TOO_SMALL, -(target.context_window.unwrap_or(0) as f64)),
                Some(cost) => (PRICED, cost),
                None => (UNPRICED, 0.0),
            };
        }
        sort(contenders);
        if contenders[0].key.0 == PRICED { Reason::Cheapest } else { Reason::Unpriced }
    }
}

//! `least_busy`: the fewest calls in flight, for the weight.

use std::time::Instant;

use super::{Ask, Contender, Reason, Strategy, sort};

pub struct LeastBusy;

impl Strategy for LeastBusy {
    fn rank(&self, contenders: &mut [Contender<'_>], _: &Ask<'_>, _: Instant) -> Reason {
        contenders.iter_mut().for_each(|contender| contender.key = (0, contender.load()));
        sort(contenders);
        Reason::LeastBusy
    }
}

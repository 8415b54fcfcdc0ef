//! Turns degradation switches on under memory or queue pressure, and off again once it has been calm for a while.

use std::fs::read_to_string;
use std::time::{Duration, Instant};

use crate::config::Degrade;
use crate::pipeline::{Pipeline, Switch};

/// Of a control group's limit, when `degrade.memory` is not set.
const MEMORY_SHARE: f64 = 0.9;

/// When each kind of pressure was last seen.
#[derive(Default)]
pub struct Pressure {
    memory: Option<Instant>,
    queue: Option<Instant>,
}

impl Pressure {
    pub fn look(&mut self, pipeline: &Pipeline, now: Instant) {
        let (config, services) = (&pipeline.snapshot.config, &pipeline.services);
        let Some(Degrade { memory, queue, calm }) = config.degrade.0 else {
            return services.switches.set_automatic(Vec::new(), services);
        };
        let threshold = memory.map(|size| size.0).or_else(|| Some((group_limit()? as f64 * MEMORY_SHARE) as usize));
        let short_of_memory = threshold.is_some_and(|threshold| resident().is_some_and(|bytes| bytes >= threshold));
        let depth = services.queue.depth();
        let crowded = depth > 0 && depth * 100 >= config.queue.size * usize::from(queue.0);
        services.switches.set_automatic(self.switches(short_of_memory, crowded, calm.0, now), services);
    }

    fn switches(&mut self, short_of_memory: bool, crowded: bool, calm: Duration, now: Instant) -> Vec<Switch> {
        let lasts = |seen: &mut Option<Instant>, present: bool| {
            *seen = if present { Some(now) } else { seen.filter(|at| now - *at < calm) };
            seen.is_some()
        };
        match (lasts(&mut self.memory, short_of_memory), lasts(&mut self.queue, crowded)) {
            (true, _) => vec![Switch::Cache, Switch::Shed],
            (_, true) => vec![Switch::Shed],
            _ => Vec::new(),
        }
    }
}

fn resident() -> Option<usize> {
    let pages: usize = read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

/// systemd's `MemoryMax`, or a container's limit.
fn group_limit() -> Option<usize> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
    read_to_string(format!("/sys/fs/cgroup{group}/memory.max")).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_stay_on_until_it_has_been_calm() {
        let (mut pressure, start, calm) = (Pressure::default(), Instant::now(), Duration::from_secs(30));
        assert_eq!(pressure.switches(false, false, calm, start), []);
        assert_eq!(pressure.switches(true, false, calm, start), [Switch::Cache, Switch::Shed]);
        assert_eq!(pressure.switches(false, true, calm, start + calm / 2), [Switch::Cache, Switch::Shed]);
        assert_eq!(pressure.switches(false, false, calm, start + calm), [Switch::Shed]);
        assert_eq!(pressure.switches(false, false, calm, start + calm * 2), []);
    }
}

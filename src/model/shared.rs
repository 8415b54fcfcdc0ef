//! One copy of each model for the whole process, however many caches and knowledge bases use it.

use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{EmbedderPool, Hub, ModelSource, PoolOptions};

impl EmbedderPool {
    /// The pool that is running this model, or else a new one. It ends with its last user.
    pub fn shared(source: &ModelSource) -> io::Result<Arc<Self>> {
        static POOLS: Mutex<Vec<(ModelSource, Weak<EmbedderPool>)>> = Mutex::new(Vec::new());
        let mut pools = POOLS.lock();
        pools.retain(|(_, pool)| pool.strong_count() > 0);
        if let Some(pool) = pools.iter().filter(|(known, _)| known == source).find_map(|(_, pool)| pool.upgrade()) {
            return Ok(pool);
        }
        let pool = Arc::new(Self::start(Hub::from_env(), source.clone(), &PoolOptions::default())?);
        pools.push((source.clone(), Arc::downgrade(&pool)));
        Ok(pool)
    }
}

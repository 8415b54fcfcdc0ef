//! Where the cache joins the request's path. It sits above translation, so it sees the caller's dialect.

use std::sync::Arc;

use super::{Pipeline, route};
use crate::cache::Policy;
use crate::call::{Answer, Call};
use crate::wire::ApiError;

impl Pipeline {
    pub(super) async fn answer_cached(&self, policy: &Arc<Policy>, call: Call) -> Answer {
        let access = &self.snapshot.tenant(&call.caller).access;
        self.services.cache.answer(policy, call, |provider| access.allows_provider(provider)).await
    }

    /// The rest of the path, for a call that the cache could not answer.
    pub(super) async fn answer_missed(&self, call: Call, route: usize) -> Result<Answer, ApiError> {
        let route = self.snapshot.routes.routes().nth(route);
        let route = route.ok_or_else(|| route::model_not_found(&call.request.facts().model))?;
        self.ask_provider(call, route).await
    }
}

//! The request's path on a route that has plugins, which may send it round again.

use http::StatusCode;

use super::Pipeline;
use crate::call::{Answer, Call};
use crate::plugin::{Next, Run};
use crate::routing::Route;
use crate::wire::ApiError;

/// Changes of route, retries and plugins' own answers, together.
pub(super) const MAX_TURNS: usize = 8;

impl Pipeline {
    pub(super) async fn answer_with_plugins<'a>(&'a self, call: Call, mut route: &'a Route) -> Answer {
        let (snapshot, dialect) = (&self.snapshot, call.request.endpoint().dialect());
        let refuse = |error| Answer::error(&error, dialect);
        let mut run = Run::new(call, snapshot.config.max_answer.0);
        let mut next = run.enter(snapshot.plugins.of_route(route.index)).await;
        let mut turns = 0;
        loop {
            turns += usize::from(matches!(next, Next::Route | Next::Review(_)));
            let answer = match next {
                Next::Send(answer) => return run.finish(answer),
                _ if turns > MAX_TURNS => return run.finish(refuse(endless())),
                Next::Route => match self.enter_route(&mut run.call).await {
                    Ok(entered) => {
                        route = entered;
                        next = run.enter(snapshot.plugins.of_route(route.index)).await;
                        continue;
                    }
                    Err(error) => refuse(error),
                },
                Next::Ask => match run.onward() {
                    Ok(call) => self.answer_routed(call, route).await.unwrap_or_else(refuse),
                    Err(error) => refuse(error),
                },
                Next::Review(answer) => answer,
            };
            (run, next) = match run.review(answer).await {
                Ok(answer) => return answer,
                Err(again) => again,
            };
        }
    }

    /// Lets plugins add to the request, and then asks the providers.
    pub(super) async fn ask_after_miss(&self, mut call: Call, route: &Route) -> Result<Answer, ApiError> {
        let Some(hooks) = call.cache.after_miss.take() else { return self.ask_provider(call, route).await };
        let headers = match hooks.run(&mut call).await {
            Ok(headers) => headers,
            Err(answer) => return Ok(*answer),
        };
        if let Some(recorder) = &call.cache.recorder {
            recorder.revise(&call);
        }
        let mut answer = self.ask_provider(call, route).await?;
        if let Some(origin) = &mut answer.origin {
            let texts =
                headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
            origin.headers.extend(texts);
        }
        answer.headers.extend(headers);
        Ok(answer)
    }
}

pub(super) fn endless() -> ApiError {
    let message =
        format!("Plugins sent the request round more than {MAX_TURNS} times. The operator must break the loop.");
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "route_loop", message).no_retry()
}

//! Passes an answer's events from plugin to plugin.

use std::collections::VecDeque;
use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::StatusCode;

use super::member::Hook;
use super::output::{Ending, Recaps};
use super::{Event, Flow, Hooks, Next, Output, Run, Verdict};
use crate::call::{self, Answer, Body, Source};
use crate::telemetry::Outcome;
use crate::wire::fault::ProviderError;
use crate::wire::sse::Frame;
use crate::wire::{ApiError, Class, Dialect, Endpoint};

pub(super) struct Relay {
    /// `None` once nothing more will be read. Dropped before the run, which settles the usage.
    source: Option<Box<dyn Source>>,
    run: Box<Run>,
    endpoint: Endpoint,
    plain: bool,
    stages: Vec<Stage>,
    /// The events between two stages, and the space for those that come out of the next.
    passing: Vec<Event>,
    passed: Vec<Event>,
    ready: VecDeque<call::Event>,
    recaps: Recaps,
    ending: Ending,
    /// Whether a plugin has ended the stream.
    cut: bool,
    /// The bytes that recaps and the transcript may be keeping.
    kept: usize,
}

struct Stage {
    /// `None` for the transcript.
    member: Option<usize>,
    held: Output,
    held_bytes: usize,
}

/// Why an answer is given up.
enum Halt {
    Plugin(usize, Verdict),
    Broken(ApiError),
    /// The provider's stream ended in this error.
    Provider(call::Event),
}

impl Relay {
    /// Reads until content has passed every plugin, since until then any of them may still ask for another answer.
    pub async fn review(run: Box<Run>, mut answer: Answer) -> Result<Answer, (Box<Run>, Next)> {
        let mut relay = Box::new(Self::new(run));
        let started = match std::mem::replace(&mut answer.body, Body::Whole(Bytes::new())) {
            Body::Whole(body) => relay.take_plain(body).await,
            Body::Stream(source) => relay.start(source).await,
        };
        if let Err(halt) = started {
            return Err(relay.give_up(halt).await);
        }
        if relay.plain {
            answer.body = Body::Whole(relay.ready.pop_back().map(|event| event.bytes).unwrap_or_default());
            return Ok(relay.run.finish(answer));
        }
        answer.headers.extend(std::mem::take(&mut relay.run.members.effects.headers));
        relay.run.commit();
        let events = futures_util::stream::unfold(relay, async |mut relay| Some((relay.next().await?, relay)));
        Ok(Answer { body: Body::Stream(Box::new(Relayed(Box::pin(events.fuse())))), ..answer })
    }

    fn new(mut run: Box<Run>) -> Self {
        let readers = |last: bool| {
            let members = run.members.list.iter().enumerate().filter(|(position, _)| Some(*position) != run.author);
            let reads = move |hooks: Hooks| hooks.has(Hooks::EVENT | Hooks::ANSWER) && hooks.has(Hooks::LAST) == last;
            members.filter(move |(_, member)| reads(member.hooks)).map(|(position, _)| Some(position))
        };
        let order = readers(false).chain(run.members.any(Hooks::TRANSCRIPT).then_some(None)).chain(readers(true));
        let stages = order.map(|member| Stage { member, held: Output::default(), held_bytes: 0 }).collect();
        run.members.effects.transcript.events.clear();
        run.members.effects.authored = run.author.is_some();
        run.members.effects.answers += 1;
        let (endpoint, (passing, passed, ready, recaps, ending)) = (run.call.request.endpoint(), Default::default());
        Self {
            source: None,
            run,
            endpoint,
            plain: false,
            stages,
            passing,
            passed,
            ready,
            recaps,
            ending,
            cut: false,
            kept: 0,
        }
    }

    async fn take_plain(&mut self, body: Bytes) -> Result<(), Halt> {
        self.plain = true;
        self.take(Event::from_body(self.endpoint, body).map_err(|_| unreadable())?).await
    }

    async fn start(&mut self, source: Box<dyn Source>) -> Result<(), Halt> {
        self.source = Some(source);
        let mut seen = 0;
        while self.source.is_some()
            && !self.ready.range(seen..).any(|event| matches!(event.class, Class::Content | Class::End))
        {
            seen = self.ready.len();
            self.pull().await?;
        }
        Ok(())
    }

    async fn give_up(self: Box<Self>, halt: Halt) -> (Box<Run>, Next) {
        let Self { source, mut run, endpoint, .. } = *self;
        drop(source);
        let error = match halt {
            Halt::Plugin(position, verdict) => {
                let next = run.follow(position, verdict);
                return (run, next);
            }
            Halt::Broken(error) => error,
            Halt::Provider(event) => {
                let error = ProviderError::inside_success(&Frame::parse(&event.bytes).data.unwrap_or_default());
                ApiError::from_provider(error.implied_status(), &error)
            }
        };
        let next = run.failed(Answer { outcome: Outcome::Failed, ..Answer::error(&error, endpoint.dialect()) }).await;
        (run, next)
    }

    async fn next(&mut self) -> Option<call::Event> {
        while self.ready.is_empty() && self.source.is_some() {
            if let Err(halt) = self.pull().await {
                let halt = Box::pin(self.edit_error(halt)).await;
                self.break_off(halt);
            }
        }
        self.ready.pop_front()
    }

    async fn edit_error(&mut self, halt: Halt) -> Halt {
        let Halt::Provider(mut event) = halt else { return halt };
        match self.run.edit_error_frame(&mut event.bytes).await {
            Ok(()) => Halt::Provider(event),
            Err((position, verdict)) => Halt::Plugin(position, verdict),
        }
    }

    /// Content has been sent, so all that is left is to say that the answer is not whole. What is held is lost.
    fn break_off(&mut self, halt: Halt) {
        (self.source, self.run.outcome) = (None, Outcome::Failed);
        let Run { members, call, .. } = &mut *self.run;
        let error = match halt {
            Halt::Provider(event) => return self.ready.push_back(event),
            Halt::Broken(error) | Halt::Plugin(_, Verdict::Refuse(error)) => error,
            Halt::Plugin(position, _) => {
                members.fail(position, call, &"it asked for another answer after content had been sent".into())
            }
        };
        call.journal.entry().reason = Some(error.code().into());
        self.ready.push_back(call::Event::error(&error, self.endpoint.dialect()));
    }

    async fn pull(&mut self) -> Result<(), Halt> {
        let Some(source) = &mut self.source else { return Ok(()) };
        let Some(event) = source.next().await else {
            self.source = None;
            return Ok(());
        };
        match event.class {
            Class::Error => return Err(Halt::Provider(event)),
            // `response.failed` comes as filler, and repeats text that the plugins have not passed.
            Class::Filler if memchr::memmem::find(&event.bytes, b"\"response\"").is_some() => {}
            Class::Filler if self.run.members.effects.sent => self.ready.push_back(event),
            Class::Filler => {}
            class => self.take(Event::from_frame(self.endpoint, class, event.bytes).map_err(|_| unreadable())?).await?,
        }
        Ok(())
    }

    async fn take(&mut self, mut event: Event) -> Result<(), Halt> {
        let repeats = self.endpoint.dialect() == Dialect::Responses && !self.plain;
        if repeats {
            self.recaps.receive(&mut event);
            self.kept += event.texts().map(|text| text.get().len()).sum::<usize>();
        }
        self.passing.push(event);
        for stage in 0..self.stages.len() {
            let mut passing = std::mem::take(&mut self.passing);
            for event in passing.drain(..) {
                if self.pass(stage, event).await? {
                    break;
                }
            }
            self.passing = std::mem::replace(&mut self.passed, passing);
        }
        if self.kept > self.run.max_answer && !self.plain {
            return Err(too_large());
        }
        for mut event in self.passing.drain(..) {
            self.run.members.effects.uncacheable |= event.is_edited();
            if event.is_last() {
                self.run.outcome = Outcome::Ok;
                self.run.approve();
            }
            if self.cut && event.is_last() {
                let frames = self.ending.frames(self.endpoint, &self.recaps);
                self.ready.extend(frames.into_iter().map(|(class, bytes)| call::Event { bytes, class }));
                continue;
            }
            if repeats {
                self.recaps.send(&mut event);
            }
            let bytes = event.render();
            self.ending.follow(&event, &bytes);
            self.ready.push_back(call::Event { bytes, class: event.class });
        }
        Ok(())
    }

    /// Shows one event to one stage. Returns true if the stage has ended the stream.
    async fn pass(&mut self, stage: usize, mut event: Event) -> Result<bool, Halt> {
        let (Stage { member, held, held_bytes }, run) = (&mut self.stages[stage], &mut *self.run);
        let Some(position) = *member else {
            self.kept += event.size();
            run.members.effects.transcript.events.push(event.clone());
            self.passed.push(event);
            return Ok(false);
        };
        let (hooks, last) = (run.members.list[position].hooks, event.is_last());
        let whole = hooks.has(Hooks::ANSWER) && (self.plain || !hooks.has(Hooks::EVENT));
        let flow = if whole && last {
            held.events.push(event);
            let flow = run.members.run(position, &mut run.call, Hook::Answer(held)).await;
            event = held.events.pop().ok_or_else(unreadable)?;
            flow
        } else if whole {
            Flow::Hold
        } else if hooks.has(Hooks::EVENT) {
            run.members.run(position, &mut run.call, Hook::Event(&mut event, held)).await
        } else {
            Flow::Pass
        };
        let ends = matches!(flow, Flow::End) && !last;
        match flow {
            Flow::Instead(verdict) => return Err(Halt::Plugin(position, verdict)),
            Flow::Hold if !last => {
                *held_bytes += event.size();
                held.events.push(event);
                return if *held_bytes > run.max_answer { Err(too_large()) } else { Ok(false) };
            }
            Flow::Drop => {
                run.members.effects.uncacheable = true;
                if !last {
                    return Ok(false);
                }
                event.texts_mut().for_each(|text| text.set(""));
            }
            _ => {}
        }
        *held_bytes = 0;
        self.passed.append(&mut held.events);
        self.passed.push(event);
        if ends {
            (self.source, self.cut, run.members.effects.uncacheable) = (None, true, true);
            self.passed.push(Event::bare(self.endpoint, Class::End, Bytes::new()));
        }
        Ok(ends)
    }
}

/// What plugins cannot read, they cannot guard.
fn unreadable() -> Halt {
    let message =
        "The provider's answer is not valid JSON, so the gateway's plugins cannot check it. Send the request again.";
    Halt::Broken(ApiError::new(StatusCode::BAD_GATEWAY, "provider_failed", message))
}

fn too_large() -> Halt {
    let message = "The answer is larger than `max_answer`, the most that plugins may hold. Ask for a shorter one.";
    Halt::Broken(ApiError::new(StatusCode::BAD_GATEWAY, "provider_failed", message))
}

/// The stream keeps a hook that is under way when `next` is cancelled.
struct Relayed(Pin<Box<dyn Stream<Item = call::Event> + Send>>);

#[async_trait]
impl Source for Relayed {
    async fn next(&mut self) -> Option<call::Event> {
        self.0.next().await
    }
}

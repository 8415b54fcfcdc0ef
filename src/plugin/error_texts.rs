//! Shows plugins the texts of an error, in which a provider may quote a request or name an account.

use bytes::Bytes;

use super::member::Hook;
use super::text::{decode, encode, span, splice};
use super::{Hooks, Run, Verdict};
use crate::wire::json::Json;
use crate::wire::sse::Frame;

/// The position of a plugin that has failed, and what to answer.
type Edited = Result<(), (usize, Verdict)>;

impl Run {
    /// What no plugin changes stays as it was spelled.
    pub(super) async fn edit_error(&mut self, body: &mut Bytes) -> Edited {
        if !self.members.any(Hooks::EVENT) {
            return Ok(());
        }
        let (json, mut strings) = (Json::parse(body).ok(), Vec::new());
        json.inspect(|json| gather_strings(*json, &mut strings));
        let old: Vec<String> = match json {
            Some(_) => strings.iter().map(|string| decode(*string).into()).collect(),
            None => vec![String::from_utf8_lossy(body).into()],
        };
        let mut new = old.clone();
        for position in 0..self.members.list.len() {
            match self.members.decide(position, &mut self.call, Hooks::EVENT, Hook::ErrorTexts(&mut new)).await {
                Verdict::Continue => {}
                verdict => return Err((position, verdict)),
            }
        }
        if new == old {
            return Ok(());
        }
        let mut out = Vec::new();
        if json.is_some() {
            let changed = strings.iter().zip(new.iter().zip(&old)).filter(|(_, (new, old))| new != old);
            let changes = changed.filter_map(|(string, (new, _))| Some((span(body, string.raw())?, new.as_str())));
            splice(body, changes, &mut out, encode);
        } else {
            out = new.concat().into();
        }
        *body = out.into();
        Ok(())
    }

    pub(super) async fn edit_error_frame(&mut self, frame: &mut Bytes) -> Edited {
        let data = Frame::parse(frame).data.and_then(|data| span(frame, &data)).unwrap_or(0..frame.len());
        let mut body = frame.slice(data.clone());
        self.edit_error(&mut body).await?;
        *frame = [frame.slice(..data.start), body, frame.slice(data.end..)].concat().into();
        Ok(())
    }
}

fn gather_strings<'a>(value: Json<'a>, strings: &mut Vec<Json<'a>>) {
    strings.extend(value.is_string().then_some(value));
    value.members().map(|(_, member)| member).chain(value.items()).for_each(|inner| gather_strings(inner, strings));
}

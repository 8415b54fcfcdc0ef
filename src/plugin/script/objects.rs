//! The `request`, `event` and `answer` that hooks get. They read the body only when asked, and edit it by splicing.

use std::sync::Arc;

use mlua::{
    BorrowedStr, Error, ExternalResult, FromLuaMulti, IntoLuaMulti, Lua, LuaString, Result, Table, UserData,
    UserDataMethods, Value,
};
use parking_lot::Mutex;

use super::job::{Job, Subject};
use super::json;
use crate::config::Priority;
use crate::plugin::{Changes, Conversation, Event, Flow, Output, Role, Stop, ToolCall, Verdict};
use crate::wire::json::Json;
use crate::wire::request::Edit;

const MAX_REMEMBERED_BYTES: usize = 1 << 20;

/// Holds the job while a hook runs.
pub type Slot = Arc<Mutex<Option<Box<Job>>>>;

pub struct RequestObject(pub Slot);
pub struct EventObject(pub Slot);
pub struct AnswerObject(pub Slot);

/// Adds methods that work on the job.
struct Methods<'m, T, M>(&'m mut M, fn(&T) -> &Slot);

impl<T: 'static, M: UserDataMethods<T>> Methods<'_, T, M> {
    fn add<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
        &mut self,
        name: &str,
        method: fn(&Lua, &mut Job, A) -> Result<R>,
    ) {
        let slot = self.1;
        self.0.add_method(name, move |lua, object, arguments| {
            let mut job = slot(object).try_lock();
            let job = job.as_mut().and_then(|job| job.as_mut());
            method(lua, job.ok_or_else(|| Error::runtime("this can be used only while its hook runs"))?, arguments)
        });
    }

    /// A hook can decide through whichever object it has at hand.
    fn add_verdicts(&mut self) {
        self.add("reject", |_, job, (status, message): (u16, Option<LuaString>)| {
            decide(job, Verdict::reject(status, message.map_or("The request was refused.".into(), lossy)))
        });
        self.add("reply", |_, job, text| decide(job, Verdict::Reply(lossy(text))));
        self.add("route", |_, job, model| decide(job, Verdict::Route(model)));
        self.add("retry", |_, job, ()| decide(job, Verdict::Retry));
    }
}

impl UserData for RequestObject {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        let mut methods = Methods(methods, |object: &Self| &object.0);
        methods.add_verdicts();
        methods.add("id", |lua, job, ()| lua.create_string(&job.id));
        methods.add("tenant", |_, job, ()| Ok(job.caller.tenant_name.as_deref().map(String::from)));
        methods.add("model", |lua, job, ()| lua.create_string(&*job.request.facts().model));
        methods.add("endpoint", |_, job, ()| Ok(job.request.endpoint().path()));
        methods.add("tokens", |_, job, ()| Ok(job.request.facts().prompt_tokens));
        methods.add("header", |lua, job, name: BorrowedStr| {
            job.headers.get(&*name).map(|value| lua.create_string(value)).transpose()
        });
        methods.add("get", |lua, job, field: BorrowedStr| {
            job.request.get(&field).map(|value| json::decode(lua, value)).transpose()
        });
        methods.add("set", |_, job, (field, value): (String, Value)| {
            let mut value = (!value.is_nil()).then(|| json::encode(&value)).transpose()?;
            if value.as_deref() == Some(b"{}") && job.request.get(&field).is_some_and(Json::is_array) {
                value = Some(b"[]".into());
            }
            apply(job, [Edit { field: field.into(), value: value.map(Into::into) }])
        });
        add_conversation(&mut methods);
        add_effects(&mut methods);
    }
}

fn add_conversation(methods: &mut Methods<'_, RequestObject, impl UserDataMethods<RequestObject>>) {
    methods.add("question", |lua, job, ()| lua.create_string(&*Conversation::of(&job.request).question()));
    methods.add("tools", |_, job, ()| Ok(Conversation::tools(&job.request)));
    methods.add("messages", |lua, job, ()| {
        let messages = Conversation::of(&job.request).messages.into_iter();
        let tables =
            messages.map(|message| lua.create_table_from([("role", message.role.name()), ("text", &message.text())]));
        tables.collect::<Result<Vec<_>>>()
    });
    methods.add("texts", |lua, job, ()| {
        Conversation::of(&job.request).parts().map(|part| lua.create_string(&*part.text())).collect::<Result<Vec<_>>>()
    });
    methods.add("set_texts", |_, job, texts: Table| {
        let conversation = Conversation::of(&job.request);
        let mut changes = conversation.changes();
        for (position, part) in (1..).zip(conversation.parts()) {
            let new = texts.raw_get::<Option<LuaString>>(position)?.map(lossy).filter(|new| *new != part.text());
            new.into_iter().for_each(|new| changes.replace(part, new));
        }
        let edits = changes.finish();
        apply(job, edits)
    });
    methods.add("insert", |_, job, (position, name, text): (usize, BorrowedStr, LuaString)| {
        let role = role(&name)?;
        change(job, |changes| changes.insert(position.saturating_sub(1), role, lossy(text)))
    });
    methods.add("remove", |_, job, position: usize| change(job, |changes| changes.remove(position.wrapping_sub(1))));
}

fn add_effects(methods: &mut Methods<'_, RequestObject, impl UserDataMethods<RequestObject>>) {
    methods.add("set_response_header", |_, job, (name, value): (String, String)| {
        // Checked now, while the error can still name the script's line.
        http::HeaderName::try_from(&name).into_lua_err()?;
        http::HeaderValue::from_bytes(value.as_bytes()).into_lua_err()?;
        job.later(move |context| context.set_header(&name, &value))
    });
    methods.add("set_priority", |_, job, number: u64| {
        let priority = Priority::try_from(number).map_err(Error::runtime)?;
        effect(job, move |context| context.set_priority(priority))
    });
    methods.add("note", |_, job, note: String| effect(job, move |context| context.note(note)));
    methods.add("tag_cache", |_, job, tag: String| effect(job, move |context| context.tag_cache(&tag)));
    methods.add("vary_cache", |_, job, version: String| effect(job, move |context| context.vary_cache(&version)));
    methods.add("skip_cache", |_, job, ()| effect(job, |context| context.keep_out_of_cache()));
    methods.add("remember", |_, job, (key, value): (String, Value)| {
        let values = &mut job.memory.values;
        match value {
            Value::Nil => values.remove(&key),
            value => values.insert(key, json::encode(&value)?),
        };
        if values.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_REMEMBERED_BYTES {
            values.clear();
            return Err(Error::runtime("a script can remember at most 1 MiB for a request"));
        }
        Ok(())
    });
    methods.add("recall", |lua, job, key: BorrowedStr| {
        job.memory.values.get(&*key).map(|value| json::decode(lua, Json::trusted(value))).transpose()
    });
}

impl UserData for EventObject {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        let mut methods = Methods(methods, |object: &Self| &object.0);
        methods.add_verdicts();
        methods.add("text", |_, job, ()| Ok(event(job)?.text()));
        methods.add("set_text", |_, job, text| Ok(event(job)?.set_text(&lossy(text))));
        methods.add("tool_calls", |lua, job, ()| call_tables(lua, event(job)?.calls()));
        methods.add("is_last", |_, job, ()| Ok(event(job)?.is_last()));
        methods.add("hold", |_, job, ()| steer(job, Flow::Hold));
        methods.add("drop", |_, job, ()| steer(job, Flow::Drop));
        methods.add("finish", |_, job, ()| steer(job, Flow::End));
        methods.add("held_text", |lua, job, ()| lua.create_string(&job.memory.held_text));
        methods.add("clear_held", |_, job, ()| {
            (job.clears_held, job.memory.held_text) = (true, String::new());
            Ok(())
        });
    }
}

impl UserData for AnswerObject {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        let mut methods = Methods(methods, |object: &Self| &object.0);
        methods.add_verdicts();
        methods.add("text", |_, job, ()| Ok(answer(job)?.text()));
        methods.add("set_text", |_, job, text| Ok(answer(job)?.set_text(&lossy(text))));
        methods.add("tool_calls", |lua, job, ()| call_tables(lua, &answer(job)?.tool_calls()));
        methods.add("stop", |_, job, ()| {
            Ok(match answer(job)?.stop() {
                Some(Stop::Length) => "length",
                Some(Stop::ToolCalls) => "tool_calls",
                Some(Stop::Filtered) => "filtered",
                Some(Stop::End) | None => "end",
            })
        });
    }
}

pub fn role(name: &str) -> Result<Role> {
    let role = [Role::System, Role::User, Role::Assistant].into_iter().find(|role| role.name() == name);
    role.ok_or_else(|| Error::runtime("the role must be \"system\", \"user\" or \"assistant\""))
}

/// `string.sub` counts bytes, and may cut a character in two.
fn lossy(text: LuaString) -> String {
    text.to_string_lossy()
}

fn decide(job: &mut Job, verdict: Verdict) -> Result<()> {
    job.decide(verdict);
    Ok(())
}

fn steer(job: &mut Job, flow: Flow) -> Result<()> {
    job.flow = flow;
    Ok(())
}

fn effect(job: &mut Job, action: impl FnOnce(&mut crate::plugin::Context<'_>) + Send + 'static) -> Result<()> {
    job.later(|context| {
        action(context);
        Ok(())
    })
}

fn apply(job: &mut Job, edits: impl IntoIterator<Item = Edit>) -> Result<()> {
    job.edited = true;
    edits.into_iter().try_for_each(|edit| job.request.edit(edit)).into_lua_err()
}

fn change(job: &mut Job, make: impl FnOnce(&mut Changes<'_>)) -> Result<()> {
    let conversation = Conversation::of(&job.request);
    let mut changes = conversation.changes();
    make(&mut changes);
    let edits = changes.finish();
    apply(job, edits)
}

fn event(job: &mut Job) -> Result<&mut Event> {
    match &mut job.subject {
        Subject::Event(event) => Ok(event),
        _ => Err(Error::runtime("an event can be used only in on_event")),
    }
}

fn answer(job: &mut Job) -> Result<&mut Output> {
    match &mut job.subject {
        Subject::Answer(answer) => Ok(answer),
        _ => Err(Error::runtime("an answer can be used only in on_answer")),
    }
}

fn call_tables(lua: &Lua, calls: &[ToolCall]) -> Result<Vec<Table>> {
    let table = |call: &ToolCall| {
        lua.create_table_from([("id", &*call.id), ("name", &call.name), ("arguments", &call.arguments)])
    };
    calls.iter().map(table).collect()
}

//! One Luau VM with a script loaded, and the limits on it. They guard against mistakes, not against hostile code.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mlua::{AnyUserData, Function, Lua, MultiValue, Table, Thread, Value, VmState};
use parking_lot::Mutex;

use super::job::{Job, Subject};
use super::json;
use super::library::Library;
use super::meter::Meter;
use super::objects::{AnswerObject, EventObject, RequestObject, Slot, role};
use crate::config::{Size, suggest};
use crate::plugin::{Hooks, Role};
use crate::wire::json::Json;

pub struct Program {
    pub path: String,
    pub source: String,
    /// JSON.
    pub settings: String,
    pub cpu_limit: Duration,
    pub memory_limit: Size,
    pub library: Arc<Library>,
}

pub struct Vm {
    lua: Lua,
    path: String,
    limits: (Duration, Size),
    functions: Vec<(Hooks, Function)>,
    /// The request, the event and the answer, which all read from `slot`.
    objects: [AnyUserData; 3],
    slot: Slot,
    meter: Arc<Mutex<Meter>>,
    traceback: Function,
    /// A finished coroutine, to use again. Its lock is held while a script runs.
    spare: Mutex<Option<Thread>>,
    /// False once a script has been stopped halfway, which may have left its globals in any state.
    sound: AtomicBool,
}

/// A stretch of running, up to the hook's end or to a call to a route.
pub struct Slice {
    pub result: Result<(Box<Job>, Step), String>,
    pub took: Duration,
}

pub enum Step {
    Done,
    Asks(Paused, Question),
}

/// A hook that waits for a route. Its VM serves other requests meanwhile.
pub struct Paused {
    vm: Arc<Vm>,
    thread: Thread,
    used: Duration,
}

pub struct Question {
    pub model: String,
    pub messages: Vec<(Role, String)>,
    pub max_tokens: Option<u64>,
}

impl Vm {
    pub fn new(program: &Program) -> Result<Arc<Self>, String> {
        let mut vm = Self::empty(program).map_err(|error| error.to_string())?;
        let chunk = vm.lua.load(&program.source).set_name(format!("={}", program.path)).into_function();
        let thread = chunk.and_then(|chunk| vm.lua.create_thread(chunk)).map_err(|error| cause(&error))?;
        vm.metered(&thread, Duration::ZERO, ())?;
        if thread.is_resumable() {
            return Err(format!("{}: `gateway.ask` works only inside a hook", program.path));
        }
        let names = || Hooks::NAMED.into_iter().map(|(name, _)| name);
        for (name, function) in vm.lua.globals().pairs::<String, Function>().flatten() {
            match Hooks::NAMED.into_iter().find(|(known, _)| *known == name) {
                Some((_, hook)) => vm.functions.push((hook, function)),
                None if name.starts_with("on_") => {
                    return Err(format!("{}: there is no hook `{name}`. {}", program.path, suggest(&name, names())));
                }
                None => {}
            }
        }
        if vm.functions.is_empty() {
            return Err(format!(
                "{} has no hook. Define one, not `local`, such as `function on_request(request)`.",
                program.path
            ));
        }
        Ok(Arc::new(vm))
    }

    fn empty(program: &Program) -> mlua::Result<Self> {
        let (lua, slot) = (Lua::new(), Slot::default());
        let traceback = lua.globals().get::<Table>("debug")?.get("traceback")?;
        program.library.install(&lua, &program.settings)?;
        let objects = [
            lua.create_userdata(RequestObject(slot.clone()))?,
            lua.create_userdata(EventObject(slot.clone()))?,
            lua.create_userdata(AnswerObject(slot.clone()))?,
        ];
        lua.sandbox(true)?;
        lua.set_memory_limit(program.memory_limit.0)?;

        let meter = Arc::new(Mutex::new(Meter::start(Duration::ZERO, program.cpu_limit)));
        let (watched, limit) = (meter.clone(), program.cpu_limit);
        // It keeps failing once the time is up, so `pcall` cannot swallow it.
        lua.set_interrupt(move |_| match watched.lock().is_over() {
            true => Err(mlua::Error::runtime("out of time")),
            false => Ok(VmState::Continue),
        });
        let (path, limits) = (program.path.clone(), (limit, program.memory_limit));
        let (functions, spare) = Default::default();
        Ok(Self { lua, path, limits, functions, objects, slot, meter, traceback, spare, sound: true.into() })
    }

    pub fn hooks(&self) -> Hooks {
        self.functions.iter().fold(Hooks::NONE, |all, (hook, _)| all | *hook)
    }

    pub fn is_sound(&self) -> bool {
        self.sound.load(Relaxed)
    }

    pub fn start(self: &Arc<Self>, hook: Hooks, job: Box<Job>) -> Slice {
        let mut spare = self.spare.lock();
        match self.prepare(hook, &job.subject, spare.take()) {
            Ok((thread, None)) => self.run(&mut spare, thread, Duration::ZERO, job, &self.objects[0]),
            Ok((thread, Some(first))) => self.run(&mut spare, thread, Duration::ZERO, job, (first, &self.objects[0])),
            Err(error) => {
                self.sound.store(false, Relaxed);
                Slice { result: Err(format!("{}: {}", self.path, cause(&error))), took: Duration::ZERO }
            }
        }
    }

    /// A coroutine for the hook, and the argument that comes before the request.
    fn prepare(&self, hook: Hooks, subject: &Subject, spare: Option<Thread>) -> mlua::Result<(Thread, Option<Value>)> {
        let function = self.functions.iter().find(|(known, _)| *known == hook).map(|(_, function)| function.clone());
        let function = function.ok_or_else(|| mlua::Error::runtime("it does not define the same hooks each time"))?;
        let thread = match spare {
            Some(thread) => thread.reset(function).map(|()| thread)?,
            None => self.lua.create_thread(function)?,
        };
        let first = match subject {
            Subject::Request => None,
            Subject::Event(_) => Some(Value::UserData(self.objects[1].clone())),
            Subject::Answer(_) => Some(Value::UserData(self.objects[2].clone())),
            Subject::Facts(facts) => Some(json::decode(&self.lua, Json::trusted(facts.as_bytes()))?),
        };
        Ok((thread, first))
    }

    fn run(
        self: &Arc<Self>,
        spare: &mut Option<Thread>,
        thread: Thread,
        before: Duration,
        job: Box<Job>,
        arguments: impl mlua::IntoLuaMulti,
    ) -> Slice {
        *self.slot.lock() = Some(job);
        let returned = self.metered(&thread, before, arguments);
        let (job, used) = (self.slot.lock().take(), self.meter.lock().used());
        let step = returned.and_then(|returned| {
            if !thread.is_resumable() {
                *spare = Some(thread);
                return Ok(Step::Done);
            }
            let question = self.question(returned).map_err(|error| self.locate(&thread, &cause(&error)))?;
            Ok(Step::Asks(Paused { vm: self.clone(), thread, used }, question))
        });
        let result = step.and_then(|step| Ok((job.ok_or("the request was lost")?, step)));
        Slice { result, took: used.saturating_sub(before) }
    }

    fn metered(
        &self,
        thread: &Thread,
        used: Duration,
        arguments: impl mlua::IntoLuaMulti,
    ) -> Result<MultiValue, String> {
        *self.meter.lock() = Meter::start(used, self.limits.0);
        let returned = thread.resume::<MultiValue>(arguments);
        let ((cpu_limit, memory_limit), used) = (self.limits, self.meter.lock().stop());
        let problem = match returned.map_err(|error| cause(&error)) {
            _ if used > cpu_limit => format!("it ran for longer than its `cpu_limit` of {cpu_limit:?}"),
            Ok(returned) => return Ok(returned),
            Err(error) if error.contains("not enough memory") => {
                format!("it needs more than its `memory_limit` of {memory_limit}")
            }
            Err(error) => return Err(self.locate(thread, &error)),
        };
        self.sound.store(false, Relaxed);
        let _room_for_the_traceback = self.lua.set_memory_limit(memory_limit.0.saturating_mul(2));
        Err(self.locate(thread, &problem))
    }

    /// Puts the script's file and line before a message that lacks them.
    fn locate(&self, thread: &Thread, message: &str) -> String {
        if message.starts_with(&self.path) {
            return message.to_owned();
        }
        let traceback = self.traceback.call::<String>(thread).unwrap_or_default();
        let line = traceback.lines().find_map(|frame| frame.strip_prefix(&self.path)?.split(' ').next());
        format!("{}{}: {message}", self.path, line.unwrap_or_default())
    }

    fn question(&self, arguments: MultiValue) -> mlua::Result<Question> {
        let (model, prompt, max_tokens) = self.lua.unpack_multi::<(String, Value, Option<u64>)>(arguments)?;
        let message = |message: mlua::Result<Table>| {
            message.and_then(|message| Ok((role(&message.raw_get::<String>("role")?)?, message.raw_get("text")?)))
        };
        let messages = match prompt {
            Value::Table(messages) => messages.sequence_values().map(message).collect::<Result<_, _>>()?,
            text => vec![(Role::User, self.lua.unpack(text)?)],
        };
        Ok(Question { model, messages, max_tokens })
    }
}

impl Paused {
    pub fn resume(self, job: Box<Job>, answer: Result<String, String>) -> Slice {
        let (text, error) = answer.map_or_else(|error| (None, Some(error)), |text| (Some(text), None));
        self.vm.run(&mut self.vm.spare.lock(), self.thread, self.used, job, (text, error))
    }
}

/// The message, without mlua's wrapping and traceback.
fn cause(error: &mlua::Error) -> String {
    const MAX_BYTES: usize = 1000;
    let mut message = match error {
        mlua::Error::CallbackError { cause: inner, .. } => return cause(inner),
        mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => message.clone(),
        other => other.to_string(),
    };
    message
        .truncate(message.floor_char_boundary(message.find("\nstack traceback").unwrap_or(usize::MAX).min(MAX_BYTES)));
    message
}

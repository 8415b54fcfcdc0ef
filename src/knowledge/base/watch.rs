//! Keeps a base's view up with its store, and checks its documents on a schedule.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::Base;
use crate::knowledge::answers::{AnswerFile, Answers};
use crate::knowledge::index::owner;
use crate::knowledge::retrieve::embed;
use crate::knowledge::{Error, Result, Store, Version, View, check, metrics};
use crate::model::spawn_low_priority;

const POLL_EVERY: Duration = Duration::from_millis(500);
const ANSWERS_EMBEDDED_PER_POLL: usize = 16;

/// What was last seen of the store.
#[derive(Default)]
pub struct Follower {
    /// When the version's manifest was written: a store that is deleted and made again repeats its numbers.
    opened: Option<(u64, Option<SystemTime>)>,
    vanished: BTreeSet<String>,
    answers: Arc<Answers>,
    answers_read: Option<(u64, SystemTime)>,
    problem: Option<String>,
}

impl Base {
    /// Switches to the store's current version. If that cannot be opened, the one in use stays. It blocks briefly.
    pub fn refresh(&self) {
        let mut follower = self.follower.lock();
        self.follow_answers(&mut follower);
        let problem = self.follow(&mut follower).err();
        if let Some(problem) = problem.as_ref().filter(|problem| follower.problem.as_ref() != Some(&problem.0)) {
            log::warn!("knowledge base {}: {problem}", self.settings.name);
            if self.view().is_err() {
                *self.view.write() = Err(problem.clone());
            }
        }
        follower.problem = problem.map(|Error(message)| message);
    }

    fn follow_answers(&self, follower: &mut Follower) {
        let file = AnswerFile::of(&self.settings.index);
        let state = file.state();
        if std::mem::replace(&mut follower.answers_read, state) == state {
            return;
        }
        match file.read(&follower.answers) {
            Ok(answers) => follower.answers = Arc::new(answers),
            Err(problem) => return log::warn!("knowledge base {}: {problem}", self.settings.name),
        }
        if let Ok(view) = &mut *self.view.write() {
            *view = Arc::new(View::new(view.version.clone(), view.vanished.clone(), follower.answers.clone()));
        }
    }

    /// A few at a time, newest first, so that a long file holds no new version back.
    fn embed_answers(&self) {
        let (Ok(view), Ok(Some(embedder))) = (self.view(), self.models.embedder()) else { return };
        let waiting = view.answers.entries.iter().rev().filter(|entry| entry.embedding.get().is_none());
        for entry in waiting.take(ANSWERS_EMBEDDED_PER_POLL) {
            entry.embedding.get_or_init(|| embed(embedder, &entry.chunk.in_context()).ok());
        }
    }

    fn follow(&self, follower: &mut Follower) -> Result<()> {
        let store = Store::new(&self.settings.index);
        let number = store.current()?;
        let (folder, vanished) = (store.folder_of(number), store.vanished(number));
        let opened = Some((number, Version::written(&folder)));
        let version = match self.view() {
            Ok(_) if follower.opened == opened && follower.vanished == vanished => return Ok(()),
            Ok(view) if follower.opened == opened => view.version.clone(),
            _ => owner::check(&self.settings).and_then(|()| Version::open(&folder))?.into(),
        };
        *self.view.write() = Ok(Arc::new(View::new(version, vanished.clone(), follower.answers.clone())));
        metrics::VERSION.set(&[&self.settings.name], number);
        (follower.opened, follower.vanished) = (opened, vanished);
        Ok(())
    }

    /// Without `hides`, it only reports.
    fn check_documents(&self, version: &Arc<Version>, hides: bool) -> Result<()> {
        let (drift, name) = (check(&self.settings, version)?, self.settings.name.as_str());
        if let Ok(view) = &mut *self.view.write()
            && hides
            && Arc::ptr_eq(&view.version, version)
        {
            *view = Arc::new(View::new(version.clone(), drift.vanished.clone(), view.answers.clone()));
        }
        metrics::LAG.set(&[name], drift.lag.as_secs());
        for (change, count) in
            [("added", drift.added.len()), ("changed", drift.changed.len()), ("vanished", drift.vanished.len())]
        {
            metrics::STALE.set(&[name, change], count);
        }
        Ok(())
    }
}

pub fn start(base: &Arc<Base>) {
    let (follower, checker) = (Arc::downgrade(base), Arc::downgrade(base));
    let keep_up = |base: &Base| {
        base.refresh();
        base.embed_answers();
    };
    let mut started = spawn_low_priority("kb-watch", move || poll(&follower, keep_up));
    // On a thread of its own, since a slow share must not hold a new version back.
    if !base.settings.paths.is_empty() && !base.settings.check_every.is_zero() {
        let (mut due, mut checked) = (Instant::now(), Weak::new());
        let check_if_due = move |base: &Base| {
            let (Ok(view), is_due) = (base.view(), Instant::now() >= due) else { return };
            if is_due || !checked.ptr_eq(&Arc::downgrade(&view.version)) {
                if let Err(error) = base.check_documents(&view.version, is_due) {
                    log::warn!("knowledge base {} cannot be checked: {error}", base.settings.name);
                }
                (due, checked) = (Instant::now() + base.settings.check_every, Arc::downgrade(&view.version));
            }
        };
        started = started.and(spawn_low_priority("kb-check", move || poll(&checker, check_if_due)));
    }
    if let Err(error) = started {
        log::error!("cannot watch the knowledge base {}: {error}", base.settings.name);
    }
}

fn poll(base: &Weak<Base>, mut step: impl FnMut(&Base)) {
    while base.upgrade().map(|base| step(&base)).is_some() {
        std::thread::sleep(POLL_EVERY);
    }
}

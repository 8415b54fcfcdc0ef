//! One indexing run. What has not changed is copied from the current version, unread and unembedded.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use indicatif::ProgressBar;

use super::manifest::SourceFile;
use super::owner;
use super::{Chunk, Document, Store, Version, Writer};
use crate::knowledge::sources::{Fingerprint, Sources};
use crate::knowledge::{Error, Result, Settings, digest, read_file, split};
use crate::model::{Embedder, Embedding};

#[derive(Debug, Default)]
pub struct Report {
    pub version: u64,
    pub documents: usize,
    pub chunks: u32,
    /// Files that were read, and those that were carried over or are gone.
    pub read: usize,
    pub unchanged: usize,
    pub removed: usize,
    /// Files that are no kind of document.
    pub ignored: usize,
    /// Chunks that went through the embedder.
    pub embedded: usize,
    /// Each file that was left out, in whole or in part, with the cause.
    pub problems: Vec<(String, String)>,
}

/// Makes a new version and switches to it. `embedder` is the one that `settings` names. It blocks, on every core.
pub fn build(settings: &Settings, embedder: Option<&Embedder>, progress: &ProgressBar) -> Result<Report> {
    let Sources { files, mut unreadable, outward_links, ignored } = Sources::scan(settings)?;
    let outward = "it is a link out of the base; add its target to `paths`";
    unreadable.extend(outward_links.into_iter().map(|name| (name, outward.to_owned())));
    let store = Store::new(&settings.index);
    let mut writer = Writer::create(&store, settings, embedder)?;
    owner::claim(settings)?;
    writer.progress = progress.clone();
    progress.set_length(files.values().flat_map(fs::metadata).map(|file| file.len()).sum());

    let previous = store.open_current().ok();
    let previous = previous.as_ref().filter(|previous| {
        previous.manifest.embedder.as_ref().map(|model| model.identity.as_str()) == embedder.map(Embedder::identity)
    });
    // Nothing is taken from a damaged version.
    let previous = previous.filter(|old| (0..old.manifest.chunks).all(|number| old.chunks.get(number).is_ok()));
    let known = previous.iter().flat_map(|previous| previous.manifest.files.iter().map(|file| Old(previous, file)));
    let mut known: HashMap<&str, Old> = known.map(|old| (old.1.name.as_str(), old)).collect();
    let report = Report { problems: unreadable, ignored, ..Report::default() };
    let mut run = Run { writer, report, embeds: embedder.is_some() };
    for (name, path) in &files {
        progress.set_message(name.clone());
        match (Fingerprint::of(path), known.remove(name.as_str())) {
            (Err(cause), _) => run.report.problems.push((name.clone(), cause.to_string())),
            // A file with problems is tried again, since their cause may have lain elsewhere.
            (Ok(now), Some(old)) if now.digest == old.1.fingerprint.digest && old.1.problems.is_empty() => {
                run.carry_over(old, now)?;
            }
            (Ok(now), old) => run.read(name, path, now, old)?,
        }
    }
    let Run { writer, report, .. } = run;
    if report.documents == 0 {
        let causes = report.problems.iter().map(|(name, cause)| format!("\n{name}: {cause}"));
        let problem = format!("the `paths` of `{}` hold no readable document", settings.name);
        return Err(Error(format!(
            "{problem}. Add .md, .txt, .html, .pdf, .docx or .jsonl files.{}",
            String::from_iter(causes)
        )));
    }
    let manifest = writer.publish()?;
    Ok(Report { version: manifest.version, chunks: manifest.chunks, removed: known.len(), ..report })
}

/// A file as the current version has it.
#[derive(Clone, Copy)]
struct Old<'a>(&'a Version, &'a SourceFile);

impl Old<'_> {
    fn embedding(self, chunk: u32) -> Option<Embedding> {
        self.0.vectors.as_ref()?.get(chunk)
    }
}

struct Run<'a> {
    writer: Writer<'a>,
    report: Report,
    embeds: bool,
}

impl Run<'_> {
    fn carry_over(&mut self, old: Old<'_>, now: Fingerprint) -> Result<()> {
        let Old(version, file) = old;
        let share = now.bytes / file.documents.len().max(1) as u64;
        self.writer.add_file(&file.name, now, Vec::new());
        for document in &file.documents {
            let chunks = document.chunks.clone().map(|number| Ok((version.chunks.get(number)?, old.embedding(number))));
            self.writer.add_document(document.clone(), chunks.collect::<Result<_>>()?, share)?;
        }
        self.report.unchanged += 1;
        self.report.documents += file.documents.len();
        Ok(())
    }

    fn read(&mut self, name: &str, path: &Path, now: Fingerprint, old: Option<Old<'_>>) -> Result<()> {
        let (documents, problems) = match read_file(path) {
            Ok(reading) => (reading.documents, reading.problems),
            Err(cause) => (Vec::new(), vec![cause.to_string()]),
        };
        self.report.problems.extend(problems.iter().map(|cause| (name.to_owned(), cause.clone())));
        self.report.read += usize::from(!documents.is_empty());
        self.report.documents += documents.len();
        let share = now.bytes / documents.len().max(1) as u64;
        self.writer.add_file(name, now, problems);

        // An edit leaves most of a long file's chunks, or an export's records, as they were.
        let wording = |chunk: &Chunk| digest([chunk.in_context().as_str()]);
        let mut same = HashMap::new();
        if let Some(Old(version, file)) = old.filter(|_| self.embeds) {
            for number in file.documents.iter().flat_map(|document| document.chunks.clone()) {
                same.insert(wording(&version.chunks.get(number)?), number);
            }
        }
        for parsed in documents {
            let chunks = split(&parsed.text).into_iter().map(|piece| {
                let chunk = Chunk::new(parsed.title.as_deref(), piece);
                let embedding = old.and_then(|old| old.embedding(*same.get(&wording(&chunk))?));
                self.report.embedded += usize::from(self.embeds && embedding.is_none());
                (chunk, embedding)
            });
            let chunks = chunks.collect();
            let document = Document { key: parsed.key(name), title: parsed.title, url: parsed.url, chunks: 0..0 };
            self.writer.add_document(document, chunks, share)?;
        }
        Ok(())
    }
}

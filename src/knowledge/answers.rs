//! Answers that people have given, kept in one file beside a base's versions and searched along with the current one.
//!
//! They are in no version, so adding one needs no indexing run, and neither a run nor a rollback loses any.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::read::clean;
use super::{At, Chunk, Error, Result, digest, split};
use crate::config::read_text;
use crate::model::Embedding;

/// Also the name under which they are cited.
pub const FILE: &str = "answers.jsonl";
const FORMAT: u32 = 1;
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// Every search reads them all.
const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub question: String,
    pub answer: String,
    /// Cited as its URL: a ticket's address, say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: Option<u32>,
    #[serde(flatten)]
    answer: Answer,
}

/// One chunk of an answer.
pub struct Entry {
    pub chunk: Chunk,
    pub source: Option<String>,
    /// Made in the background. Until then the chunk is found by its words.
    pub embedding: OnceLock<Option<Embedding>>,
}

#[derive(Default)]
pub struct Answers {
    pub entries: Vec<Arc<Entry>>,
    /// Changes whenever the entries do.
    pub stamp: String,
}

pub struct AnswerFile(PathBuf);

impl AnswerFile {
    pub fn of(index: &Path) -> Self {
        Self(index.join(FILE))
    }

    /// Changes whenever the file does.
    pub fn state(&self) -> Option<(u64, SystemTime)> {
        let metadata = fs::metadata(&self.0).ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }

    /// Returns once the answer is on disk.
    pub fn append(&self, answer: Answer) -> Result<()> {
        if answer.question.trim().is_empty() || !answer.answer.contains(char::is_alphanumeric) {
            return Err(Error::new("the question or the answer is empty. Give both."));
        }
        let line = serde_json::to_string(&Line { format: Some(FORMAT), answer }).map_err(Error::new)?;
        if line.len() > MAX_ANSWER_BYTES {
            return Err(Error(format!("the answer is over {} KiB. Make it a document.", MAX_ANSWER_BYTES >> 10)));
        }
        let append = || {
            let folder = self.0.parent().unwrap_or(&self.0);
            fs::create_dir_all(folder)?;
            let (mut file, mut held) =
                (File::options().create(true).read(true).append(true).open(&self.0)?, Vec::new());
            file.lock()?;
            if file.read_to_end(&mut held)? + line.len() > MAX_FILE_BYTES {
                return Err(io::Error::other(
                    "it is full. Move it into the base's `paths`, and run `tokenweir kb index`.",
                ));
            }
            if std::str::from_utf8(&held).is_err() && held.contains(&0) {
                return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8"));
            }
            // An editor, or a crash, may have left the last line open.
            let opening = if held.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
            file.write_all(format!("{opening}{line}\n").as_bytes())?;
            file.sync_all().and(File::open(folder)?.sync_all())
        };
        append().at(&self.0)
    }

    /// The last answer to each question. Those that `known` has keep their embeddings.
    pub fn read(&self, known: &Answers) -> Result<Answers> {
        let text = match read_text(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Answers::default()),
            text => text.at(&self.0)?,
        };
        let mut latest = HashMap::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            match serde_json::from_str(line) {
                Ok(Line { format: None | Some(FORMAT), answer }) => {
                    let words: Vec<_> = answer.question.split_whitespace().map(str::to_lowercase).collect();
                    latest.insert(words, (number, answer));
                }
                Ok(_) => log::warn!("{}:{number} is from a newer tokenweir, and is left out", self.0.display()),
                Err(cause) => log::warn!("{}:{number} is left out: {cause}. Correct it.", self.0.display()),
            }
        }
        let mut answers: Vec<(u32, Answer)> = latest.into_values().collect();
        answers.sort_by_key(|(number, _)| *number);

        let known: HashMap<_, _> = known.entries.iter().map(|entry| (entry.identity(), entry)).collect();
        let entries = answers.iter().flat_map(|(_, answer)| answer.entries());
        let entries =
            entries.map(|new| known.get(&new.identity()).map_or_else(|| Arc::new(new), |old| Arc::clone(old)));
        Ok(Answers { entries: entries.collect(), stamp: digest([text.as_str()]) })
    }
}

impl Answer {
    fn entries(&self) -> impl Iterator<Item = Entry> {
        let text = clean(&format!("{}\n{}", self.question.trim(), self.answer.trim()));
        split(&text).into_iter().map(|piece| Entry {
            chunk: Chunk::new(Some(self.question.trim()), piece),
            source: self.source.clone(),
            embedding: OnceLock::new(),
        })
    }
}

impl Entry {
    fn identity(&self) -> String {
        digest([self.chunk.section.as_str(), &self.chunk.text, self.source.as_deref().unwrap_or_default()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(question: &str, answer: &str) -> Answer {
        Answer { question: question.into(), answer: answer.into(), source: None }
    }

    #[test]
    fn the_last_answer_counts_and_a_torn_line_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let file = AnswerFile::of(folder.path());
        file.append(answer("Who pays?", "You do.")).unwrap();
        file.append(answer("When?", "Monthly.")).unwrap();
        let before = file.read(&Answers::default()).unwrap();
        File::options().append(true).open(&file.0).unwrap().write_all(br#"{"question": "Wh"#).unwrap();
        file.append(answer("who  pays?", "We do.")).unwrap();

        let after = file.read(&before).unwrap();
        let texts: Vec<_> = after.entries.iter().map(|entry| entry.chunk.text.as_str()).collect();
        assert_eq!(texts, ["When?\nMonthly.", "who  pays?\nWe do."]);
        assert!(Arc::ptr_eq(&before.entries[1], &after.entries[0]) && before.stamp != after.stamp);
    }

    #[test]
    fn what_is_empty_or_past_a_limit_is_refused_and_nothing_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let file = AnswerFile::of(folder.path());
        let refusal = |text: &str| file.append(answer("Why?", text)).unwrap_err().to_string();
        assert!(refusal(" ").contains("empty") && refusal(&"a".repeat(MAX_ANSWER_BYTES)).contains("64 KiB"));
        fs::write(&file.0, "\n".repeat(MAX_FILE_BYTES)).unwrap();
        assert!(refusal("Because.").contains("it is full"));
        assert_eq!(file.state().unwrap().0, MAX_FILE_BYTES as u64);
    }
}

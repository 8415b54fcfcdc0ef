//! Conversations made from sets of documents and questions: passages are told, and then one is asked about.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use tokenweir::plugin::Result;

/// A longer paragraph is told in several turns.
const MOST_BYTES: usize = 1500;
const FEWEST_BYTES: usize = 200;

#[derive(Deserialize)]
pub struct Question {
    pub question: String,
    pub answer: String,
    doc: String,
}

pub struct Set {
    pub name: String,
    pub is_chinese: bool,
    /// Of all the documents.
    pub asked: Vec<String>,
    /// Of half of the documents, each with the passage that holds its answer.
    pub cases: Vec<(Question, String)>,
    passages: Vec<String>,
}

impl Set {
    /// The weights were fitted on the even-numbered documents.
    pub fn all(corpus: &Path, is_tuning: bool) -> Result<Vec<Self>> {
        let mut folders: Vec<_> = fs::read_dir(corpus.join("retrieval"))?.flatten().map(|entry| entry.path()).collect();
        folders.sort();
        folders.iter().filter(|folder| folder.is_dir()).map(|folder| Self::read(folder, is_tuning)).collect()
    }

    fn read(folder: &Path, is_tuning: bool) -> Result<Self> {
        let mut documents = BTreeMap::new();
        for entry in fs::read_dir(folder.join("docs"))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.trim_end_matches(".md").ends_with(['0', '2', '4', '6', '8']) == is_tuning {
                documents.insert(name, passages(&fs::read_to_string(entry.path())?));
            }
        }
        let lines = fs::read_to_string(folder.join("questions.jsonl"))?;
        let questions: Vec<Question> = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let asked: Vec<_> = questions.iter().map(|question| question.question.clone()).collect();
        let cases = questions.into_iter().filter_map(|question| {
            // A short answer may also stand in passages that are about something else.
            let holders = documents.get(&question.doc)?.iter().filter(|passage| passage.contains(&question.answer));
            let passage = holders.max_by_key(|passage| overlap(&question.question, passage))?.clone();
            Some((question, passage))
        });
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_chinese: asked.iter().filter(|question| question.is_ascii()).count() * 2 < asked.len(),
            cases: cases.collect(),
            passages: documents.into_values().flatten().collect(),
            asked,
        })
    }

    /// Other passages until they `weigh` this much in all, and the case's own among the first half of them.
    pub fn told(&self, case: usize, all: u64, weigh: impl Fn(&str) -> u64) -> Vec<&str> {
        let ((question, own), mut random) = (&self.cases[case], fastrand::Rng::with_seed(case as u64));
        let others = self.passages.iter().filter(|other| !other.contains(&question.answer));
        let (mut others, mut told): (Vec<_>, _) = (others.map(String::as_str).collect(), vec![own.as_str()]);
        random.shuffle(&mut others);
        let mut weight = weigh(own);
        while let Some(other) = others.pop().filter(|_| weight < all) {
            weight += weigh(other);
            told.push(other);
        }
        let place = random.usize(..=told.len() / 2);
        told.swap(0, place);
        told
    }
}

/// Paragraphs, with the short ones joined and the long ones cut after a sentence.
fn passages(document: &str) -> Vec<String> {
    let mut passages = vec![String::new()];
    for piece in document
        .split_inclusive('\n')
        .flat_map(|line| line.split_inclusive(". "))
        .flat_map(|part| part.split_inclusive('。'))
    {
        match passages.last_mut() {
            Some(last)
                if last.len() < FEWEST_BYTES || !last.ends_with('\n') && last.len() + piece.len() <= MOST_BYTES =>
            {
                last.push_str(piece);
            }
            _ => passages.push(piece.to_owned()),
        }
    }
    passages.iter().map(|passage| passage.trim().to_owned()).filter(|passage| !passage.is_empty()).collect()
}

fn overlap(question: &str, passage: &str) -> usize {
    question.as_bytes().windows(6).filter(|run| memchr::memmem::find(passage.as_bytes(), run).is_some()).count()
}

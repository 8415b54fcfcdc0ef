//! The readers of what people write: configurations, prompts and documents.

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::LazyLock;

use serde_json::json;
use tokenweir::cache::question::Question;
use tokenweir::call::{Caller, TenantId};
use tokenweir::config::Config;
use tokenweir::knowledge::{read_file, split};
use tokenweir::pipeline::Rehearsal;
use tokenweir::snapshot::Snapshot;
use tokenweir::wire::{Endpoint, Request};
use tokio::runtime::{Builder, Runtime};
use zip::write::SimpleFileOptions;

use crate::wire::assert_json;

const PLUGINS: &str =
    "providers: { main: { url: 'http://localhost/v1' } }\nplugins: [redact, compress: { max_tokens: 200 }]";

pub fn configuration(input: &[u8]) {
    let source = String::from_utf8_lossy(input);
    // These would have it read this machine's files.
    if !source.contains("include") && !source.contains("file") {
        let _refused = Config::parse(&source, Path::new("fuzz.yaml"), &|name| Some(name.to_lowercase()));
    }
}

/// Each line is a turn of a conversation, and is compared with the next.
pub fn prompt(input: &[u8]) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    static SNAPSHOT: LazyLock<Snapshot> = LazyLock::new(|| {
        Snapshot::compile(Config::parse(PLUGINS, Path::new("fuzz.yaml"), &|_| None).unwrap(), &Default::default())
            .unwrap()
    });
    let text = String::from_utf8_lossy(input);
    let questions: Vec<_> = text.split(['\n', '\t']).map(Question::new).collect();
    for [one, other] in questions.array_windows() {
        assert_eq!(one.same_as(other), other.same_as(one));
    }

    let turns = text.lines().zip(["user", "assistant"].iter().cycle());
    let messages: Vec<_> = turns.map(|(content, role)| json!({ "role": role, "content": content })).collect();
    let request = Request::parse(Endpoint::Chat, json!({ "model": "m", "messages": messages }).to_string().into());
    let (caller, _inside) = (Caller::of_tenant(TenantId(0), None), RUNTIME.enter());
    let rehearsal = RUNTIME.block_on(Rehearsal::of(&SNAPSHOT, &caller, &Default::default(), request.unwrap()));
    assert_json(&rehearsal.unwrap().request.unwrap().render(&[]).into_bytes());
}

/// PDF files are a library's to read, in a process of its own.
pub fn document(input: &[u8]) {
    let mut word = zip::ZipWriter::new(Cursor::new(Vec::new()));
    word.start_file(
        "word/document.xml",
        SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
    )
    .unwrap();
    word.write_all(input).unwrap();
    let word = word.finish().unwrap().into_inner();
    for (extension, bytes) in [("md", input), ("html", input), ("jsonl", input), ("docx", &word)] {
        let path = std::env::temp_dir().join(format!("tokenweir-fuzz-{}.{extension}", std::process::id()));
        std::fs::write(&path, bytes).unwrap();
        let reading = read_file(&path);
        std::fs::remove_file(path).unwrap();
        for piece in reading.iter().flat_map(|reading| &reading.documents).flat_map(|document| split(&document.text)) {
            assert!((1..=1000).contains(&piece.text.chars().count()), "{piece:?}");
        }
    }
}

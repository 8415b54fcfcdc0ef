//! Where each target starts: the project's own examples, and recordings if `TOKENWEIR_CORPUS` names their folder.

use std::path::Path;

use serde_json::{Value, json};
use tokenweir::simulator::{Request, Step, Thought, ToolCall, Turn};

const BEDROCK_STREAM: &str = r#"messageStart {"role":"assistant"}
contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"text":"Hm","signature":"c2ln"}}}
contentBlockDelta {"contentBlockIndex":1,"delta":{"text":"Hi"}}
contentBlockStop {"contentBlockIndex":1}
contentBlockStart {"contentBlockIndex":2,"start":{"toolUse":{"toolUseId":"t1","name":"patch"}}}
contentBlockDelta {"contentBlockIndex":2,"delta":{"toolUse":{"input":"{\"input\":\"a\"}"}}}
messageStop {"stopReason":"tool_use"}
metadata {"usage":{"inputTokens":3,"outputTokens":4}}"#;

/// A relative folder is the repository's.
pub fn files(folder: impl AsRef<Path>) -> Vec<Vec<u8>> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder).read_dir().unwrap();
    entries.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok()).collect()
}

fn recordings() -> impl Iterator<Item = Value> {
    let folder = std::env::var_os("TOKENWEIR_CORPUS").map(|folder| Path::new(&folder).join("wire/exchanges"));
    folder.into_iter().flat_map(files).map(|file| serde_json::from_slice(&file).unwrap())
}

pub fn requests() -> Vec<Vec<u8>> {
    let recorded = recordings().map(|exchange| exchange["request"]["body"].to_string().into());
    files("fuzz/seeds/requests").into_iter().chain(recorded).collect()
}

pub fn answers() -> Vec<Vec<u8>> {
    let turn = Turn {
        thought: Some(Thought { text: "Hm".into(), signature: "c2ln".into() }),
        calls: vec![ToolCall { id: "t1".into(), name: "patch".into(), arguments: json!({ "input": "北京\n" }) }],
        ..Turn::default()
    };
    let paths =
        ["/chat/completions", "/responses", "/messages", "/m:generateContent", "/m:streamGenerateContent", "/converse"];
    let simulated = paths.into_iter().flat_map(|path| [(path, false), (path, !path.ends_with("converse"))]).map(
        |(path, stream)| {
            let request = Request {
                sequence: 0,
                peer: ([127, 0, 0, 1], 0).into(),
                version: Default::default(),
                method: Default::default(),
                path: path.into(),
                query: None,
                headers: Default::default(),
                body: json!({ "stream": stream, "stream_options": { "include_usage": true } }).to_string().into(),
            };
            let sent = |step| if let Step::Send(bytes) = step { bytes.to_vec() } else { Vec::new() };
            turn.reply(&request).steps.into_iter().flat_map(sent).collect()
        },
    );
    let recorded = recordings().filter_map(|exchange| Some(exchange["response"]["body"].as_str()?.into()));
    simulated.chain(recorded).chain([BEDROCK_STREAM.into()]).chain(files("tests/data")).collect()
}

pub fn prompts() -> Vec<Vec<u8>> {
    let pairs = files("tests/data/pairs").concat();
    let lines: Vec<_> = pairs.split_inclusive(|byte| *byte == b'\n').collect();
    let private = "Mail ada@example.com, +1 415 555 2671.\n电话13800138000，证件11010519491231002X\n4111 1111 1111 1111 sk-abcdefghijklmnopqrstuvwx";
    lines.chunks(8).map(<[_]>::concat).chain([private.into()]).collect()
}

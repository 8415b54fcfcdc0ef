//! PDF. The library panics, loops or runs out of stack on odd files, so it runs in a child process with limits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, Stdio};

use pdf_extract::{Document, MediaBox, OutputDev, OutputError, Transform, output_doc_page};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::layout::{Glyph, Page, markdown};
use super::{Parsed, Reading};
use crate::knowledge::{Error, Result};

const CPU_SECONDS: u64 = 300;
const MEMORY_BYTES: u64 = 4 << 30;

pub fn read_in_child(path: &Path) -> Result<Reading> {
    let child = std::env::current_exe().and_then(|program| {
        Command::new(program)
            .args(["kb", "read-pdf", "--"])
            .arg(path)
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .output()
    });
    let child = child.map_err(|cause| Error(format!("its reader cannot be started: {cause}")))?;
    match serde_json::from_slice::<std::result::Result<Reading, String>>(&child.stdout) {
        Ok(outcome) => outcome.map_err(Error),
        Err(_) => Err(Error(format!(
            "it is damaged or too complex (its reader ended with {}); export it again",
            child.status
        ))),
    }
}

/// The child's side, which limits this process and returns what it should print.
pub fn read_pdf_here(path: &Path) -> serde_json::Result<String> {
    for (resource, most) in [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY_BYTES), (Resource::Core, 0)] {
        let _already_lower = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    serde_json::to_string(&read(path))
}

fn read(path: &Path) -> std::result::Result<Reading, String> {
    let mut document = Document::load(path).map_err(|cause| format!("it is damaged ({cause}); export it again"))?;
    if document.is_encrypted() && document.decrypt("").is_err() {
        return Err("it needs a password; save a copy without one".to_owned());
    }
    let (mut pages, mut failed) = (Vec::new(), Vec::new());
    for number in document.get_pages().into_keys() {
        let mut page = Page::default();
        if !matches!(catch_unwind(AssertUnwindSafe(|| output_doc_page(&document, &mut page, number))), Ok(Ok(()))) {
            failed.push(number);
        }
        pages.push(page);
    }
    let problem = failed.first().map(|first| {
        let count = format!("{} of its {} pages, from page {first}", failed.len(), pages.len());
        format!("{count}, are damaged or use a font that cannot be decoded; export it again")
    });
    let is_empty = pages.is_empty();
    match markdown(pages) {
        _ if is_empty => Err("it is damaged (it has no pages); export it again".to_owned()),
        text if text.contains(char::is_alphanumeric) => {
            Ok(Reading { problems: problem.into_iter().collect(), ..Parsed { text, ..Parsed::default() }.into() })
        }
        _ => Err(problem.unwrap_or_else(|| "it has no text, so it is probably a scan; run OCR on it".to_owned())),
    }
}

type Done = std::result::Result<(), OutputError>;

impl OutputDev for Page {
    fn output_character(&mut self, at: &Transform, width: f64, spacing: f64, font_size: f64, text: &str) -> Done {
        let (across, up) = (at.m11.hypot(at.m12), at.m21.hypot(at.m22));
        let advance = (width * font_size + spacing) * across;
        self.add(&Glyph { x: at.m31, y: at.m32, advance, size: (font_size * up).abs(), text });
        Ok(())
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Done {
        Ok(())
    }

    fn end_page(&mut self) -> Done {
        Ok(())
    }

    fn begin_word(&mut self) -> Done {
        Ok(())
    }

    fn end_word(&mut self) -> Done {
        Ok(())
    }

    fn end_line(&mut self) -> Done {
        Ok(())
    }
}

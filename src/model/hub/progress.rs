//! Shows a download's progress on standard error: a bar on a terminal, and a few plain lines elsewhere.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left";
const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub fn new(file: &'static str, total_bytes: Option<u64>) -> Self {
        let bar = total_bytes.map_or_else(ProgressBar::no_length, ProgressBar::new);
        if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
            bar.set_style(style.progress_chars("=> "));
        }
        Self { bar: bar.with_message(file).with_finish(ProgressFinish::AndClear), last_line: Instant::now() }
    }

    /// Returns the bytes so far.
    pub fn advance(&mut self, bytes: usize) -> u64 {
        self.bar.inc(bytes as u64);
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            let total = self.bar.length().map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
            say(&format!("{}: {}{total}", self.bar.message(), HumanBytes(self.bar.position())));
        }
        self.bar.position()
    }
}

pub fn say(line: &str) {
    // A closed standard error is no reason to give up a download.
    let _ = writeln!(io::stderr(), "{line}");
}

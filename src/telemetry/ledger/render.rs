//! A report as a table, as CSV or as JSON. Names came from clients, and stay text in each.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Format, Line, Names, Report, Totals};
use crate::money::Usd;

#[derive(Serialize)]
struct Document<'a, Extra> {
    from: Timestamp,
    to: Timestamp,
    rows: Vec<JsonLine<'a>>,
    total: JsonLine<'a>,
    #[serde(flatten)]
    extra: Extra,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    #[serde(flatten)]
    names: BTreeMap<&'static str, Option<&'a str>>,
    #[serde(flatten)]
    totals: Totals,
    forecast_usd: Option<Usd>,
}

/// The columns that are counts come first.
const COUNTS: usize = 12;

impl Report {
    /// In the query's format. The fields of `extra` are added to JSON.
    pub fn render(&self, extra: impl Serialize) -> String {
        match self.query.format {
            Format::Table => self.table(),
            Format::Csv => self.csv(),
            Format::Json => self.json(extra),
        }
    }

    fn labels(&self) -> impl Iterator<Item = &'static str> {
        self.query.by.iter().map(|dimension| dimension.label())
    }

    fn json(&self, extra: impl Serialize) -> String {
        let rows = self.rows.iter().map(|(names, line)| self.json_line(names, line)).collect();
        let none = Names::new();
        let total = self.json_line(&none, &self.total);
        let document = Document { from: self.period.start, to: self.period.end, rows, total, extra };
        serde_json::to_string(&document).unwrap_or_default() + "\n"
    }

    fn json_line<'a>(&self, names: &'a Names, line: &Line) -> JsonLine<'a> {
        let names = self.labels().zip(names.iter().map(Option::as_deref)).collect();
        JsonLine { names, totals: line.totals, forecast_usd: line.forecast }
    }

    /// The byte-order mark is what makes Excel read UTF-8.
    fn csv(&self) -> String {
        let counts = Totals::COLUMNS.into_iter().take(COUNTS);
        let header: Vec<_> = self.labels().chain(counts).chain(["cost_usd", "saved_usd", "forecast_usd"]).collect();
        let mut csv = header.join(",") + "\r\n";
        for (names, Line { totals, forecast }) in &self.rows {
            let names = names.iter().zip(&self.query.by).map(|(name, dimension)| match (name, dimension) {
                (None, _) => String::new(),
                (Some(time), super::Dimension::Time(_)) => time.to_string(),
                (Some(name), _) => csv_text(name),
            });
            let counts = totals.to_columns().into_iter().take(COUNTS).map(|count| count.to_string());
            let amounts = [Some(totals.cost_usd), Some(totals.saved_usd), *forecast];
            let amounts = amounts.map(|amount| amount.map(|amount| amount.to_string()).unwrap_or_default());
            csv += &(names.chain(counts).chain(amounts).collect::<Vec<_>>().join(",") + "\r\n");
        }
        if csv.is_ascii() { csv } else { format!("\u{feff}{csv}") }
    }

    fn table(&self) -> String {
        let figures = |Line { totals, forecast }: &Line| {
            let counts = [totals.requests, totals.input_tokens, totals.output_tokens, totals.cache_hits];
            let amounts = [Some(totals.cost_usd), Some(totals.saved_usd), *forecast].into_iter().flatten();
            counts.into_iter().map(|count| count.to_string()).chain(amounts.map(dollars)).collect::<Vec<_>>()
        };
        let headings = ["requests", "input", "output", "cache hits", "cost", "saved"];
        let headings = self.labels().chain(headings).chain(self.total.forecast.map(|_| "forecast"));
        let mut lines: Vec<Vec<_>> = vec![headings.map(str::to_uppercase).collect()];
        for (names, line) in &self.rows {
            lines.push(
                names.iter().map(|name| name.as_deref().map_or("-".into(), visible)).chain(figures(line)).collect(),
            );
        }
        let named = self.query.by.len();
        lines.push(
            (0..named)
                .map(|column| if column == 0 { "TOTAL" } else { "" }.into())
                .chain(figures(&self.total))
                .collect(),
        );

        let width = |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.width()).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        let [from, to] = [self.period.start, self.period.end]
            .map(|at| at.to_zoned_datetime(self.query.zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string());
        let mut table = format!("From {from} until {to}\n\n");
        for line in &lines {
            let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.width());
                if column < named { format!("{cell}{padding}") } else { padding + cell }
            });
            table += &(cells.collect::<Vec<_>>().join("  ") + "\n");
        }
        let Totals { estimated_attempts, unpriced_attempts, .. } = self.total.totals;
        for (count, note) in [
            (estimated_attempts, "whose tokens are estimates"),
            (unpriced_attempts, "with no price, and so not in the cost"),
        ] {
            table.extend((count > 0).then(|| format!("Attempts {note}: {count}\n")));
        }
        table
    }
}

fn dollars(amount: Usd) -> String {
    format!("${:.4}", amount.as_f64())
}

/// Escapes what a terminal would obey or hide.
fn visible(name: &str) -> String {
    let acts = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    name.chars().map(|letter| if acts(letter) { letter.escape_default().to_string() } else { letter.into() }).collect()
}

/// A spreadsheet would take a name that does not start with a letter for a formula, a number or a date.
fn csv_text(name: &str) -> String {
    let guard = if name.starts_with(|first: char| first.is_alphabetic() || "(*/_".contains(first)) { "" } else { "'" };
    format!("\"{guard}{}\"", visible(name).replace('"', "\"\""))
}

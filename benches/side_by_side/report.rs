//! The table of medians and ratios, in Markdown.

use crate::contestants::Contestant;
use crate::measure::Figure;

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
}

struct Row {
    workload: &'static str,
    unit: &'static str,
    contestant: &'static Contestant,
    /// One for each round, in ascending order.
    values: Vec<f64>,
}

impl Row {
    fn median(&self) -> f64 {
        let count = self.values.len();
        f64::midpoint(self.values[(count - 1) / 2], self.values[count / 2])
    }

    fn measure(&self) -> (&'static str, &'static str) {
        (self.workload, self.unit)
    }
}

impl Report {
    pub fn record(&mut self, workload: &'static str, contestant: &'static Contestant, Figure { value, unit }: Figure) {
        let is_same = |row: &&mut Row| row.measure() == (workload, unit) && row.contestant.name == contestant.name;
        match self.rows.iter_mut().find(is_same) {
            Some(row) => row.values.insert(row.values.partition_point(|other| *other < value), value),
            None => {
                let last_alike = self.rows.iter().rposition(|row| row.measure() == (workload, unit));
                let position = last_alike.map_or(self.rows.len(), |last| last + 1);
                self.rows.insert(position, Row { workload, unit, contestant, values: vec![value] });
            }
        }
    }

    pub fn table(&self, peers: &[&str]) -> String {
        let mut header = ["workload", "unit", "contestant", "median", "range"].map(String::from).to_vec();
        header.extend(peers.iter().map(|peer| format!("/ {peer}")));
        let mut lines = vec![header];
        for row in &self.rows {
            let mut cells = [row.workload, row.unit, row.contestant.name].map(String::from).to_vec();
            cells.push(format!("{:.1}", row.median()));
            cells.push(format!("{:.1} to {:.1}", row.values[0], row.values[row.values.len() - 1]));
            cells.extend(peers.iter().map(|peer| self.ratio(row, peer).unwrap_or_default()));
            lines.push(cells);
        }
        markdown(&lines, 3)
    }

    fn ratio(&self, row: &Row, peer: &str) -> Option<String> {
        let peer = self.rows.iter().find(|other| other.measure() == row.measure() && other.contestant.name == peer)?;
        // Noise can push a difference, such as added latency, below zero.
        (row.median() > 0.0 && peer.median() > 0.0).then(|| format!("{:.2}", row.median() / peer.median()))
    }
}

/// The first line is the header. Columns after the first `text_columns` hold numbers, and are aligned right.
fn markdown(lines: &[Vec<String>], text_columns: usize) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or_default();
    let render = |cells: &Vec<String>| {
        let padded = cells.iter().enumerate().map(|(column, cell)| match width(column) {
            width if column < text_columns => format!("| {cell:<width$} "),
            width => format!("| {cell:>width$} "),
        });
        padded.collect::<String>() + "|\n"
    };
    let rule =
        (0..lines[0].len()).map(|column| "-".repeat(width(column) - 1) + if column < text_columns { "-" } else { ":" });
    [&lines[0], &rule.collect()].into_iter().chain(&lines[1..]).map(render).collect()
}

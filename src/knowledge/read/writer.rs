//! Writes Markdown for the readers of HTML and Word. Text goes in as it is: nothing is escaped or emphasised.

const MAX_MERGED: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Paragraph,
    Heading(usize),
    Item,
    Code,
}

#[derive(Default)]
pub struct Writer {
    out: String,
    style: Style,
    block: String,
    /// How many tables are open. One inside another is run into its cell.
    tables: usize,
    rows: Vec<Vec<String>>,
    /// For each column, the first row that a cell above no longer reaches into.
    merged_until: Vec<usize>,
    /// The further columns that the open cell covers.
    merged_across: usize,
}

impl Writer {
    pub fn text(&mut self, text: &str) {
        self.block.push_str(text);
    }

    pub fn style(&self) -> Style {
        self.style
    }

    /// Gives the open block this style. Lines of code run on until another style comes.
    pub fn begin(&mut self, style: Style) {
        if self.is_in_cell() && !matches!(style, Style::Heading(_)) {
            return self.block.push(' ');
        }
        if self.is_in_cell() {
            self.abandon_table();
        }
        if (self.style, style) == (Style::Code, Style::Code) {
            return self.block.push('\n');
        }
        let is_marked = matches!(self.style, Style::Item) && style == Style::Paragraph && self.block.trim().is_empty();
        if !is_marked {
            self.flush();
            self.style = style;
        }
    }

    pub fn open_table(&mut self) {
        if self.tables == 0 {
            self.flush();
        }
        self.tables += 1;
    }

    pub fn open_row(&mut self) {
        if self.tables == 1 {
            self.close_cell();
            self.repeat_merged_cells();
            self.rows.push(Vec::new());
        }
    }

    pub fn open_cell(&mut self) {
        if self.tables == 1 && self.rows.is_empty() {
            self.open_row();
        }
        if self.tables == 1 {
            self.close_cell();
            self.repeat_merged_cells();
            self.rows.last_mut().into_iter().for_each(|row| row.push(String::new()));
        }
        self.block.push(' ');
    }

    /// A cell that spans rows is repeated in each, which may end up in a chunk of its own.
    fn repeat_merged_cells(&mut self) {
        let number = self.rows.len();
        if let [.., above, row] = &mut self.rows[..] {
            while self.merged_until.get(row.len()).is_some_and(|until| number < *until) {
                row.push(above.get(row.len()).cloned().unwrap_or_default());
            }
        }
    }

    /// Says how many columns and rows the open cell covers, so that the others stay under their headings.
    pub fn span_cell(&mut self, columns: usize, rows: usize) {
        let Some(end) = self.rows.last().map(Vec::len).filter(|end| self.tables == 1 && *end > 0) else { return };
        self.merged_across = columns.clamp(1, MAX_MERGED) - 1;
        self.merged_until.resize(self.merged_until.len().max(end + self.merged_across), 0);
        self.merged_until[end - 1..end + self.merged_across].fill(self.rows.len() + rows.min(MAX_MERGED));
    }

    pub fn close_table(&mut self) {
        if self.tables == 1 {
            self.close_cell();
            self.repeat_merged_cells();
            self.write_rows();
        }
        self.tables = self.tables.saturating_sub(1);
    }

    pub fn finish(mut self) -> String {
        self.abandon_table();
        self.flush();
        self.out.trim_end().to_owned()
    }

    fn is_in_cell(&self) -> bool {
        self.tables > 0 && !self.rows.is_empty()
    }

    /// A table with a heading in it only lays out the page.
    fn abandon_table(&mut self) {
        self.tables = self.tables.min(1);
        self.close_table();
    }

    fn close_cell(&mut self) {
        match self.rows.last_mut().and_then(|row| row.last_mut()) {
            Some(cell) => *cell = collapse(&std::mem::take(&mut self.block)),
            None => self.flush(),
        }
        let covered = vec![String::new(); std::mem::take(&mut self.merged_across)];
        self.rows.last_mut().into_iter().for_each(|row| row.extend_from_slice(&covered));
    }

    fn write_rows(&mut self) {
        let mut rows = std::mem::take(&mut self.rows);
        self.merged_until.clear();
        rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
        // Notes and warnings are often drawn as a table with one cell of text to a row.
        let is_grid = rows.iter().any(|row| row.iter().filter(|cell| !cell.is_empty()).count() > 1);
        for (position, row) in rows.iter().enumerate() {
            let cells: Vec<_> = row.iter().map(|cell| cell.replace('|', "\\|")).collect();
            self.out += &if is_grid { format!("| {} |\n", cells.join(" | ")) } else { row.concat() + "\n" };
            if is_grid && position == 0 {
                self.out += &format!("|{}\n", "---|".repeat(row.len()));
            }
        }
        self.out += if rows.is_empty() { "" } else { "\n" };
    }

    fn flush(&mut self) {
        let (block, style) = (std::mem::take(&mut self.block), std::mem::take(&mut self.style));
        let lines = || block.lines().map(collapse).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        self.out += &match style {
            _ if block.trim().is_empty() => return,
            Style::Paragraph => lines(),
            Style::Heading(level) => format!("{} {}", "#".repeat(level.clamp(1, 6)), collapse(&block)),
            Style::Item => format!("- {}", lines()),
            Style::Code => fenced(&block),
        };
        self.out += "\n\n";
    }
}

pub fn fenced(code: &str) -> String {
    let fence = "`".repeat(code.split(|character| character != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", code.trim_start_matches('\n').trim_end())
}

pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

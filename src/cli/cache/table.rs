//! Tab-separated files, as people type them and as spreadsheets save them. A CSV reader would drop the quotes from a
//! typed prompt such as `"Hello" in French`, which makes it another question.

pub struct Row {
    /// Where it begins.
    pub line: usize,
    /// Trimmed, and without empty ones at the end. A line of JSON is one cell.
    pub cells: Vec<String>,
}

/// Leaves out empty rows.
pub fn rows(text: &str) -> Vec<Row> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rows, mut rest, mut line) = (Vec::new(), text.as_str(), 1);
    while !rest.is_empty() {
        let (mut cells, after) = row(rest);
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if !cells.is_empty() {
            rows.push(Row { line, cells });
        }
        line += rest.strip_suffix(after).map_or(0, |read| read.matches('\n').count());
        rest = after;
    }
    rows
}

fn row(mut rest: &str) -> (Vec<String>, &str) {
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    if line.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok() {
        return (vec![line.trim().to_owned()], after);
    }
    let mut cells = Vec::new();
    loop {
        let quoted = quoted_length(rest);
        let (cell, after) = rest.split_at(quoted.or_else(|| rest.find(['\t', '\n'])).unwrap_or(rest.len()));
        cells.push((cell, cell.get(1..cell.len().saturating_sub(1)).filter(|_| quoted.is_some())));
        rest = after.get(1..).unwrap_or_default();
        if !after.starts_with('\t') {
            break;
        }
    }
    // Programs quote every text, or only those that need it. Any other quotes were typed.
    let quotes_all = cells.iter().take(2).all(|(_, inner)| inner.is_some());
    let text = |(cell, inner): (&str, Option<&str>)| match inner {
        Some(inner) if quotes_all || inner.contains(['"', ',', '\t', '\n']) => inner.trim().replace("\"\"", "\""),
        _ => cell.trim().to_owned(),
    };
    (cells.into_iter().map(text).collect(), rest)
}

/// The length of the first cell, if it is in quotes and those inside it are doubled.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix('"')?;
    loop {
        rest = rest.split_once('"')?.1;
        match rest.strip_prefix('"') {
            Some(after) => rest = after,
            None => return (rest.is_empty() || rest.starts_with(['\t', '\n'])).then(|| text.len() - rest.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn saved_and_typed_cells_keep_their_text() {
        for (text, wanted) in [
            ("a\t\"one\r\ntwo\"\r\n\t\r\n b \tc\t\r\n", "1: a|one\ntwo; 4: b|c"),
            ("\"a\"\t\"b\"\t1\rc\t\"say \"\"hi\"\"\"", "1: a|b|1; 2: c|say \"hi\""),
            ("\"Hi\" in French\t\"Salut\"\n\"open\tb", "1: \"Hi\" in French|\"Salut\"; 2: \"open|b"),
            ("{\"a\":\t1}\n{x}\t退货", "1: {\"a\":\t1}; 2: {x}|退货"),
        ] {
            let rows: Vec<_> =
                super::rows(text).iter().map(|row| format!("{}: {}", row.line, row.cells.join("|"))).collect();
            assert_eq!(rows.join("; "), wanted);
        }
    }
}

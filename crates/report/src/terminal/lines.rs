//! Lines and tables that are safe to print, whatever a log or a file name holds.

use unicode_width::UnicodeWidthStr;

/// One long cell does not widen its column beyond this.
const MAX_COLUMN_WIDTH: usize = 200;

/// Text in which nothing from outside can move the cursor, forge a line or reverse one.
#[derive(Default)]
pub(super) struct Lines(String);

impl Lines {
    pub fn push(&mut self, line: impl AsRef<str>) {
        self.0 += &printable(line.as_ref().trim_end());
        self.0.push('\n');
    }

    /// Indents rows and lines their columns up. Those in `right` are aligned to the right.
    pub fn table(&mut self, rows: &[Vec<String>], right: &[usize]) {
        let mut widths = Vec::new();
        for row in rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = printable(cell).width().max(*width).min(MAX_COLUMN_WIDTH);
            }
        }
        for row in rows {
            let mut line = String::new();
            for (column, cell) in row.iter().enumerate() {
                let cell = printable(cell);
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                if right.contains(&column) {
                    line += &format!("  {padding}{cell}");
                } else {
                    line += &format!("  {cell}{padding}");
                }
            }
            self.push(line);
        }
    }

    /// A table by its columns. One without any value is left out, and a missing value is `gap`.
    pub fn columns(&mut self, mut columns: Vec<Column>, gap: &str) {
        columns.retain(|column| column.cells.iter().any(Option::is_some));
        let mut rows = vec![columns.iter().map(|column| column.title.clone()).collect()];
        for index in 0..columns.first().map_or(0, |column| column.cells.len()) {
            let cell = |column: &Column| column.cells[index].as_deref().unwrap_or(gap).to_owned();
            rows.push(columns.iter().map(cell).collect());
        }
        let right: Vec<_> = (0..columns.len()).filter(|&index| columns[index].is_number).collect();
        self.table(&rows, &right);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// A column of a table, with a cell for each item.
pub(super) struct Column {
    title: String,
    is_number: bool,
    cells: Vec<Option<String>>,
}

impl Column {
    pub fn text<T>(title: &str, items: &[T], cell: impl Fn(&T) -> Option<String>) -> Self {
        Self { title: title.to_owned(), is_number: false, cells: items.iter().map(cell).collect() }
    }

    pub fn number<T>(title: &str, items: &[T], cell: impl Fn(&T) -> Option<String>) -> Self {
        Self { is_number: true, ..Self::text(title, items, cell) }
    }
}

/// A row of a table.
pub(super) fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).to_vec()
}

/// Text that ends in `…` where it was too long.
pub(super) fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Writes control characters, and those that change the direction of text, as escapes.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// The controls, the separators of lines and paragraphs, Unicode's `Bidi_Control` characters, and
/// the two that XML forbids besides.
pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

#[test]
fn columns_line_up_by_what_a_terminal_shows() {
    let mut lines = Lines::default();
    lines.table(&[row(["富岳", "1"]), row(["a\u{202e}", "22"]), row(["é", "3"])], &[1]);
    assert_eq!(lines.into_text(), "  富岳        1\n  a\\u{202e}  22\n  é           3\n");
}

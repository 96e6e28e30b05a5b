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

    pub fn into_text(self) -> String {
        self.0
    }
}

/// A row of a table.
pub(super) fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).to_vec()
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

/// The controls, the separators of lines and paragraphs, and Unicode's `Bidi_Control` characters.
pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

#[test]
fn columns_line_up_by_what_a_terminal_shows() {
    let mut lines = Lines::default();
    lines.table(&[row(["富岳", "1"]), row(["a\u{202e}", "22"]), row(["é", "3"])], &[1]);
    assert_eq!(lines.into_text(), "  富岳        1\n  a\\u{202e}  22\n  é           3\n");
}

//! Text for a person at a terminal.

mod check;
mod compare;
mod rcp;
mod rules;
mod summary;

pub use check::{check, diagnostic, one_line};
pub use compare::comparison;
pub use rcp::reference;
pub use rules::{codes, explanation, round};
pub use summary::{scores, summary};
pub(crate) use {
    check::message_with_count,
    compare::conclusion,
    summary::{duration, preset_note, standing_name},
};

/// Lines that are safe to print: a log's control characters cannot move the cursor or forge a line.
#[derive(Default)]
struct Lines(String);

impl Lines {
    fn push(&mut self, line: impl AsRef<str>) {
        self.0 += &printable(line.as_ref().trim_end());
        self.0.push('\n');
    }

    /// Indents rows and lines their columns up. Those in `right` are aligned to the right.
    fn table(&mut self, rows: &[Vec<String>], right: &[usize]) {
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(200)).collect();
        for row in rows {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| match right
                .contains(&column)
            {
                true => format!("  {cell:>width$}"),
                false => format!("  {cell:<width$}"),
            };
            self.push(row.iter().zip(&widths).enumerate().map(pad).collect::<String>());
        }
    }
}

/// Writes control characters as escapes.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// About five significant digits, without an exponent.
pub(crate) fn figure(value: f64) -> String {
    let decimals = if value.fract() == 0.0 {
        0.0
    } else {
        (4.0 - value.abs().log10().floor()).clamp(0.0, 8.0)
    };
    format!("{value:.*}", decimals as usize)
}

//! Colour for the word that a line's verdict or level stands in.
//!
//! Views are plain text, and are made safe for a terminal before anything is painted. So no log can
//! bring colour of its own.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

/// Whether the stream is a terminal, unless `NO_COLOR`, `CLICOLOR_FORCE` or `TERM` say otherwise.
pub fn is_wanted_on(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Paints a line's first word, if it is a verdict or a level.
pub fn paint(line: &str) -> String {
    let text = line.trim_start();
    let indent = &line[..line.len() - text.len()];
    let (word, rest) = text.split_at(text.find([' ', ':', '[']).unwrap_or(text.len()));
    match style_of(word) {
        Some(style) => format!("{indent}{style}{word}{style:#}{rest}"),
        None => line.to_owned(),
    }
}

fn style_of(word: &str) -> Option<Style> {
    let colour = match word {
        "PASS" | "pass" | "reached" => AnsiColor::Green,
        "FAIL" | "error" | "aborted" | "slower" => AnsiColor::Red,
        "PROVISIONAL" | "warning" | "undecided" => AnsiColor::Yellow,
        "note" | "help" => AnsiColor::Cyan,
        "score" => return Some(Style::new().bold()),
        _ => return None,
    };
    Some(colour.on_default().bold())
}

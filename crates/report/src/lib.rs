//! Views of verdicts and scores. Each returns text or bytes; none decides anything.

#![deny(missing_docs)]

pub mod html;
pub mod json;
mod probe_words;
pub mod spreadsheet;
pub mod terminal;
mod units;
mod words;

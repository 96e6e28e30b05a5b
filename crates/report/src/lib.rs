//! Views of verdicts and scores. Each returns text or bytes; none decides anything.

#![deny(missing_docs)]

mod checked;
pub mod ci;
pub mod html;
pub mod json;
mod probe_words;
mod rank_words;
pub mod spreadsheet;
pub mod terminal;
mod terms;
mod units;
mod words;

//! Text for a person at a terminal.

mod check;
mod compare;
mod explain;
mod lines;
mod overview;
mod probe;
mod rank;
mod rcp;
mod rules;
mod speed;
mod summary;
mod training;

pub use check::{check, diagnostic, one_line};
pub use compare::comparison;
pub use explain::{glossary, term, term_names};
pub(crate) use lines::is_unprintable;
pub use lines::printable;
pub use overview::check_at_a_glance;
pub use probe::{probe, probes_at_a_glance};
pub use rank::ranking;
pub use rcp::reference;
pub use rules::{codes, explanation, round};
pub use speed::{gate, gate_pair, probe_comparison, verdict};
pub use summary::{scores, summary, summary_at_a_glance};
pub use training::{RunState, target_in_words, time_to_train};

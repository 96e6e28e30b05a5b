//! Text for a person at a terminal.

mod check;
mod compare;
mod lines;
mod probe;
mod rcp;
mod rules;
mod speed;
mod summary;

pub use check::{check, diagnostic, one_line};
pub use compare::comparison;
pub(crate) use lines::is_unprintable;
pub use lines::printable;
pub use probe::{probe, probes_at_a_glance};
pub use rcp::reference;
pub use rules::{codes, explanation, round};
pub use speed::{gate, gate_pair, probe_comparison, verdict};
pub use summary::{scores, summary};

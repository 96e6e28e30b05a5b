//! Text for a person at a terminal.

mod check;
mod compare;
mod lines;
mod rcp;
mod rules;
mod summary;

pub use check::{check, diagnostic, one_line};
pub use compare::comparison;
pub(crate) use lines::is_unprintable;
pub use lines::printable;
pub use rcp::reference;
pub use rules::{codes, explanation, round};
pub use summary::{scores, summary};

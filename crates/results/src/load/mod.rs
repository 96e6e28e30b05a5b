//! Reads from the disk everything that the verdicts on a set depend on.

mod campaign;
mod definition;
mod discover;
mod files;
mod layout;
mod power;
mod ruleset;
mod run;
mod set;

pub(crate) use campaign::{Campaign, Chosen};
pub(crate) use definition::stated_ruleset;
pub use definition::{ATTEMPTS_FOLDER, BadDefinition, read_definition};
pub use discover::NothingToCheck;
pub(crate) use discover::{Found, discover, is_description};
pub use files::read_small_text;
pub(crate) use files::{name_of, unreadable};
pub(crate) use layout::{Layout, Origin, Place, RunFolder};
pub(crate) use power::PowerLogs;
pub(crate) use ruleset::choose_ruleset;
pub use run::LoadedRun;
pub(crate) use set::{RunSet, ScalingFile};

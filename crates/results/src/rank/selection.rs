//! Which boards and sets a user asks for.

use super::Board;
use crate::SetReport;
use crate::settings::simplified;

/// What a ranking is narrowed to. Text matches any part of a name, whatever its case, spaces and
/// punctuation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// A benchmark, by the name that it has in any of the rounds.
    pub benchmark: Option<String>,
    /// Part of the submitter's name.
    pub organisation: Option<String>,
    /// Part of the system's name, or of its description's.
    pub system: Option<String>,
    /// Part of the accelerator's model.
    pub accelerator: Option<String>,
    /// The number of accelerators.
    pub accelerators: Option<u64>,
}

impl Filter {
    pub(super) fn keeps_board(&self, board: &Board) -> bool {
        let Some(wanted) = &self.benchmark else { return true };
        board.benchmark == *wanted
            || board.placings.iter().any(|placing| placing.set.benchmark == *wanted)
    }

    pub(super) fn keeps_set(&self, set: &SetReport) -> bool {
        let description = set.system.as_ref().and_then(|system| system.path.file_stem()?.to_str());
        let is_system = matches(&self.system, set.system_name())
            || description.is_some_and(|name| matches(&self.system, name));
        is_system
            && matches(&self.organisation, set.organisation())
            && matches(&self.accelerator, set.accelerator().unwrap_or_default())
            && self.accelerators.is_none_or(|wanted| set.accelerators() == Some(wanted))
    }
}

fn matches(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| simplified(name).contains(&simplified(wanted)))
}

//! Which boards and sets a user asks for.

use trainmark_rules::Ruleset;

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
    /// Part of the accelerator's model, from the start of a word: `B200` is not in `GB200`.
    pub accelerator: Option<String>,
    /// The number of accelerators.
    pub accelerators: Option<u64>,
}

impl Filter {
    pub(super) fn keeps_board(&self, board: &Board) -> bool {
        let Some(wanted) = &self.benchmark else { return true };
        Ruleset::all().any(|round| round.about(wanted).latest_name() == board.benchmark)
    }

    pub(super) fn keeps_set(&self, set: &SetReport) -> bool {
        let description = set.system.as_ref().and_then(|system| system.path.file_stem()?.to_str());
        let is_system = matches(&self.system, set.system_name())
            || description.is_some_and(|name| matches(&self.system, name));
        is_system
            && matches(&self.organisation, set.organisation())
            && self
                .accelerator
                .as_ref()
                .is_none_or(|wanted| starts_a_word(wanted, set.accelerator()))
            && self.accelerators.is_none_or(|wanted| set.accelerators() == Some(wanted))
    }
}

fn matches(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| simplified(name).contains(&simplified(wanted)))
}

fn starts_a_word(wanted: &str, name: Option<&str>) -> bool {
    let name = name.unwrap_or_default();
    let breaks = name.match_indices(|letter: char| !letter.is_alphanumeric());
    let mut starts = [0].into_iter().chain(breaks.map(|(index, _)| index));
    starts.any(|start| simplified(&name[start..]).starts_with(&simplified(wanted)))
}

//! The `[preset]` table, which says what a preset is for.

use serde::Deserialize;
use trainmark_rules::{PresetKind, Ruleset};

/// A preset that has no such table takes that of the preset it extends.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub kind: PresetKind,
    pub ruleset: Option<String>,
    #[serde(default)]
    pub per_rank: Vec<String>,
}

/// The header of a preset that was written for trainmark 0.1.0, which had no such table. There the
/// kind followed from the name, and every benchmark was one of round 1.0 or of `mini-1`.
pub(super) fn implied_header(benchmark: &str, preset: &str) -> Header {
    const ROUND: &str = "1.0.0";
    const MINI_RULESET: &str = "mini-1";
    let kind = PresetKind::of_logged(preset, None).unwrap_or(PresetKind::Mini);
    let is_in_round = Ruleset::named(ROUND).is_ok_and(|round| round.lists(benchmark));
    let ruleset = if is_in_round && preset != "mini" { ROUND } else { MINI_RULESET };
    let per_rank = match kind {
        PresetKind::Probe => vec!["batch_size".to_owned()],
        PresetKind::Mini | PresetKind::Reference => Vec::new(),
    };
    Header { kind, ruleset: Some(ruleset.to_owned()), per_rank }
}

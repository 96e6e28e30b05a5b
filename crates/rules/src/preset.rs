//! What a preset of trainmark's own trainer is for.

use serde::Deserialize;

/// The purpose of a preset, which decides its data and whether its runs can be MLPerf results.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum PresetKind {
    /// A small model on data that is part of the program.
    Mini,
    /// The full benchmark, on the user's data.
    Reference,
    /// The full architecture on generated inputs. It never yields a score.
    Probe,
}

impl PresetKind {
    /// As presets and logs write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mini => "mini",
            Self::Reference => "reference",
            Self::Probe => "probe",
        }
    }

    /// The kind of the preset that a log names, given the kind that the log states.
    ///
    /// The logs and presets of trainmark 0.1.0 state none. There the name began with the kind.
    pub fn of_logged(preset: &str, stated_kind: Option<&str>) -> Option<Self> {
        let mut kinds = [Self::Mini, Self::Reference, Self::Probe].into_iter();
        match stated_kind {
            Some(stated) => kinds.find(|kind| kind.name() == stated),
            None => kinds.find(|kind| preset.starts_with(kind.name())),
        }
    }
}

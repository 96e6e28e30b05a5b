//! Which data a run trains on.

use std::path::PathBuf;

use trainmark_rules::PresetKind;

use crate::benchmark::{Benchmark, Plan};
use crate::config::Preset;
use crate::context::Context;
use crate::prepare::Output;
use crate::refusal::{Refusal, RefusalKind};
use crate::request::Purpose;

pub(super) enum DataChoice {
    /// A folder of the user's.
    Folder(PathBuf),
    /// The mini data that is part of the program.
    Embedded,
    /// Random inputs of the right shapes.
    Generated,
}

impl DataChoice {
    pub fn new(preset: &Preset, given: Option<PathBuf>, purpose: Purpose) -> Result<Self, Refusal> {
        let name = preset.name;
        match (preset.kind, given, purpose) {
            (PresetKind::Probe, Some(_), _) => {
                let cause = format!("the {name} preset generates its inputs");
                Err(Refusal::bad_setting(cause, "leave out --data"))
            }
            (PresetKind::Mini | PresetKind::Reference, Some(folder), _) => Ok(Self::Folder(folder)),
            (PresetKind::Mini, None, _) => Ok(Self::Embedded),
            (PresetKind::Probe, None, _) | (PresetKind::Reference, None, Purpose::Probe) => {
                Ok(Self::Generated)
            }
            (PresetKind::Reference, None, Purpose::Run) => {
                let command = format!("trainmark data prepare {}", preset.benchmark);
                let remedy = match preset.ruleset.definition() {
                    Some(_) => "give --data DIR".to_owned(),
                    None => format!("give --data DIR; `{command}` makes such a folder"),
                };
                Err(Refusal::bad_setting(format!("the {name} preset needs data"), remedy))
            }
        }
    }

    /// Has the benchmark plan its run on this data.
    pub fn plan<B: Benchmark>(
        &self,
        config: &B::Config,
        context: &Context,
    ) -> Result<Plan<B>, Refusal> {
        let plan = match self {
            Self::Folder(folder) => {
                Output::check_finished(folder)?;
                B::plan(config, Some(folder), context)?
            }
            Self::Embedded => {
                let folder = B::MINI_DATA.verified_folder(B::NAME)?;
                B::plan(config, Some(&folder), context)?
            }
            Self::Generated => B::plan(config, None, context)?,
        };
        if let Some(field) = plan.workload.schedule.empty_field() {
            let cause = format!("the schedule of {} has a `{field}` of 0", B::NAME);
            let remedy = "check the data and the settings, or else the benchmark's `plan`";
            return Err(Refusal::of_kind(RefusalKind::Other, cause, remedy));
        }
        Ok(plan)
    }
}

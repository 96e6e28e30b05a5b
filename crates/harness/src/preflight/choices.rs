//! What a request asks for, as far as that follows without the machine and the data.

use std::path::PathBuf;

use trainmark_rules::PresetKind;

use super::standing::Standing;
use crate::benchmark::Benchmark;
use crate::config::{Preset, Presets, Resolved, resolve};
use crate::nvidia::{NvidiaCluster, NvidiaVariables, TakenSettings};
use crate::refusal::Refusal;
use crate::request::{Purpose, Request};

pub(super) struct Choices<'a, C> {
    pub preset: &'a Preset,
    pub resolved: Resolved<C>,
    pub standing: Standing<'a>,
    /// The machines that NVIDIA's configuration is for.
    pub cluster: Option<NvidiaCluster>,
    /// The folder of `--data`, or else of NVIDIA's variables.
    pub data: Option<PathBuf>,
}

pub(super) fn make<'a, B: Benchmark>(
    presets: &'a Presets,
    request: &Request,
    purpose: Purpose,
) -> Result<Choices<'a, B::Config>, Refusal> {
    let preset = choose_preset(presets, request, purpose)?;
    check_ruleset::<B>(preset, request)?;
    let nvidia = match &request.nvidia_variables {
        Some(values) => {
            let takes_defaults = preset.name == presets.default_of(PresetKind::Reference).name;
            NvidiaVariables::read(values, takes_defaults, B::read_nvidia_variables)?
        }
        None => TakenSettings::default(),
    };
    let passed_over = nvidia.warning();
    let resolved = resolve::<B::Config>(preset, nvidia.assignments, request)?;
    let mut standing = Standing::new::<B>(presets, preset, &resolved)?;
    for note in nvidia.notes {
        standing.note_in_log(note);
    }
    if let Some(warning) = passed_over {
        standing.warn_in_log(warning);
    }
    let data = request.data.clone().or(nvidia.data);
    Ok(Choices { preset, resolved, standing, cluster: nvidia.cluster, data })
}

/// Refuses a ruleset for which the preset cannot write a log.
fn check_ruleset<B: Benchmark>(preset: &Preset, request: &Request) -> Result<(), Refusal> {
    let Preset { name, ruleset, .. } = preset;
    let Some(wanted) = request.ruleset.filter(|wanted| wanted != ruleset) else { return Ok(()) };
    let cause =
        format!("the {name} preset of {} is under ruleset {ruleset}, not {wanted}", B::NAME);
    let remedy = if B::OTHER_ROUNDS.is_empty() {
        "leave out --ruleset".to_owned()
    } else {
        let rounds = B::OTHER_ROUNDS.join(" or ");
        format!("leave out --ruleset, or give it {rounds} with a reference preset")
    };
    Err(Refusal::bad_setting(cause, remedy))
}

fn choose_preset<'a>(
    presets: &'a Presets,
    request: &Request,
    purpose: Purpose,
) -> Result<&'a Preset, Refusal> {
    if let Some(name) = &request.preset {
        return presets.named(name);
    }
    let is_fitted = purpose == Purpose::Probe && request.fit.is_some();
    if request.nvidia_variables.is_some() || is_fitted {
        return Ok(presets.default_of(PresetKind::Reference));
    }
    Ok(presets.default_of(match purpose {
        Purpose::Run => PresetKind::Mini,
        Purpose::Probe => PresetKind::Probe,
    }))
}

//! The three scripts with which a reviewer repeats a set.

use std::path::Path;

use trainmark_results::SetReport;
use trainmark_rules::PresetKind;
use trainmark_trials::Plan;

use crate::replay::{quoted, replay};

/// The folder for the code of trainmark's own runs.
pub(crate) const OWN_NAME: &str = "trainmark";

/// A preset under one of these rulesets can be under no other, so its command need not name it.
const ONLY_CHOICES: [&str; 3] = ["1.0.0", "mini-1", "custom"];

pub(crate) struct Recipe {
    pub setup: Script,
    pub init_datasets: Script,
    pub run_and_time: Script,
    /// The `config.toml` that the scripts use.
    pub config: Option<String>,
}

pub(crate) enum Script {
    Lines(String),
    /// Only the submitter knows how to do this task.
    Unwritten(&'static str),
}

impl Script {
    /// An unwritten script fails, so that it cannot pass for one that worked.
    pub fn text(&self) -> String {
        let lines = match self {
            Self::Lines(lines) => lines.clone(),
            Self::Unwritten(task) => {
                format!("echo 'The submitter has not said how to {task}.' >&2\nexit 1")
            }
        };
        format!("#!/bin/sh\nset -eu\n{lines}\n")
    }
}

/// The version of trainmark that made the runs, if it did.
pub(crate) fn own_version(set: &SetReport) -> Option<&str> {
    set.setting("trainmark_build")?.get("version")?.as_str()
}

impl Recipe {
    /// For runs of trainmark's own trainer, whose logs say everything.
    pub fn own(set: &SetReport, version: &str, implementation: &str) -> Self {
        let logged = |key| set.setting(key)?.as_str();
        let built = |part| set.setting("trainmark_build")?.get(part)?.to_integer();
        let benchmark = quoted(&set.benchmark);
        let preset = logged("trainmark_preset").unwrap_or("mini");

        let mut run = format!(
            r#"trainmark run {benchmark} --preset {} --config "$(dirname "$0")/config.toml""#,
            quoted(preset)
        );
        if let Some(ruleset) = logged("trainmark_ruleset")
            && !ONLY_CHOICES.contains(&ruleset)
        {
            run += &format!(" --ruleset {}", quoted(ruleset));
        }
        if let Some(threads) = built("threads") {
            run += &format!(" --threads {threads}");
        }
        let launcher = match built("ranks") {
            Some(ranks @ 2..) => format!("mpirun -n {ranks} "),
            _ => String::new(),
        };
        let setup = format!(
            r#"wanted={}
[ "$(trainmark --version 2>/dev/null)" = "$wanted" ] ||
    cargo install --locked --path "$(dirname "$0")/../{implementation}/crates/cli""#,
            quoted(&format!("trainmark {version}"))
        );
        let kind = PresetKind::of_logged(preset, logged("trainmark_preset_kind"));
        let init_datasets = if kind == Some(PresetKind::Mini) {
            format!(
                "# The data is part of the program; a dry run unpacks it.\nexec {run} --dry-run"
            )
        } else {
            format!(
                r#"exec trainmark data prepare {benchmark} "$@" --out "${{DATADIR:?name the folder to fill}}""#
            )
        };
        let run_and_time = format!(r#"exec {launcher}{run} ${{DATADIR:+--data "$DATADIR"}} "$@""#);
        Self {
            setup: Script::Lines(setup),
            init_datasets: Script::Lines(init_datasets),
            run_and_time: Script::Lines(run_and_time),
            config: logged("trainmark_config").map(|settings| format!("version = 1\n{settings}")),
        }
    }

    /// For another trainer, of which at most a ledger's command is known.
    pub fn foreign(plan: Option<&Plan>, source: Option<&Path>, implementation: &str) -> Self {
        Self {
            setup: Script::Unwritten("set the system up"),
            init_datasets: Script::Unwritten("prepare the data"),
            run_and_time: match plan {
                Some(plan) => Script::Lines(replay(plan, source, implementation)),
                None => Script::Unwritten("start a run"),
            },
            config: None,
        }
    }
}

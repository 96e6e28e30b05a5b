//! The five official checkers.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_compliance::Official;
use trainmark_rcp::{Pruning, Summary};
use trainmark_results::{
    BertWork, Options, RcpReport, System, check_repository, judge_folder, judge_log, judge_package,
};
use trainmark_rules::{Code, Ruleset};

use super::transcript::{LastLine, Transcript, write_scaling};
use super::{Round, USAGES, Warnings, ruleset_of};
use crate::console::{CannotRun, Outcome};
use crate::judging::read_custom_rcps;

pub(super) fn options(ruleset: &'static Ruleset, bert_train_samples: bool) -> Options {
    let mut options = Options::default();
    options.ruleset = Some(ruleset);
    options.bert_work =
        if bert_train_samples { BertWork::TrainSamples } else { BertWork::EpochNum };
    options
}

pub(super) fn require_folder(folder: &Path) -> Result<(), CannotRun> {
    folder.read_dir().map_err(CannotRun::file("read", folder))?;
    Ok(())
}

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark compliance_checker --ruleset 1.0.0 result_0.txt"
)]
pub struct Compliance {
    filename: PathBuf,
    #[arg(long, default_value = "training", value_parser = USAGES)]
    usage: String,
    /// [default: the latest]
    #[arg(long)]
    ruleset: Option<String>,
    /// Names a round as USAGE_RULESET/common.yaml; other rule files cannot be run
    #[arg(long)]
    config: Option<PathBuf>,
    #[command(flatten)]
    warnings: Warnings,
    #[arg(long, default_value = "compliance_checker.log")]
    log_output: PathBuf,
}

impl Compliance {
    fn ruleset(&self) -> Result<&'static Ruleset, CannotRun> {
        let Some(config) = &self.config else {
            return ruleset_of(
                &self.usage,
                self.ruleset.as_deref().unwrap_or(Ruleset::latest().name),
            );
        };
        if config.ends_with("common.yaml")
            && let Some(folder) = config.parent().and_then(Path::file_name)
            && let Ok(round) = Ruleset::named(&folder.to_string_lossy())
        {
            return Ok(round);
        }
        let cause = format!("{} is not the first rule file of a round", config.display());
        let remedy = "trainmark does not run the official YAML rules; name a round with --ruleset";
        Err(CannotRun::new(cause).remedy(remedy))
    }

    pub fn execute(self) -> Outcome {
        let mut options = options(self.ruleset()?, false);
        options.warnings_fail = self.warnings.werror;
        let run = judge_log(&self.filename, &options).map_err(CannotRun::new)?;
        let passes = run.official == Official::Pass;
        let mut transcript = Transcript::open(&self.log_output, self.warnings.quiet)?;
        transcript.findings(&run.findings, &run.path, passes);
        transcript.finish(passes, LastLine { success: "SUCCESS", failure: "FAILED" })
    }
}

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark rcp_checker --rcp_version 1.0.0 results/system/bert"
)]
pub struct Rcp {
    dir: PathBuf,
    #[arg(long, default_value = "training", value_parser = USAGES)]
    rcp_usage: String,
    #[arg(long, default_value = "6.0.0")]
    rcp_version: String,
    #[arg(long, default_value = "pruned_rcps", value_parser = ["pruned_rcps", "full_rcps"])]
    rcp_pass: String,
    /// Read BERT's work from `train_samples`
    #[arg(long)]
    bert_train_samples: bool,
    /// Use these points
    #[arg(long, value_name = "FILE")]
    custom_rcps: Option<PathBuf>,
    /// List the points
    #[arg(long)]
    verbose: bool,
    #[arg(long, default_value = "rcp_checker.log")]
    log_output: PathBuf,
}

impl Rcp {
    pub fn execute(self) -> Outcome {
        require_folder(&self.dir)?;
        let mut options =
            options(ruleset_of(&self.rcp_usage, &self.rcp_version)?, self.bert_train_samples);
        options.always_rcp = true;
        options.pruning =
            if self.rcp_pass == "full_rcps" { Pruning::Full } else { Pruning::Pruned };
        options.custom_rcps = read_custom_rcps(self.custom_rcps.as_deref())?;
        let mut set = judge_folder(&self.dir, &options);
        let passes = set.passes_rcp_test();

        let mut transcript = Transcript::open(&self.log_output, false)?;
        if let Some(rcp) = &set.rcp {
            if self.verbose {
                list_points(&mut transcript, rcp);
            }
            if passes {
                let factor = rcp.norm_factor();
                transcript.info(&format!("{}; normalisation factor {factor}", rcp.explanation()));
            }
        }
        set.findings.retain(|finding| {
            matches!(finding.code, Code::RcpFailed | Code::RcpNeedsFlag | Code::RunCount)
        });
        transcript.findings(&set.findings, &set.path, passes);
        transcript
            .finish(passes, LastLine { success: "RCP test PASSED", failure: "RCP test FAILED" })
    }
}

fn list_points(transcript: &mut Transcript, rcp: &RcpReport) {
    for Summary { batch_size, mean, deviation, pruned, .. } in &rcp.points {
        let pruned = if *pruned { ", pruned" } else { "" };
        transcript
            .info(&format!("batch size {batch_size}: mean {mean}, deviation {deviation}{pruned}"));
    }
}

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark package_checker NVIDIA training 1.0.0"
)]
pub struct Package {
    folder: PathBuf,
    #[command(flatten)]
    round: Round,
    #[command(flatten)]
    warnings: Warnings,
    /// Let a failed RCP test pass
    #[arg(long)]
    rcp_bypass: bool,
    /// Read BERT's work from `train_samples`
    #[arg(long)]
    rcp_bert_train_samples: bool,
    /// Skip the check of seeds
    #[arg(long)]
    seed_checker_bypass: bool,
    #[arg(long, default_value = "package_checker.log")]
    log_output: PathBuf,
}

impl Package {
    pub fn execute(self) -> Outcome {
        require_folder(&self.folder)?;
        let mut options = options(self.round.ruleset()?, self.rcp_bert_train_samples);
        options.warnings_fail = self.warnings.werror;
        options.bypass_rcp = self.rcp_bypass;
        options.bypass_seeds = self.seed_checker_bypass;
        let mut transcript = Transcript::open(&self.log_output, self.warnings.quiet)?;
        let package = judge_package(&self.folder, &options);
        for set in &package.sets {
            for run in &set.runs {
                let passes = run.official == Official::Pass || set.is_nested;
                transcript.findings(&run.findings, &run.path, passes);
            }
            transcript.findings(&set.findings, &set.path, set.passes_officially || set.is_nested);
            write_scaling(set)?;
        }
        transcript.findings(&package.findings, &package.path, package.passes_officially);
        let last_line = LastLine {
            success: "PACKAGE CHECKER FOUND NO ERRORS, SUCCESS !",
            failure: "PACKAGE CHECKER FOUND ERRORS",
        };
        transcript.finish(package.passes_officially, last_line)
    }
}

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark system_desc_checker systems/dgx.json training 1.0.0"
)]
pub struct SystemDescription {
    filename: PathBuf,
    #[command(flatten)]
    round: Round,
    #[command(flatten)]
    warnings: Warnings,
    #[arg(long, default_value = "system_desc_checker.log")]
    log_output: PathBuf,
}

impl SystemDescription {
    pub fn execute(self) -> Outcome {
        self.filename.metadata().map_err(CannotRun::file("read", &self.filename))?;
        let system = System::read(&self.filename, Some(self.round.ruleset()?));
        let passes = system.official == Official::Pass;
        let mut transcript = Transcript::open(&self.log_output, self.warnings.quiet)?;
        transcript.findings(&system.findings, &system.path, passes);
        let name = system.text("system_name").unwrap_or_default();
        let last_line = LastLine {
            success: &format!("System description checker passed for {name}"),
            failure: &format!("System description checker failed for {name}"),
        };
        transcript.finish(passes, last_line)
    }
}

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark repo_checker NVIDIA training 5.1.0"
)]
pub struct Repository {
    folder: PathBuf,
    #[command(flatten)]
    round: Round,
    #[arg(long, default_value = "repo_checker.log")]
    log_output: PathBuf,
}

impl Repository {
    pub fn execute(self) -> Outcome {
        self.round.ruleset()?;
        require_folder(&self.folder)?;
        let findings = check_repository(&self.folder);
        let mut transcript = Transcript::open(&self.log_output, false)?;
        transcript.findings(&findings, &self.folder, false);
        let last_line = LastLine { success: "ALL CHECKS PASSED.", failure: "CHECKS FAILED." };
        transcript.finish(findings.is_empty(), last_line)
    }
}

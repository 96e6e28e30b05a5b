//! trainmark's score of a set, in which a run that fails the audit counts as failed.

use trainmark_compliance::Finding;
use trainmark_rules::{Code, Level};

use crate::RcpReport;
use crate::load::{RunSet, ScalingFile};
use crate::official::OfficialScore;
use crate::score::{Score, Spread, Standing, all_models_minutes, olympic_mean, standings};

/// With one of these errors the runs are not the set that a score would claim to be of.
const VOIDING: [Code; 2] = [Code::WrongFolder, Code::LedgerMismatch];
/// By how much a factor may have been rounded on its way into `scaling.json`.
const FACTOR_TOLERANCE: f64 = 1e-6;

/// What is wrong with the files and figures that a score is made from.
pub(super) fn check(
    set: &RunSet,
    official: &OfficialScore,
    rcp: Option<&RcpReport>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(cause) = &official.power_fault {
        let message = format!("{cause}; the official summarizer crashes on this");
        findings.push(Finding::new(Code::Power, message));
    }
    match official.weak_scaling {
        Some(weak) if weak.instance_scale.is_none() && weak.models > 0 => {
            let message =
                "the runs do not all log the same `number_of_nodes` and `accelerators_per_node`";
            findings.push(Finding::new(Code::SettingsDiffer, message).key("number_of_nodes"));
        }
        Some(_) => {}
        None => findings.extend(check_scaling(set, rcp).map(|it| it.path(&set.scaling_path()))),
    }
    findings
}

fn check_scaling(set: &RunSet, rcp: Option<&RcpReport>) -> Option<Finding> {
    match set.scaling {
        ScalingFile::Absent => None,
        ScalingFile::Unusable => {
            let message = r#"expected {"scaling_factor": a positive number}"#;
            Some(Finding::new(Code::Scaling, message).level(Level::Error))
        }
        ScalingFile::Factor(factor) => {
            let message = match rcp.filter(|rcp| rcp.passes).map(RcpReport::norm_factor) {
                Some(computed) if (factor / computed - 1.0).abs() > FACTOR_TOLERANCE => {
                    format!("the score is scaled by {factor}, but the RCP test gives {computed}")
                }
                None if factor < 1.0 => {
                    format!("the score is scaled by {factor}, but no RCP test gives less than 1")
                }
                _ => return None,
            };
            Some(Finding::new(Code::Scaling, message))
        }
    }
}

pub(super) fn compute(
    set: &RunSet,
    official: &OfficialScore,
    rcp: Option<&RcpReport>,
    findings: &[Finding],
) -> Score {
    let facts = set.facts();
    let times: Vec<_> = set.runs.iter().map(|run| run.report.minutes()).collect();
    let mut score = Score {
        official_minutes: official.minutes,
        joules: official.joules,
        weak_scaling: official.weak_scaling,
        provisional: set.runs.len() < facts.runs,
        scaling_factor: 1.0,
        spread: Spread::of(&times),
        ..Score::default()
    };
    if let Some(weak) = official.weak_scaling {
        let standing = |time: &Option<f64>| time.map_or(Standing::Failed, |_| Standing::Counted);
        score.standings = times.iter().map(standing).collect();
        if weak.instance_scale.is_some() {
            let spans: Vec<_> =
                set.runs.iter().map(|run| run.report.minutes().and(run.report.run.span)).collect();
            score.minutes = all_models_minutes(&spans, facts.runs);
        }
    } else {
        score.standings = standings(&times, facts.dropped);
        if let Some(factor) = set.scaling.factor() {
            score.scaling_factor = factor;
            let mean = olympic_mean(&times, &score.standings, facts.dropped);
            score.minutes = mean.map(|mean| mean * factor);
        }
    }
    let mut errors = findings.iter().filter(|finding| finding.level == Level::Error);
    if errors.any(|error| VOIDING.contains(&error.code)) {
        score.minutes = None;
    }
    if let (Some(minutes), Some(factor)) = (score.minutes, unapplied_factor(set, rcp)) {
        score.normalised_minutes = Some(minutes * factor);
    }
    score
}

/// The factor that the official tools would write to `scaling.json`, where there is no such file.
fn unapplied_factor(set: &RunSet, rcp: Option<&RcpReport>) -> Option<f64> {
    if !set.ruleset.normalises_scores || set.scaling != ScalingFile::Absent {
        return None;
    }
    rcp?.scaling_factor()
}

//! Where one fault explains many findings, only the fault is reported.

use std::collections::HashSet;

use trainmark_rules::{Code, Level, Ruleset};

use crate::audit::Divergence;
use crate::finding::Finding;
use crate::outline::{Outline, dialect_of};

/// Adds the audit's findings, except those about records that are already known to be wrong.
pub(crate) fn merge_audit(findings: &mut Vec<Finding>, audited: Vec<Finding>) {
    let faulty_lines: HashSet<u64> = findings
        .iter()
        .filter(|finding| finding.level == Level::Error && !finding.is_about_capture())
        .filter_map(|finding| finding.line)
        .collect();
    for finding in audited {
        let is_known = finding.line.is_some_and(|line| faulty_lines.contains(&line));
        // Why a run failed is worth saying beside whatever else is wrong with its `run_stop`.
        if is_known && finding.code != Code::RunAborted {
            continue;
        }
        if finding.code == Code::TimeAmbiguous {
            findings.retain(|known| known.code != Code::KeyRepeated || known.key != finding.key);
        }
        findings.push(finding);
    }
}

pub(crate) fn keep_causes(
    findings: &mut Vec<Finding>,
    outline: &Outline,
    ruleset: &Ruleset,
    divergence: Option<Divergence>,
) {
    if outline.records == 0 {
        let marker = dialect_of(ruleset).marker().trim_end();
        let message = format!("the file has no `{marker}` record");
        *findings = vec![Finding::new(Code::NoRecords, message)];
        return;
    }
    if let Some(cause) = several_runs(outline).or_else(|| start_missing(outline, ruleset)) {
        findings.retain(Finding::is_about_capture);
        findings.push(cause);
        return;
    }
    if let Some(divergence) = divergence
        && has(findings, Code::TargetMissed)
    {
        blame_divergence(findings, &divergence);
    }
    if findings.iter().any(|finding| is_missing(finding, "run_stop")) {
        blame_missing_end(findings);
    } else if has(findings, Code::Truncated) || has(findings, Code::RunAborted) {
        findings.retain(|finding| !is_missing(finding, "eval_accuracy"));
    }
}

fn has(findings: &[Finding], code: Code) -> bool {
    findings.iter().any(|finding| finding.code == code)
}

fn is_missing(finding: &Finding, key: &str) -> bool {
    finding.code == Code::KeyMissing && finding.key.as_deref() == Some(key)
}

fn several_runs(outline: &Outline) -> Option<Finding> {
    let second = outline.later_runs.first()?;
    let message = format!(
        "the file holds {} runs; the second starts at line {}, and `trainmark clean` splits them",
        outline.later_runs.len() + 1,
        second.line
    );
    Some(Finding::new(Code::SeveralRuns, message).line(second.line))
}

/// A log that shows training or its end, but nothing of what comes before.
fn start_missing(outline: &Outline, ruleset: &Ruleset) -> Option<Finding> {
    let lacks_all = |keys: &[&str]| keys.iter().all(|key| outline.lacks(key));
    let lacks_start = lacks_all(&["cache_clear", "init_start", "init_stop", "run_start"]);
    let shows_training =
        !lacks_all(&["block_stop", "epoch_stop", "eval_accuracy", "eval_error", "run_stop"]);
    // A user's own benchmark logs nothing before `run_start`, so there it is just that key.
    if !lacks_start || !shows_training || ruleset.definition().is_some() {
        return None;
    }
    let message = "the start of the log is missing: it has no `init_start` and no `run_start`";
    Some(Finding::new(Code::StartMissing, message).key("run_start"))
}

fn blame_divergence(findings: &mut Vec<Finding>, Divergence { mark, symptom }: &Divergence) {
    findings.retain(|finding| {
        !matches!(finding.code, Code::TargetMissed | Code::OpenQuality | Code::QualityNotFinite)
    });
    let message =
        format!("training diverged: from line {} on, the quality is {symptom}", mark.line);
    findings.push(Finding::new(Code::Diverged, message).key("eval_accuracy").at_mark(mark));
}

fn blame_missing_end(findings: &mut Vec<Finding>) {
    const CONSEQUENCES: [Code; 5] = [
        Code::KeyMissing,
        Code::TargetMissed,
        Code::TensorsMismatch,
        Code::IntervalUnpaired,
        Code::OpenQuality,
    ];
    findings.retain(|finding| !CONSEQUENCES.contains(&finding.code));
    if !has(findings, Code::Truncated) {
        let message = "the log has no `run_stop`, so the run is incomplete";
        findings.push(Finding::new(Code::RunIncomplete, message).key("run_stop"));
    }
}

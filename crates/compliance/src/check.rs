//! Reads a log past the official checker and the audit, and puts their answers together.

use std::io;

use trainmark_mllog::Log;
use trainmark_rules::{Code, Level, Ruleset};

use crate::audit::{Audit, Capture, Goal};
use crate::curve::CurveReader;
use crate::finding::{Finding, brief, has_errors};
use crate::official::Checker;
use crate::outline::{Outline, View, dialect_of, event_in};
use crate::trace::TraceReader;
use crate::{LogReport, Official, Run, causes, other_formats};

/// Judges a log under a ruleset. It fails only if the log cannot be read.
pub fn check_log(log: &mut Log, ruleset: &'static Ruleset) -> io::Result<LogReport> {
    let mut report = examine(log, ruleset, View::Whole)?;
    if ruleset.definition().is_some() {
        // The official tools never read such a log, so it does not matter what they could read.
        report.findings.retain(|finding| !finding.is_about_capture());
        report.official =
            if has_errors(&report.findings) { Official::Fail } else { Official::Pass };
    } else if report.findings.iter().any(Finding::is_about_capture) {
        take_official_view(&mut report, examine(log, ruleset, View::Official)?);
    }
    report.findings.extend(not_mlperf(ruleset, &report.run));
    report.findings.sort_by_key(|finding| (finding.level, finding.line.unwrap_or(u64::MAX)));
    Ok(report)
}

/// A flaw in the capture hides records from the official tools, so their verdict is another.
fn take_official_view(report: &mut LogReport, official: LogReport) {
    report.official = official.official;
    report.official_warns = official.official_warns;
    report.official_run = Some(official.run);
    if report.official == Official::Pass {
        for finding in &mut report.findings {
            if finding.is_about_capture() {
                finding.level = Level::Warning;
            }
        }
    }
}

/// The verdict is the official one only if the view is, or if the capture has no flaw.
fn examine(log: &mut Log, ruleset: &'static Ruleset, view: View) -> io::Result<LogReport> {
    let dialect = dialect_of(ruleset);
    let outline = Outline::read(log, dialect, view)?;
    let rules = outline.rules(ruleset);
    let goal = Goal::new(ruleset, &rules, &outline);

    let mut checker = Checker::new(ruleset, &rules, &outline, view);
    let mut capture = Capture::new(log.wrapping());
    let mut audit = Audit::new(ruleset, &rules, &goal, &outline);
    let mut curve = CurveReader::new(goal.target.as_ref());
    let mut trace = TraceReader::default();
    view.scan(log, dialect, |record| {
        checker.observe(record);
        capture.observe(record);
        if let Some(event) = event_in(record, dialect) {
            audit.observe(record, event);
            curve.observe(event);
            trace.observe(event);
        }
    })?;
    let answer = checker.finish();
    let audited = audit.finish();

    let mut findings = capture.finish();
    findings.extend(answer.findings);
    causes::merge_audit(&mut findings, audited.findings);
    match other_formats::recognise(log, &outline, ruleset)? {
        Some(finding) => findings = vec![finding],
        None => causes::keep_causes(&mut findings, &outline, ruleset, audited.divergence),
    }
    let run = Run {
        span: audited.span,
        seeds: answer.seeds,
        seeds_unreadable_at: answer.seeds_unreadable_at,
        convergence: answer.convergence,
        work_to_target: audited.work_to_target,
        first_evaluation_line: audited.first_evaluation_line,
        curve: curve.finish(outline.started, outline.batch_size()),
        trace: trace.finish(),
        settings: outline.settings,
    };
    Ok(LogReport {
        ruleset,
        official: answer.verdict,
        official_warns: answer.warns,
        findings,
        run,
        official_run: None,
    })
}

fn not_mlperf(ruleset: &Ruleset, run: &Run) -> Option<Finding> {
    let message = match ruleset.definition() {
        Some(definition) => {
            format!("`{}` is a custom benchmark, not an MLPerf result", definition.name)
        }
        None => {
            format!("the `{}` preset is not an MLPerf result", brief(&run.non_mlperf_preset()?))
        }
    };
    Some(Finding::new(Code::NotMlperf, message))
}

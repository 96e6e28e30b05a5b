//! Puts the checks of one log together, and keeps causes rather than their consequences.

use std::io;

use trainmark_mllog::Log;
use trainmark_rules::{Code, Division, Level, Ruleset, nearest};

use crate::audit::Audit;
use crate::capture::{Capture, official_reading};
use crate::convergence::ConvergenceReader;
use crate::curve::CurveReader;
use crate::engine::Engine;
use crate::finding::{Finding, brief, has_errors};
use crate::outline::{Outline, View, dialect_of};
use crate::{Run, Seed};

/// What the official compliance checker does with a log, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Official {
    Pass,
    Fail,
    /// It dies, and takes the package checker or the summarizer with it.
    Crash,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogReport {
    pub ruleset: &'static Ruleset,
    pub official: Official,
    /// Whether the official checker warns, and so would fail the log under `--werror`.
    pub official_warns: bool,
    /// Errors first, each level in file order.
    pub findings: Vec<Finding>,
    pub run: Run,
    /// Present if the official tools see less of the log than there is.
    official_run: Option<Run>,
}

impl LogReport {
    pub fn unreadable(ruleset: &'static Ruleset, error: &io::Error) -> Self {
        Self {
            ruleset,
            official: Official::Crash,
            official_warns: false,
            findings: vec![Finding::new(Code::Unreadable, format!("cannot read the log: {error}"))],
            run: Run::default(),
            official_run: None,
        }
    }

    pub fn passes(&self) -> bool {
        self.official == Official::Pass && !has_errors(&self.findings)
    }

    /// The run as the official tools see it.
    pub fn official_run(&self) -> &Run {
        self.official_run.as_ref().unwrap_or(&self.run)
    }

    /// The first error in the run itself, as opposed to how its log was captured.
    pub fn failure(&self) -> Option<&Finding> {
        self.findings
            .iter()
            .find(|finding| finding.level == Level::Error && !is_about_capture(finding))
    }

    /// The time to train, if the run counts.
    pub fn minutes(&self) -> Option<f64> {
        self.run.span.filter(|_| self.failure().is_none()).map(|span| span.minutes())
    }
}

fn is_about_capture(finding: &Finding) -> bool {
    matches!(finding.code, Code::CaptureWrapped | Code::CaptureTrailing | Code::CaptureJoined)
}

pub fn check_log(log: &mut Log, ruleset: &'static Ruleset) -> io::Result<LogReport> {
    let mut report = examine(log, ruleset, View::Whole)?;
    if ruleset.definition().is_some() {
        // The official tools never read such a log, so it does not matter what they could read.
        report.findings.retain(|finding| !is_about_capture(finding));
        report.official =
            if has_errors(&report.findings) { Official::Fail } else { Official::Pass };
    } else if report.findings.iter().any(is_about_capture) {
        let official = examine(log, ruleset, View::Official)?;
        (report.official, report.official_warns) = (official.official, official.official_warns);
        report.official_run = Some(official.run);
        if report.official == Official::Pass {
            let harmless = report.findings.iter_mut().filter(|finding| is_about_capture(finding));
            harmless.for_each(|finding| finding.level = Level::Warning);
        }
    }
    report.findings.sort_by_key(|finding| (finding.level, finding.line.unwrap_or(u64::MAX)));
    Ok(report)
}

/// The verdict is the official one only if the view is, or if the capture has no flaw.
fn examine(log: &mut Log, ruleset: &'static Ruleset, view: View) -> io::Result<LogReport> {
    let dialect = dialect_of(ruleset);
    let outline = Outline::read(log, dialect, view)?;
    let rules = outline.rules(ruleset, outline.division());
    let goal_binds = !ruleset.is_mlperf() || outline.division() != Some(Division::Open);
    let goal = if goal_binds {
        rules.target.clone()
    } else {
        outline.rules(ruleset, Some(Division::Closed)).target
    };

    let mut capture = Capture::new(dialect, log.wrapping());
    let mut engine = Engine::new(&rules, &outline);
    let mut audit = Audit::new(ruleset, &rules, goal.as_ref(), &outline);
    let mut convergence = ConvergenceReader::new(ruleset);
    let mut curve = CurveReader::new(goal.as_ref());
    let mut run = Run::default();
    view.scan(log, dialect, |record| {
        let parsable = view == View::Whole || record.trailing.is_empty();
        capture.observe(record);
        convergence.observe(record, parsable);
        let mut seeds_readable = parsable
            && (record.fault.is_none() || official_reading(record, dialect) == Official::Pass);
        // In round 0.6 a record without a value is skipped, not faulted.
        if let Some(event) =
            record.event.as_ref().filter(|_| record.fault.is_none() || !ruleset.legacy_format)
        {
            engine.observe(record, event);
            audit.observe(record, event);
            curve.observe(event);
            if event.key == "seed" {
                seeds_readable &= Seed::of(event).map(|seed| run.seeds.push(seed)).is_some();
            }
        }
        if !seeds_readable {
            run.seeds_unreadable_at.get_or_insert(record.line);
        }
    })?;

    let (mut findings, parser_verdict) = capture.finish();
    let mut breaches = engine.finish();
    breaches.extend(unknown_benchmark(&outline, ruleset));
    let official = parser_verdict.max(verdict_of(&breaches, ruleset));
    let official_warns = breaches.iter().any(|finding| finding.code == Code::KeyRepeated);
    let (audited, span) = audit.finish(goal_binds);
    findings.append(&mut breaches);
    merge_audit(&mut findings, audited);
    keep_causes(&mut findings, &outline, ruleset);

    let batch_size = outline.settings.get("global_batch_size").and_then(|size| size.value.as_f64());
    let curve = curve.finish(outline.started, batch_size);
    let run =
        Run { settings: outline.settings, span, curve, convergence: convergence.finish(), ..run };
    if let Some(definition) = ruleset.definition() {
        let message = format!("`{}` is a custom benchmark, not an MLPerf result", definition.name);
        findings.push(Finding::new(Code::NotMlperf, message));
    } else if let Some(preset) = run.non_mlperf_preset() {
        findings.push(Finding::new(
            Code::NotMlperf,
            format!("the `{}` preset is not an MLPerf result", brief(&preset)),
        ));
    }
    Ok(LogReport { ruleset, official, official_warns, findings, run, official_run: None })
}

fn verdict_of(breaches: &[Finding], ruleset: &Ruleset) -> Official {
    let crashes = |finding: &Finding| match finding.code {
        Code::UnknownBenchmark | Code::QualityNotANumber => true,
        // From round 0.7 the division names the next rule file to open.
        Code::ValueNotAllowed => {
            !ruleset.legacy_format && finding.key.as_deref() == Some("submission_division")
        }
        _ => false,
    };
    match breaches {
        _ if breaches.iter().any(crashes) => Official::Crash,
        _ if has_errors(breaches) => Official::Fail,
        _ => Official::Pass,
    }
}

fn unknown_benchmark(outline: &Outline, ruleset: &Ruleset) -> Option<Finding> {
    let (logged, division) = (outline.settings.get("submission_benchmark")?, outline.division()?);
    let name = logged.value.as_str().unwrap_or_default();
    // A definition has a rule of its own for the name.
    if ruleset.covers(division, name) || ruleset.definition().is_some() {
        return None;
    }
    let rounds: Vec<_> = Ruleset::all()
        .filter(|round| round.covers(division, name))
        .map(|round| round.name)
        .collect();
    let hint = match nearest(name, ruleset.benchmarks.iter().map(String::as_str)) {
        _ if !rounds.is_empty() => format!("these have: {}", rounds.join(", ")),
        Some(similar) => format!("did you mean `{similar}`?"),
        None => format!("it has {}", ruleset.benchmarks.join(", ")),
    };
    let message = format!(
        "ruleset {ruleset} has no {} benchmark {}; {hint}",
        division.name(),
        brief(&logged.value)
    );
    Some(
        Finding::new(Code::UnknownBenchmark, message).key("submission_benchmark").line(logged.line),
    )
}

/// Adds the audit's findings, except about records that are already known to be wrong.
fn merge_audit(findings: &mut Vec<Finding>, mut audited: Vec<Finding>) {
    audited.retain(|new| {
        let same_record = |known: &Finding| {
            known.level == Level::Error && known.line.is_some() && known.line == new.line
        };
        new.code == Code::RunAborted
            || !findings.iter().filter(|known| !is_about_capture(known)).any(same_record)
    });
    findings.retain(|known| {
        known.code != Code::KeyRepeated
            || !audited.iter().any(|new| new.code == Code::TimeAmbiguous && new.key == known.key)
    });
    findings.append(&mut audited);
}

/// Where one fault explains many findings, only the fault is reported.
fn keep_causes(findings: &mut Vec<Finding>, outline: &Outline, ruleset: &Ruleset) {
    let has = |findings: &[Finding], code| findings.iter().any(|finding| finding.code == code);
    let lacks_stop = |finding: &Finding| {
        finding.code == Code::KeyMissing && finding.key.as_deref() == Some("run_stop")
    };
    let sole_cause = if outline.records == 0 {
        let marker = dialect_of(ruleset).marker().trim_end();
        Some(Finding::new(Code::NoRecords, format!("the file has no `{marker}` record")))
    } else {
        outline.later_runs.first().map(|second| {
            let runs = outline.later_runs.len() + 1;
            let message = format!(
                "the file holds {runs} runs; the second starts at line {}, and `trainmark clean` splits them",
                second.line
            );
            Finding::new(Code::SeveralRuns, message).line(second.line)
        })
    };
    if let Some(cause) = sole_cause {
        findings.retain(|finding| is_about_capture(finding) && outline.records > 0);
        findings.push(cause);
        return;
    }
    let unfinished = findings.iter().any(lacks_stop);
    if unfinished || has(findings, Code::Truncated) || has(findings, Code::RunAborted) {
        let is_consequence = |finding: &Finding| match finding.code {
            Code::KeyMissing => unfinished || finding.key.as_deref() == Some("eval_accuracy"),
            Code::TargetMissed
            | Code::TensorsMismatch
            | Code::IntervalUnpaired
            | Code::OpenQuality => unfinished,
            _ => false,
        };
        findings.retain(|finding| !is_consequence(finding));
    }
    if unfinished && !has(findings, Code::Truncated) {
        findings.push(
            Finding::new(
                Code::RunIncomplete,
                "the log has no `run_stop`, so the run is incomplete",
            )
            .key("run_stop"),
        );
    }
}

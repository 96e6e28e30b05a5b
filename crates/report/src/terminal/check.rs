//! Findings in the manner of a compiler.

use std::path::Path;

use trainmark_compliance::{Finding, Official};
use trainmark_results::{CheckedRun, Judgement, SetReport};
use trainmark_rules::{Level, Ruleset};

use super::{Lines, printable, rcp};

pub(crate) fn message_with_count(finding: &Finding) -> String {
    match (finding.count, finding.line) {
        (2.., Some(line)) => {
            format!("{} ({} records, the first at line {line})", finding.message, finding.count)
        }
        _ => finding.message.clone(),
    }
}

fn location(finding: &Finding, subject: &Path) -> String {
    let path = finding.path.as_deref().unwrap_or(subject).display();
    finding.line.map_or(path.to_string(), |line| format!("{path}:{line}"))
}

/// A finding on one line. `subject` is the thing that was checked.
pub fn one_line(finding: &Finding, subject: &Path) -> String {
    printable(&format!(
        "{}: {} [{}]",
        location(finding, subject),
        message_with_count(finding),
        finding.code.name()
    ))
}

pub fn diagnostic(finding: &Finding, subject: &Path) -> String {
    let mut lines = Lines::default();
    describe(&mut lines, finding, subject, 0);
    lines.0
}

fn describe(lines: &mut Lines, finding: &Finding, subject: &Path, other_logs: usize) {
    lines.push(format!(
        "{}[{}]: {}",
        finding.level.name(),
        finding.code.name(),
        message_with_count(finding)
    ));
    let others = if other_logs == 0 {
        String::new()
    } else {
        format!(", and {other_logs} more of this folder's logs")
    };
    lines.push(format!("  --> {}{others}", location(finding, subject)));
    if let Some(record) = &finding.record {
        lines.push(format!("   | {record}"));
    }
    if finding.level != Level::Note {
        lines.push(format!("   = help: {}", finding.code.remedy()));
    }
    lines.push("");
}

fn describe_all(lines: &mut Lines, findings: &[Finding], subject: &Path) {
    findings.iter().for_each(|finding| describe(lines, finding, subject, 0));
}

/// The logs of a set come from one program, so a fault that they share is shown once.
fn describe_runs(lines: &mut Lines, runs: &[CheckedRun]) {
    let mut kinds: Vec<(&Finding, &Path, usize)> = Vec::new();
    for (finding, run) in
        runs.iter().flat_map(|run| run.findings.iter().map(move |finding| (finding, run)))
    {
        let is_alike = |other: &Finding| {
            (other.code, other.level, &other.key) == (finding.code, finding.level, &finding.key)
        };
        match kinds.iter_mut().find(|(other, path, _)| is_alike(other) && *path != run.path) {
            Some((_, _, others)) => *others += 1,
            None => kinds.push((finding, &run.path, 0)),
        }
    }
    kinds.sort_by_key(|(finding, _, _)| finding.level);
    kinds.into_iter().for_each(|(finding, path, others)| describe(lines, finding, path, others));
}

fn verdict(path: &Path, passes: bool, official: Official, detail: &str) -> String {
    let official = match official {
        Official::Pass => "pass",
        Official::Fail => "fail",
        Official::Crash => "fail, by crashing",
    };
    format!(
        "{} {}: {detail} (official: {official})",
        if passes { "PASS" } else { "FAIL" },
        path.display()
    )
}

/// As [`verdict`], but a user's own benchmark has no official one.
fn verdict_under(
    ruleset: &Ruleset,
    path: &Path,
    passes: bool,
    official: Official,
    detail: &str,
) -> String {
    if ruleset.definition().is_none() {
        return verdict(path, passes, official, detail);
    }
    let word = if passes { "PASS" } else { "FAIL" };
    format!("{word} {}: {detail} (not an MLPerf result)", path.display())
}

fn as_official(passes: bool) -> Official {
    if passes { Official::Pass } else { Official::Fail }
}

fn describe_set(lines: &mut Lines, set: &SetReport) {
    describe_runs(lines, &set.runs);
    describe_all(lines, &set.findings, &set.path);
    let good = set.runs.iter().filter(|run| run.passes()).count();
    let detail = format!(
        "{}, {good} of {} logs pass ruleset {}",
        set.benchmark,
        set.runs.len(),
        set.ruleset
    );
    let official = as_official(set.passes_officially);
    lines.push(verdict_under(set.ruleset, &set.path, set.passes(), official, &detail));
    if let Some(report) = &set.rcp {
        rcp::verdict(lines, report);
    }
    lines.push("");
}

pub fn check(judgement: &Judgement) -> String {
    let mut lines = Lines::default();
    for log in &judgement.logs {
        describe_all(&mut lines, &log.findings, &log.path);
        lines.push(verdict_under(
            log.ruleset,
            &log.path,
            log.passes(),
            log.official,
            &format!("ruleset {}", log.ruleset),
        ));
    }
    for system in &judgement.systems {
        describe_all(&mut lines, &system.findings, &system.path);
        lines.push(verdict(
            &system.path,
            system.findings.is_empty(),
            system.official,
            "system description",
        ));
    }
    judgement.sets.iter().for_each(|set| describe_set(&mut lines, set));
    for package in &judgement.packages {
        package.sets.iter().for_each(|set| describe_set(&mut lines, set));
        describe_all(&mut lines, &package.findings, &package.path);
    }
    describe_all(&mut lines, &judgement.findings, Path::new("."));
    for package in &judgement.packages {
        let good = package.sets.iter().filter(|set| set.passes()).count();
        let detail = format!(
            "package, {good} of {} sets pass ruleset {}",
            package.sets.len(),
            package.ruleset
        );
        lines.push(verdict(
            &package.path,
            package.passes(),
            as_official(package.passes_officially),
            &detail,
        ));
    }
    lines.0
}

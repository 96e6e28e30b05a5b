//! Findings in the manner of a compiler.

use std::path::Path;

use trainmark_compliance::{Finding, Official};
use trainmark_results::{CheckedRun, Judgement, PackageReport, SetReport, System};
use trainmark_rules::{Level, Ruleset};

use super::lines::{Lines, printable};
use super::rcp;
use crate::checked::Located;
use crate::words::message_with_count;

fn location(finding: &Finding, subject: &Path) -> String {
    let path = finding.path.as_deref().unwrap_or(subject).display();
    match finding.line {
        Some(line) => format!("{path}:{line}"),
        None => path.to_string(),
    }
}

/// A finding on one line. `subject` is the thing that was checked.
pub fn one_line(finding: &Finding, subject: &Path) -> String {
    let place = location(finding, subject);
    printable(&format!("{place}: {} [{}]", message_with_count(finding), finding.code.name()))
}

/// A finding with its record and its remedy. `subject` is the thing that was checked.
pub fn diagnostic(finding: &Finding, subject: &Path) -> String {
    let mut lines = Lines::default();
    describe(&mut lines, finding, subject, 0);
    lines.into_text()
}

/// Every finding and every verdict of a check.
pub fn check(judgement: &Judgement) -> String {
    let mut lines = Lines::default();
    for log in &judgement.logs {
        describe_log(&mut lines, log);
    }
    for system in &judgement.systems {
        describe_system(&mut lines, system);
    }
    for set in &judgement.sets {
        describe_set(&mut lines, set);
    }
    for package in &judgement.packages {
        for set in &package.sets {
            describe_set(&mut lines, set);
        }
        describe_all(&mut lines, &package.findings, &package.path);
    }
    describe_all(&mut lines, &judgement.findings, Path::new("."));
    for package in &judgement.packages {
        lines.push(package_verdict(package));
    }
    lines.into_text()
}

fn describe(lines: &mut Lines, finding: &Finding, subject: &Path, other_logs: usize) {
    let level = finding.level.name();
    lines.push(format!("{level}[{}]: {}", finding.code.name(), message_with_count(finding)));
    let mut place = location(finding, subject);
    if other_logs > 0 {
        place += &format!(", and {other_logs} more of this folder's logs");
    }
    lines.push(format!("  --> {place}"));
    if let Some(record) = &finding.record {
        lines.push(format!("   | {record}"));
    }
    if finding.level != Level::Note {
        lines.push(format!("   = help: {}", finding.code.remedy()));
    }
    lines.push("");
}

fn describe_all(lines: &mut Lines, findings: &[Finding], subject: &Path) {
    for finding in findings {
        describe(lines, finding, subject, 0);
    }
}

fn describe_runs(lines: &mut Lines, runs: &[CheckedRun]) {
    for Located { finding, subject, other_logs } in Located::in_runs(runs) {
        describe(lines, finding, subject, other_logs);
    }
}

fn verdict_line(passes: bool, path: &Path, detail: &str, aside: &str) -> String {
    let word = if passes { "PASS" } else { "FAIL" };
    format!("{word} {}: {detail} ({aside})", path.display())
}

fn official_aside(official: Official) -> &'static str {
    match official {
        Official::Pass => "official: pass",
        Official::Fail => "official: fail",
        Official::Crash => "official: fail, by crashing",
    }
}

/// A user's own benchmark has no official verdict.
fn aside_under<'a>(ruleset: &Ruleset, official: &'a str) -> &'a str {
    if ruleset.definition().is_some() { "not an MLPerf result" } else { official }
}

fn describe_log(lines: &mut Lines, log: &CheckedRun) {
    describe_all(lines, &log.findings, &log.path);
    let aside = aside_under(log.ruleset, official_aside(log.official));
    lines.push(verdict_line(log.passes(), &log.path, &format!("ruleset {}", log.ruleset), aside));
}

fn describe_system(lines: &mut Lines, system: &System) {
    describe_all(lines, &system.findings, &system.path);
    let passes = system.findings.is_empty();
    let aside = official_aside(system.official);
    lines.push(verdict_line(passes, &system.path, "system description", aside));
}

fn describe_set(lines: &mut Lines, set: &SetReport) {
    describe_runs(lines, &set.runs);
    describe_all(lines, &set.findings, &set.path);
    let good = set.runs.iter().filter(|run| run.passes()).count();
    let all = set.runs.len();
    let mut detail =
        format!("{}, {good} of {all} logs pass ruleset {}", set.benchmark, set.ruleset);
    if let Some(error) = set.first_error() {
        detail += &format!("; the set has the error {}", error.code.name());
    } else if good < all {
        detail += ", which is enough";
    }
    let official = match &set.official_failure {
        Some(reason) => format!("{}, as {reason}", official_aside(Official::Fail)),
        None => official_aside(Official::Pass).to_owned(),
    };
    lines.push(verdict_line(set.passes(), &set.path, &detail, aside_under(set.ruleset, &official)));
    if let Some(report) = &set.rcp {
        rcp::verdict(lines, report);
        rcp::basis_of_verdict(lines, set, report);
    }
    lines.push("");
}

fn package_verdict(package: &PackageReport) -> String {
    let good = package.sets.iter().filter(|set| set.passes()).count();
    let all = package.sets.len();
    let mut detail = format!("package, {good} of {all} sets pass ruleset {}", package.ruleset);
    if let Some(error) = package.findings.iter().find(|finding| finding.level == Level::Error) {
        detail += &format!("; the package has the error {}", error.code.name());
    }
    let official = if package.passes_officially { Official::Pass } else { Official::Fail };
    verdict_line(package.passes(), &package.path, &detail, official_aside(official))
}

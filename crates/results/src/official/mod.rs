//! What the official package checker and summarizer make of a set, quirks included.

mod bypass;
pub(crate) mod package;
mod power;
mod score;
pub(crate) mod seeds;

use trainmark_compliance::{LogReport, Official};
use trainmark_rules::Division;

pub(crate) use self::bypass::Bypass;
use self::power::PowerLayout;
pub(crate) use self::score::{OfficialScore, column_name};
use crate::Options;
use crate::load::{LoadedRun, RunSet};
use crate::rcp::{self, RcpReport};
use crate::run::NamedRun;

pub(crate) struct Verdict<'a> {
    /// Why the package checker fails the folder, if it does.
    pub failure: Option<String>,
    /// Whether the tools take the set for closed, and so check its seeds and convergence.
    pub is_closed: bool,
    /// Why the number of runs is wrong, if it is.
    pub wrong_count: Option<String>,
    /// A log that the tools crash on, although the rules would tolerate its failure.
    pub needless_crash: Option<&'a LoadedRun>,
    pub power: PowerLayout,
    pub seeds_bypass: Bypass,
    pub rcp_bypass: Bypass,
    pub score: OfficialScore,
}

pub(crate) fn judge<'a>(set: &'a RunSet, options: &Options) -> Verdict<'a> {
    let runs = set.official_runs();
    let power = PowerLayout::of(set);
    let failures = runs.iter().filter(|run| fails(run, &power, options)).count();
    let is_tolerable = failures <= set.facts().dropped;
    let crash = runs.iter().copied().find(|run| run.report.official == Official::Crash);
    let mut verdict = Verdict {
        failure: None,
        is_closed: match &set.place.system {
            Some(system) => system.text("division") == Some("closed"),
            None => set.division() == Some(Division::Closed),
        },
        wrong_count: wrong_count(set),
        needless_crash: if is_tolerable { crash } else { None },
        power,
        seeds_bypass: Bypass::of(set, "seed-checker-bypass", options.bypass_seeds),
        rcp_bypass: Bypass::of(set, "rcp-bypass", options.bypass_rcp),
        score: OfficialScore::of(set),
    };
    verdict.failure = if let Some(wrong_count) = &verdict.wrong_count {
        Some(wrong_count.clone())
    } else if let Some(run) = crash {
        Some(format!("the tools crash on {}", run.name()))
    } else if !is_tolerable {
        Some(format!("{failures} runs fail"))
    } else if verdict.power.crashes() {
        Some("the tools crash on the power logs".to_owned())
    } else {
        verdict.failure_as_closed(set, options)
    };
    verdict
}

impl Verdict<'_> {
    fn failure_as_closed(&self, set: &RunSet, options: &Options) -> Option<String> {
        if !self.is_closed || !(options.always_rcp || set.ruleset.checks_submission) {
            return None;
        }
        if !self.seeds_bypass.is_on && !seeds::pass(&seen_runs(set)) {
            return Some("the seed check fails".to_owned());
        }
        let is_tested = options.always_rcp || set.facts().has_rcps;
        if is_tested && !self.rcp(set, options).passes {
            return Some("the RCP test fails".to_owned());
        }
        None
    }

    /// The RCP test on the records that the official tools see.
    pub fn rcp(&self, set: &RunSet, options: &Options) -> RcpReport {
        let mut report = rcp::test(&seen_runs(set), set.ruleset, options);
        report.passes |= self.rcp_bypass.is_on && report.can_be_bypassed();
        report
    }

    /// Whether the package checker counts this run as failed.
    pub fn fails(&self, run: &LoadedRun, options: &Options) -> bool {
        fails(run, &self.power, options)
    }
}

fn fails(run: &LoadedRun, power: &PowerLayout, options: &Options) -> bool {
    log_verdict(&run.report, options) != Official::Pass || power.faulty_runs.contains(&run.path)
}

/// The compliance checker's verdict, with or without `--werror`.
pub(crate) fn log_verdict(report: &LogReport, options: &Options) -> Official {
    if options.warnings_fail && report.official_warns {
        report.official.max(Official::Fail)
    } else {
        report.official
    }
}

/// The runs as far as the official tools can read them.
pub(crate) fn seen_runs(set: &RunSet) -> Vec<NamedRun<'_>> {
    set.official_runs().into_iter().map(NamedRun::as_seen_officially).collect()
}

fn wrong_count(set: &RunSet) -> Option<String> {
    let found = set.official_runs().len();
    let required = set.facts().runs;
    let is_weak_scaling = set.place.is_weak_scaling;
    if found == required || (found > required && is_weak_scaling) {
        return None;
    }
    if required == 0 {
        return Some("the logs name no benchmark that the rules know".to_owned());
    }
    let at_least = if is_weak_scaling { "at least " } else { "" };
    let mut message = format!("{} needs {at_least}{required} runs, found {found}", set.benchmark());
    if found < set.runs.len() {
        message += &format!(" named result_*.txt, among {} logs", set.runs.len());
    }
    Some(message)
}

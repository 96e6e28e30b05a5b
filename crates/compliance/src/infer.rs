//! Works out which round a log belongs to.

use std::io;
use std::path::Path;

use chrono::{DateTime, Datelike, NaiveDate, Utc};
use trainmark_mllog::{Dialect, Log};
use trainmark_rules::{Code, Level, Ruleset};

use crate::outline::Outline;
use crate::{Finding, Official, check_log};

/// A run is taken to be for a round whose results came out within this many months of it.
const MONTHS_BEFORE_PUBLICATION: i32 = 8;

#[derive(Clone, Debug)]
pub struct Inference {
    pub ruleset: &'static Ruleset,
    reason: String,
    guess: bool,
}

impl Inference {
    /// Whether the log gave nothing to go by.
    pub fn is_guess(&self) -> bool {
        self.guess
    }

    pub fn note(&self) -> Finding {
        Finding::new(
            Code::RulesetInferred,
            format!("using ruleset {}, {}", self.ruleset, self.reason),
        )
    }
}

/// The round that the nearest folder is named after, as in `training_results_v1.0` or `v1.0`.
pub fn ruleset_in_path(path: &Path) -> Option<Inference> {
    let absolute = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
    absolute.iter().rev().filter_map(|name| name.to_str()).find_map(|name| {
        let lower = name.to_lowercase();
        let (head, version) = lower.rsplit_once('v')?;
        let family = ["hpc", "training"].into_iter().find(|family| head.contains(family));
        let version = version.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let name_of_round =
            format!("{}-{version}", family.or(head.is_empty().then_some("training"))?);
        let ruleset = Ruleset::named(&name_of_round).ok()?;
        Some(Inference { ruleset, reason: format!("from the folder name `{name}`"), guess: false })
    })
}

/// Chooses by the log's preset, its path, its date, and last by which rules it breaks least.
pub fn infer_ruleset(log: &mut Log, from_path: Option<&Inference>) -> io::Result<Inference> {
    let (outline, dialect) = Outline::sniff(log)?;
    let benchmark = outline.benchmark().unwrap_or_default().to_lowercase();
    let own = outline.text("trainmark_ruleset").and_then(|name| Ruleset::named(name).ok());
    if let Some(ruleset) = own {
        return Ok(Inference { ruleset, reason: "which the log names".to_owned(), guess: false });
    }
    let readable = || {
        Ruleset::all().filter(|round| {
            round.is_mlperf() && round.legacy_format == (dialect == Dialect::Legacy)
        })
    };
    if let Some(named) = from_path
        && (named.ruleset.lists(&benchmark) || !readable().any(|round| round.lists(&benchmark)))
    {
        return Ok(named.clone());
    }
    let mut candidates: Vec<_> = readable().filter(|round| round.lists(&benchmark)).collect();
    let known_benchmark = !candidates.is_empty();
    if !known_benchmark {
        candidates = readable().filter(|round| !round.is_hpc()).collect();
    }
    let started =
        outline.started.and_then(|time| DateTime::from_timestamp_millis(time.millis() as i64));
    let month = started.map(|time| time.format("%Y-%m").to_string());
    let by_date = candidates.iter().copied().find(|round| {
        let ahead = months_between(started, round.published.as_deref());
        ahead.is_some_and(|months| (0..MONTHS_BEFORE_PUBLICATION).contains(&months))
    });
    let mut verdicts = Vec::new();
    for &round in &candidates {
        let report = check_log(log, round)?;
        let errors = report.findings.iter().filter(|finding| finding.level == Level::Error).count();
        verdicts.push((round, report.official == Official::Pass, errors));
    }
    // Among equals the latest round is the likeliest.
    let best = verdicts.iter().rev().min_by_key(|&&(_, passes, errors)| (!passes, errors));
    let dated = verdicts.iter().find(|verdict| Some(verdict.0) == by_date);
    let &(ruleset, passes, _) = dated.or(best).expect("every line format has a round");
    let mut reason = match month.filter(|_| dated.is_some()) {
        Some(month) => format!("the round after the run's date ({month})"),
        None if known_benchmark => format!("the latest round that fits this {benchmark} log best"),
        None => "as the log names no known benchmark; one of your own needs --define".to_owned(),
    };
    let others: Vec<_> = verdicts
        .iter()
        .filter(|verdict| verdict.1 != passes)
        .map(|verdict| verdict.0.name)
        .collect();
    if !others.is_empty() {
        reason += &format!(
            "; the log would {} under {}",
            if passes { "fail" } else { "pass" },
            others.join(", ")
        );
    }
    Ok(Inference { ruleset, reason, guess: !known_benchmark })
}

/// `published` is a month, such as `2021-06`.
fn months_between(started: Option<DateTime<Utc>>, published: Option<&str>) -> Option<i32> {
    let started = started?;
    let published = NaiveDate::parse_from_str(&format!("{}-01", published?), "%Y-%m-%d").ok()?;
    let years = published.year() - started.year();
    Some(12 * years + published.month() as i32 - started.month() as i32)
}

//! Works out which round a log belongs to.

use std::io;
use std::path::Path;

use chrono::{DateTime, Datelike, Months, NaiveDate};
use trainmark_mllog::{Dialect, Log};
use trainmark_rules::{Code, Level, Ruleset};

use crate::outline::Outline;
use crate::{Finding, Official, check_log};

/// A run is taken to be for a round whose results came out within this many months of it.
const MONTHS_BEFORE_PUBLICATION: u32 = 8;
/// The words beside the round in the names of MLCommons' repositories.
const REPOSITORY_WORDS: &[&str] = &["training", "hpc"];
/// The words beside the round in the names that people give their own folders.
const SUBMITTERS_WORDS: &[&str] = &["mlperf", "submission", "results", "round", "runs", "logs"];

/// A choice of ruleset, with its reason.
#[derive(Clone, Debug)]
pub struct Inference {
    /// The ruleset that was chosen.
    pub ruleset: &'static Ruleset,
    reason: String,
    is_guess: bool,
}

impl Inference {
    /// Whether the log gave nothing to go by.
    pub fn is_guess(&self) -> bool {
        self.is_guess
    }

    /// The finding that tells the user of the choice.
    pub fn note(&self) -> Finding {
        let message = format!("using ruleset {}, {}", self.ruleset, self.reason);
        Finding::new(Code::RulesetInferred, message)
    }
}

/// The round that the nearest folder is named after.
///
/// Such names are `v1.0`, `training_results_v1.0` and, failing those, the likes of `submission-5.1`.
/// `pytorch_v2.1` is not one.
pub fn ruleset_in_path(path: &Path) -> Option<Inference> {
    let absolute = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
    for words in [REPOSITORY_WORDS, SUBMITTERS_WORDS] {
        for name in absolute.iter().rev().filter_map(|name| name.to_str()) {
            if let Some(ruleset) = round_in_name(&name.to_lowercase(), words) {
                let reason = format!("from the folder name `{name}`");
                return Some(Inference { ruleset, reason, is_guess: false });
            }
        }
    }
    None
}

/// A version is that of a round if the name starts with it, or has one of the `words` too.
fn round_in_name(name: &str, words: &[&str]) -> Option<&'static Ruleset> {
    let family = if name.contains("hpc") { "hpc" } else { "training" };
    let round =
        |version: &str| Ruleset::named(&format!("{family}-{}", version.trim_matches('.'))).ok();
    let ends_version = |letter: char| !letter.is_ascii_digit() && letter != '.';
    if words.iter().any(|word| name.contains(word)) {
        name.split(ends_version).find_map(round)
    } else {
        round(name.strip_prefix('v')?.split(ends_version).next()?)
    }
}

/// How a log fares under one round.
struct Fit {
    round: &'static Ruleset,
    passes: bool,
    errors: usize,
}

/// Chooses by the log's preset, its path, its date, and last by which rules it breaks least.
pub fn infer_ruleset(log: &mut Log, from_path: Option<&Inference>) -> io::Result<Inference> {
    let (outline, dialect) = Outline::sniff(log)?;
    if let Some(Ok(ruleset)) = outline.text("trainmark_ruleset").map(Ruleset::named) {
        let reason = "which the log names".to_owned();
        return Ok(Inference { ruleset, reason, is_guess: false });
    }
    let benchmark = outline.meant_benchmark();
    let mut candidates = rounds_in(dialect);
    let is_known = candidates.iter().any(|round| round.lists(&benchmark));
    if let Some(named) = from_path
        && (named.ruleset.lists(&benchmark) || !is_known)
    {
        return Ok(named.clone());
    }
    candidates.retain(|round| if is_known { round.lists(&benchmark) } else { !round.is_hpc() });

    let mut fits = Vec::new();
    for round in candidates {
        let report = check_log(log, round)?;
        let errors = report.findings.iter().filter(|finding| finding.level == Level::Error).count();
        fits.push(Fit { round, passes: report.official == Official::Pass, errors });
    }
    let dated = by_date(&fits, &outline);
    // A log that fails in every round, such as one that was cut short, fits none in particular.
    let is_guess = !is_known || (dated.is_none() && fits.iter().all(|fit| !fit.passes));
    let (chosen, mut reason) = match dated {
        Some(dated) => dated,
        None if is_known => {
            (best_fit(&fits), format!("the latest round that fits this {benchmark} log best"))
        }
        None => {
            let reason = "as the log names no known benchmark; one of your own needs --define";
            (best_fit(&fits), reason.to_owned())
        }
    };
    reason += &other_verdicts(&fits, chosen);
    Ok(Inference { ruleset: chosen.round, reason, is_guess })
}

fn rounds_in(dialect: Dialect) -> Vec<&'static Ruleset> {
    let is_legacy = dialect == Dialect::Legacy;
    Ruleset::all().filter(|round| round.is_mlperf() && round.legacy_format == is_legacy).collect()
}

/// Among equals the latest round is the likeliest.
fn best_fit(fits: &[Fit]) -> &Fit {
    let best = fits.iter().rev().min_by_key(|fit| (!fit.passes, fit.errors));
    best.expect("every line format has a round")
}

/// The round that was published next after the run, and the reason in words.
fn by_date<'a>(fits: &'a [Fit], outline: &Outline) -> Option<(&'a Fit, String)> {
    let started = DateTime::from_timestamp_millis(outline.started?.millis() as i64)?;
    let month = started.date_naive().with_day(1)?;
    let soon = month..month.checked_add_months(Months::new(MONTHS_BEFORE_PUBLICATION))?;
    let is_soon = |fit: &&Fit| publication(fit.round).is_some_and(|date| soon.contains(&date));
    let reason = format!("the round after the run's date ({})", month.format("%Y-%m"));
    Some((fits.iter().find(is_soon)?, reason))
}

fn publication(round: &Ruleset) -> Option<NaiveDate> {
    format!("{}-01", round.published.as_ref()?).parse().ok()
}

/// Names the rounds under which the verdict would be another, as the end of a sentence.
fn other_verdicts(fits: &[Fit], chosen: &Fit) -> String {
    let others = fits.iter().filter(|fit| fit.passes != chosen.passes);
    let names: Vec<_> = others.map(|fit| fit.round.name).collect();
    if names.is_empty() {
        return String::new();
    }
    let verdict = if chosen.passes { "fail" } else { "pass" };
    format!("; the log would {verdict} under {}", names.join(", "))
}

#[test]
fn a_folder_names_a_round_only_if_it_says_so() {
    for (name, round) in [
        ("v1.0", Some("1.0.0")),
        ("v5.1-final", Some("5.1.0")),
        ("training_results_v2.1", Some("2.1.0")),
        ("hpc_results_v3.0", Some("hpc-3.0.0")),
        ("submission_v5.1", Some("5.1.0")),
        ("mlperf-4.0.0", Some("4.0.0")),
        ("2025_round_5.0", Some("5.0.0")),
        ("pytorch_v2.1", None),
        ("result_1.0.txt", None),
        ("v100_tf2.1", None),
        ("training_results_v4.1/mlperf_4.0_box", Some("4.1.0")),
    ] {
        let inferred = ruleset_in_path(&Path::new("/absent").join(name));
        assert_eq!(inferred.map(|inferred| inferred.ruleset.name), round, "{name}");
    }
}

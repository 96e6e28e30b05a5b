//! Closed runs must each have a seed of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use trainmark_compliance::{Finding, Run};
use trainmark_rules::{Code, Level};

use crate::files::name_of;
use crate::set::Set;

/// Whether the official seed check passes. The findings also cover what it misses.
pub(crate) fn check(set: &Set, findings: &mut Vec<Finding>) -> bool {
    let whole: Vec<_> = set.runs.iter().map(|(path, log)| (path, &log.run)).collect();
    let official: Vec<_> =
        set.official_runs().map(|(path, log)| (path, log.official_run())).collect();
    let passes = missing(&official).is_none() && reused_at_one_site(&official).is_none();
    let faults: Vec<_> =
        [missing(&whole), reused_at_one_site(&whole).or_else(|| reused_anywhere(&whole))]
            .into_iter()
            .flatten()
            .collect();
    // A flawed capture can hide a seed that the run did log.
    let hidden = missing(&official).filter(|_| faults.is_empty());
    findings.extend(faults.into_iter().chain(hidden).map(|finding| finding.key("seed")));
    passes
}

/// A user's own benchmark need not log its seeds, but runs that share one are not independent.
pub(crate) fn check_custom(set: &Set) -> Option<Finding> {
    let runs: Vec<_> = set.runs.iter().map(|(path, log)| (path, &log.run)).collect();
    Some(reused_anywhere(&runs)?.key("seed").level(Level::Warning))
}

fn missing(runs: &[(&PathBuf, &Run)]) -> Option<Finding> {
    let mut faulty =
        runs.iter().filter(|(_, run)| run.seeds.is_empty() || run.seeds_unreadable_at.is_some());
    let (path, run) = faulty.next()?;
    let others = match faulty.count() {
        0 => String::new(),
        count => format!(", nor in {count} more runs"),
    };
    let finding = |message| Finding::new(Code::SeedMissing, message).path(path);
    Some(match run.seeds_unreadable_at {
        Some(line) => {
            finding(format!("the official seed check cannot get past this line{others}")).line(line)
        }
        None => finding(format!("there is no `seed` in {}{others}", name_of(path))),
    })
}

fn reused(seed: i128, first: &Path, second: &Path) -> Finding {
    let place = if first == second {
        "twice in".to_owned()
    } else {
        format!("in {} and in", name_of(first))
    };
    Finding::new(Code::SeedReused, format!("the seed {seed} is logged {place} {}", name_of(second)))
}

fn reused_at_one_site(runs: &[(&PathBuf, &Run)]) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    let mut seeds =
        runs.iter().flat_map(|&(path, run)| run.seeds.iter().map(move |seed| (path, seed)));
    seeds.find_map(|(path, seed)| Some(reused(seed.value, seen.insert(seed, path)?, path)))
}

/// Ranks may derive overlapping seeds by chance, so only runs with all the same seeds count.
fn reused_anywhere(runs: &[(&PathBuf, &Run)]) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    runs.iter().find_map(|&(path, run)| {
        let values: BTreeSet<_> = run.seeds.iter().map(|seed| seed.value).collect();
        Some(reused(*values.first()?, seen.insert(values, path)?, path))
    })
}

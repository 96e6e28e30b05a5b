//! The official seed check: each run logs a seed, and no line of source logs one twice.

use std::collections::BTreeMap;

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::run::NamedRun;

pub(super) fn pass(runs: &[NamedRun]) -> bool {
    missing(runs).is_none() && reused_at_one_site(runs).is_none()
}

pub(crate) fn missing(runs: &[NamedRun]) -> Option<Finding> {
    let mut faulty = runs
        .iter()
        .filter(|named| named.run.seeds.is_empty() || named.run.seeds_unreadable_at.is_some());
    let first = faulty.next()?;
    let others = match faulty.count() {
        0 => String::new(),
        count => format!(", nor in {count} more runs"),
    };
    let finding = |message| Finding::new(Code::SeedMissing, message).key("seed").path(first.path);
    Some(match first.run.seeds_unreadable_at {
        Some(line) => {
            finding(format!("the official seed check cannot get past this line{others}")).line(line)
        }
        None => finding(format!("there is no `seed` in {}{others}", first.name())),
    })
}

pub(crate) fn reused_at_one_site(runs: &[NamedRun]) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    for named in runs {
        for seed in &named.run.seeds {
            if let Some(earlier) = seen.insert(seed, named) {
                return Some(reused(seed.value, earlier, named));
            }
        }
    }
    None
}

pub(crate) fn reused(seed: i128, first: &NamedRun, second: &NamedRun) -> Finding {
    let message = if first.path == second.path {
        format!("the seed {seed} is logged twice in {}", first.name())
    } else {
        format!("the seed {seed} is logged in {} and in {}", first.name(), second.name())
    };
    Finding::new(Code::SeedReused, message).key("seed")
}

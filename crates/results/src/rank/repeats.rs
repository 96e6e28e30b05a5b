//! Which sets of a board have the runs of another: carried over from a round, or entered twice.

use std::collections::HashMap;

use super::{Placing, Repeat};
use crate::SetReport;
use crate::run::Fingerprint;

/// A set is a repeat if most of its runs are those of one earlier set.
pub(super) fn mark(placings: &mut [Placing]) {
    let mut in_order: Vec<_> = placings.iter_mut().filter(|placing| !placing.is_mine).collect();
    in_order.sort_by_key(|placing| {
        let set = placing.set;
        (&set.ruleset.published, set.path.as_os_str().len(), &set.path)
    });

    let mut first_holders = HashMap::<Fingerprint, &SetReport>::new();
    for placing in in_order {
        let set = placing.set;
        let fingerprints = || set.runs.iter().filter_map(|run| run.fingerprint);
        let holders: Vec<_> =
            fingerprints().filter_map(|run| first_holders.get(&run).copied()).collect();
        if let Some(&original) = holders.first() {
            let shared = holders.iter().filter(|holder| holder.path == original.path).count();
            if 2 * shared > set.runs.len() {
                let is_carried_over = original.ruleset != set.ruleset;
                placing.repeat = Some(Repeat { original, is_carried_over });
            }
        }
        for fingerprint in fingerprints() {
            first_holders.entry(fingerprint).or_insert(set);
        }
    }
}

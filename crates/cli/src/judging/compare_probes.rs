//! `compare`, on the saved JSON of probes.

use std::path::Path;

use trainmark_report::{json, terminal};
use trainmark_results::read_small_text;
use trainmark_speed::{Probe, ProbeComparison, is_probe_json, parse_probes};

use super::compare::Compared;
use crate::console::CannotRun;

/// The probes in a file, or `None` if the path is anything else, such as a log or a folder.
pub fn read(path: &Path) -> Result<Option<Vec<Probe>>, CannotRun> {
    // A pipe can be read only once, and whatever is wrong with a log is for its reader to say.
    let text = if path.is_file() { read_small_text(path).ok() } else { None };
    match text {
        Some((text, _)) if is_probe_json(&text) => {
            Ok(Some(parse_probes(&text).map_err(CannotRun::file("use", path))?))
        }
        _ => Ok(None),
    }
}

/// Compares each probe with that of the same benchmark, and of the same point of a sweep.
pub fn compare<'a>(
    compared: &mut Compared,
    a: &'a [Probe],
    b: &'a [Probe],
) -> Result<Vec<ProbeComparison<'a>>, CannotRun> {
    let is_match = |a: &Probe, b: &Probe| a.benchmark == b.benchmark && a.sweep == b.sweep;
    let mut comparisons = Vec::new();
    for in_a in a {
        match b.iter().find(|in_b| is_match(in_a, in_b)) {
            Some(in_b) => comparisons.push(ProbeComparison::of(in_a, in_b)),
            None => compared.note(format!("only A has this probe of {}", in_a.benchmark)),
        }
    }
    for in_b in b.iter().filter(|in_b| !a.iter().any(|in_a| is_match(in_a, in_b))) {
        compared.note(format!("only B has this probe of {}", in_b.benchmark));
        compared.lacks_in_a = true;
    }
    if comparisons.is_empty() {
        let cause = "A and B have no probe in common";
        return Err(CannotRun::new(cause).remedy("name probes of the same benchmark"));
    }
    compared.text = comparisons.iter().map(terminal::probe_comparison).collect();
    compared.json = json::probe_comparisons(&comparisons);
    compared.intervals = comparisons.iter().map(ProbeComparison::interval_for_gate).collect();
    Ok(comparisons)
}

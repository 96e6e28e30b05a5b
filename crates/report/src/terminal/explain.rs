//! What a term or a benchmark's name means.

use trainmark_rules::{Division, Ruleset};

use super::lines::Lines;
use crate::terms::{TERMS, Term};
use crate::words::target;

/// Every name that [`term`] knows.
pub fn term_names() -> Vec<&'static str> {
    let terms = TERMS.iter().flat_map(|term| term.names).copied();
    let benchmarks = Ruleset::all().flat_map(|ruleset| &ruleset.benchmarks).map(String::as_str);
    terms.chain(benchmarks).collect()
}

/// The meaning of a term, or what a benchmark trains. `None` if the name is neither.
pub fn term(name: &str) -> Option<String> {
    let mut lines = Lines::default();
    match Term::named(name) {
        Some(term) => describe_term(&mut lines, term),
        None => describe_benchmark(&mut lines, name)?,
    }
    Some(lines.into_text())
}

/// Every term with its meaning.
pub fn glossary() -> String {
    let mut lines = Lines::default();
    for term in TERMS {
        describe_term(&mut lines, term);
        lines.push("");
    }
    lines.push(
        "`trainmark explain` also takes a benchmark, or one of the codes in `trainmark rules`.",
    );
    lines.into_text()
}

fn describe_term(lines: &mut Lines, term: &Term) {
    lines.push(term.names[0]);
    for sentence in term.meaning.lines() {
        lines.push(format!("  {sentence}"));
    }
}

/// Rounds in which the benchmark is the same share one paragraph.
fn describe_benchmark(lines: &mut Lines, name: &str) -> Option<()> {
    let rulesets: Vec<_> = Ruleset::all().filter(|ruleset| ruleset.lists(name)).collect();
    let facts = rulesets.first()?.facts(name)?;
    let describe = |ruleset: &Ruleset| {
        let about = ruleset.about(name);
        let division = if ruleset.is_mlperf() { Division::Closed } else { Division::Open };
        let goal = ruleset.rules(Some(division), Some(name), |_| None).target;
        let range = goal.map(|goal| goal.metrics.first().map_or(goal.range, |(_, range)| *range));
        let target = target(&about, range.and_then(|range| range.threshold()));
        [format!("task: {}", about.task.unwrap_or_default()), format!("target: {target}")]
    };
    for alike in rulesets.chunk_by(|a, b| describe(a) == describe(b)) {
        let titles: Vec<_> = alike.iter().map(|ruleset| ruleset.title()).collect();
        lines.push(format!("{name} in {}", titles.join(", ")));
        for line in describe(alike[0]) {
            lines.push(format!("  {line}"));
        }
    }
    lines.push(format!("A score needs {} runs.", facts.runs));
    Some(())
}

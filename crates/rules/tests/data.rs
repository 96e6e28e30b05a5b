//! Validates the built-in data, which is what lets the library treat it as infallible.

use std::collections::BTreeSet;

use trainmark_rules::*;

fn closed(round: &str, benchmark: &str) -> Rules {
    Ruleset::named(round).unwrap().rules(Some(Division::Closed), Some(benchmark), |_| None)
}

#[test]
fn every_round_file_is_listed_and_complete() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/rounds")).unwrap();
    assert_eq!(Ruleset::all().count(), files.count());
    for round in Ruleset::all() {
        for benchmark in &round.benchmarks {
            let facts = Facts::of(benchmark).unwrap();
            assert!(facts.runs > 2 * facts.dropped, "{benchmark}");
            let division = if round.is_mlperf() { Division::Closed } else { Division::Open };
            assert_eq!(
                round.covers(division, benchmark),
                benchmark != "ncf",
                "{round} {benchmark}"
            );
            let target = round.rules(Some(division), Some(benchmark), |_| None).target;
            let has_goal =
                target.is_some_and(|t| t.range.threshold().is_some() == t.metrics.is_empty());
            assert_eq!(has_goal, !round.legacy_format, "{round} {benchmark}");
        }
    }
}

#[test]
fn a_round_changes_only_what_it_states() {
    assert!(closed("2.0", "bert").keys.contains_key("opt_epsilon"));
    assert!(!closed("2.1", "bert").keys.contains_key("opt_epsilon"));
    assert_eq!(closed("2.1", "bert").tensors.len(), 398);
    assert!(closed("3.0", "bert").tensors.is_empty());
    assert_eq!(closed("5.0", "bert").target.unwrap().range.threshold(), Some(0.72));
    assert!(closed("1.0", "rnnt").target.unwrap().range.lower_is_better());
}

#[test]
fn rulesets_answer_to_short_names() {
    for (given, name) in [("v1.0", "1.0.0"), ("1.0.0", "1.0.0"), ("HPC_v2.0", "hpc-2.0.0")] {
        assert_eq!(Ruleset::named(given).unwrap().name, name);
    }
    assert!(Ruleset::named("1.2").unwrap_err().to_string().contains("1.1.0, 2.0.0"));
}

#[test]
fn codes_are_distinct() {
    let names: BTreeSet<_> = Code::ALL.iter().map(|code| code.name()).collect();
    assert_eq!(names.len(), Code::ALL.len());
}

#[test]
fn misspellings_find_their_word() {
    assert_eq!(nearest("BERT", ["dlrm", "bert"]), Some("bert"));
    assert_eq!(nearest("zebra", ["dlrm", "bert"]), None);
}

//! The table of codes, and the rules of a round.

use trainmark_rules::{Code, Count, Division, Facts, KeyRule, Rules, Ruleset};

use super::Lines;

pub fn explanation(code: Code) -> String {
    format!(
        "{} ({})\n\n{}\n\nRemedy: {}.\n",
        code.name(),
        code.level().name(),
        code.meaning(),
        code.remedy()
    )
}

pub fn codes() -> String {
    let mut lines = Lines::default();
    lines.push("Rulesets");
    let rounds: Vec<_> = Ruleset::all()
        .map(|round| vec![round.name.to_owned(), round.benchmarks.join(", ")])
        .collect();
    lines.table(&rounds, &[]);
    lines.push("");
    lines.push("Codes");
    let row = |code: &Code| {
        [code.name(), code.level().name(), code.meaning()].map(str::to_owned).to_vec()
    };
    lines.table(&Code::ALL.iter().map(row).collect::<Vec<_>>(), &[]);
    lines.0
}

pub fn round(ruleset: &Ruleset, benchmark: Option<&str>, division: Option<Division>) -> String {
    let mut lines = Lines::default();
    for name in
        ruleset.benchmarks.iter().filter(|name| benchmark.is_none_or(|wanted| wanted == *name))
    {
        let divisions = [Division::Closed, Division::Open]
            .into_iter()
            .filter(|&each| division.is_none_or(|wanted| wanted == each));
        for division in divisions.filter(|&division| {
            ruleset.covers(division, name) && (ruleset.is_mlperf() || division == Division::Open)
        }) {
            let (runs, dropped) =
                Facts::of(name).map_or((0, 0), |facts| (facts.runs, facts.dropped));
            lines.push(format!("{name}, {} division, ruleset {ruleset}: {runs} runs, {dropped} dropped at each end", division.name()));
            let rules = ruleset.rules(Some(division), Some(name), |_| None);
            lines.table(&rows(&rules), &[]);
            for (key, value) in ruleset.cases(division, name) {
                lines.push(format!("  and if `{key}` is \"{value}\":"));
                let case = ruleset
                    .rules(Some(division), Some(name), |asked| (asked == key).then_some(value));
                let further =
                    case.keys.iter().filter(|&(key, rule)| rules.keys.get(key) != Some(rule));
                lines.table(&further.flat_map(key_rows).collect::<Vec<_>>(), &[]);
            }
            lines.push("");
        }
    }
    lines.0
}

fn row(key: &str, code: Code, rule: impl ToString) -> Vec<String> {
    vec![key.to_owned(), code.name().to_owned(), rule.to_string()]
}

fn key_rows((key, rule): (&String, &KeyRule)) -> Vec<Vec<String>> {
    let code = if rule.count == Count::Exactly(0) { Code::KeyConflict } else { Code::KeyMissing };
    let count = (rule.count != Count::Any).then(|| row(key, code, rule.count));
    count.into_iter().chain(rule.tests.iter().map(|test| row(key, test.code(), test))).collect()
}

fn rows(rules: &Rules) -> Vec<Vec<String>> {
    let mut rows: Vec<_> = rules
        .target
        .iter()
        .map(|target| row(&target.key, Code::TargetMissed, format!("some evaluation {target}")))
        .collect();
    rows.extend(rules.keys.iter().flat_map(key_rows));
    rows.extend(
        rules.either.iter().map(|group| row(&group.join(" or "), Code::KeyMissing, Count::Some)),
    );
    rows.extend(rules.tensors.iter().map(|tensor| {
        row("weights_initialization", Code::TensorsMismatch, format!("once for {tensor}"))
    }));
    rows
}

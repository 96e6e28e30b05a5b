//! The table of codes, and the rules of a round.

use trainmark_rules::{Code, Count, Division, Facts, KeyRule, Rules, Ruleset};

use super::lines::{Lines, row};

/// What a code means, what to do about it, and an example as commands for a shell.
pub fn explanation(code: Code) -> String {
    let example = code.example();
    format!(
        "{} ({})\n\n{}\n\nRemedy: {}.\n\n\
         Example: {} To try it, run this in an empty folder:\n\n\
         cat > log.txt <<'END'\n{}END\n{}\n",
        code.name(),
        code.level().name(),
        code.meaning(),
        code.remedy(),
        example.fault,
        example.log,
        example.commands
    )
}

/// Every ruleset with its benchmarks, and every code with its meaning.
pub fn codes() -> String {
    let mut lines = Lines::default();
    lines.push("Rulesets");
    let rounds = Ruleset::all().map(|round| row([round.name, &round.benchmarks.join(", ")]));
    lines.table(&rounds.collect::<Vec<_>>(), &[]);
    lines.push("");
    lines.push("Codes");
    let codes =
        Code::ALL.iter().map(|code| row([code.name(), code.level().name(), code.meaning()]));
    lines.table(&codes.collect::<Vec<_>>(), &[]);
    lines.into_text()
}

/// A round's rules, for all of its benchmarks and divisions or for those that are named.
pub fn round(ruleset: &Ruleset, benchmark: Option<&str>, division: Option<Division>) -> String {
    let mut lines = Lines::default();
    for name in &ruleset.benchmarks {
        for each in [Division::Closed, Division::Open] {
            let is_wanted = benchmark.is_none_or(|wanted| wanted == name)
                && division.is_none_or(|wanted| wanted == each);
            // The mini presets inherit a closed division that none of them is in.
            let exists =
                ruleset.covers(each, name) && (ruleset.is_mlperf() || each == Division::Open);
            if is_wanted && exists {
                describe_benchmark(&mut lines, ruleset, name, each);
            }
        }
    }
    lines.into_text()
}

fn describe_benchmark(lines: &mut Lines, ruleset: &Ruleset, name: &str, division: Division) {
    let Facts { runs, dropped, .. } = Facts::of(name).cloned().unwrap_or_default();
    lines.push(format!(
        "{name}, {} division, ruleset {ruleset}: {runs} runs, {dropped} dropped at each end",
        division.name()
    ));
    let rules = ruleset.rules(Some(division), Some(name), |_| None);
    lines.table(&rows_of(&rules), &[]);
    for (key, value) in ruleset.cases(division, name) {
        lines.push(format!("  and if `{key}` is \"{value}\":"));
        let logged = |asked: &str| (asked == key).then_some(value);
        let mut rows = Vec::new();
        for (key, rule) in &ruleset.rules(Some(division), Some(name), logged).keys {
            if rules.keys.get(key) != Some(rule) {
                rows.extend(rows_of_key(key, rule));
            }
        }
        lines.table(&rows, &[]);
    }
    lines.push("");
}

fn rule_row(key: &str, code: Code, rule: impl ToString) -> Vec<String> {
    row([key, code.name(), &rule.to_string()])
}

fn rows_of_key(key: &str, rule: &KeyRule) -> Vec<Vec<String>> {
    let mut rows = match rule.count {
        Count::Any => Vec::new(),
        Count::Exactly(0) => vec![rule_row(key, Code::KeyConflict, rule.count)],
        _ => vec![rule_row(key, Code::KeyMissing, rule.count)],
    };
    rows.extend(rule.tests.iter().map(|test| rule_row(key, test.code(), test)));
    rows
}

fn rows_of(rules: &Rules) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    if let Some(target) = &rules.target {
        rows.push(rule_row(&target.key, Code::TargetMissed, format!("some evaluation {target}")));
    }
    for (key, rule) in &rules.keys {
        rows.extend(rows_of_key(key, rule));
    }
    for group in &rules.either {
        rows.push(rule_row(&group.join(" or "), Code::KeyMissing, Count::Some));
    }
    for tensor in &rules.tensors {
        let rule = format!("once for {tensor}");
        rows.push(rule_row("weights_initialization", Code::TensorsMismatch, rule));
    }
    rows
}

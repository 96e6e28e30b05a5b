//! Each code's example that is a single log, checked in memory.

use trainmark_compliance::{LogReport, check_log, infer_ruleset};
use trainmark_mllog::Log;
use trainmark_rules::{Code, Level};

fn report_on(text: &str) -> LogReport {
    let mut log = Log::from_stream(text.as_bytes()).unwrap();
    let inferred = infer_ruleset(&mut log, None).unwrap();
    let mut report = check_log(&mut log, inferred.ruleset).unwrap();
    report.findings.push(inferred.note());
    report
}

#[test]
fn each_example_has_its_finding_and_no_other_error() {
    let mut checked = 0;
    for &code in Code::ALL {
        let example = code.example();
        if example.commands != "trainmark check log.txt" {
            continue;
        }
        let findings = report_on(&example.log).findings;
        assert!(findings.iter().any(|finding| finding.code == code), "{code:?}: {findings:#?}");
        let others = findings.iter().filter(|it| it.level == Level::Error && it.code != code);
        assert_eq!(others.count(), 0, "{code:?}: {findings:#?}");
        checked += 1;
    }
    assert!(checked > Code::ALL.len() / 2);
}

#[test]
fn the_log_that_the_examples_start_from_is_sound() {
    let report = report_on(&Code::RulesetInferred.example().log);
    assert_eq!(report.minutes(), Some(1.0));
    assert!(report.findings.iter().all(|finding| finding.level == Level::Note));
}

#[test]
fn findings_with_distinct_keys_are_all_kept() {
    let mut text = Code::RulesetInferred.example().log;
    for index in 0..5000 {
        let record = format!(
            r#":::MLLOG {{"time_ms": 1, "key": "k{index}_base_learning_rate", "value": -1, "metadata": {{}}}}"#
        );
        text += &format!("{record}\n{record}\n");
    }
    let findings = report_on(&text).findings;
    let invalid = findings.iter().filter(|finding| finding.code == Code::SettingInvalid);
    assert_eq!(invalid.map(|finding| finding.count).collect::<Vec<_>>(), [2; 5000]);
}

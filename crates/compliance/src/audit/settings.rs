//! Whether names, counts and hyperparameters have values that a real run could have had.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Count, Rules};

use crate::finding::{Finding, Findings, brief};

const COUNTS: [&str; 4] =
    ["global_batch_size", "train_samples", "eval_samples", "gradient_accumulation_steps"];
const PLACEHOLDERS: [&str; 4] = ["placeholder", "reference_implementation", "your_", "todo"];

pub(super) fn observe(
    record: &Record,
    event: &Event,
    rules: &Rules,
    eval_samples: Option<f64>,
    findings: &mut Findings,
) {
    let Event { key, value, .. } = event;
    let mut report = |code: Code, doubtful: bool, message: &dyn Fn() -> String| {
        findings
            .add(code, Some(key), || Finding::new(code, message()).at(record).warning_if(doubtful));
    };
    let found = |expected: &str| format!("`{key}`: expected {expected}, found {}", brief(value));
    match (key.as_str(), value.as_str()) {
        ("cache_clear", _) if value.as_f64() == Some(0.0) => {
            report(Code::CacheNotCleared, true, &|| {
                "caches were not cleared before the run".to_owned()
            });
        }
        ("trainmark_irregularity", Some(text)) => {
            findings.add_at(Code::Irregular, None, record, || brief(&text))
        }
        ("submission_org" | "submission_platform", None) => {
            report(Code::SettingInvalid, false, &|| found("a name"))
        }
        ("submission_org" | "submission_platform", Some(name)) => {
            if PLACEHOLDERS.iter().any(|placeholder| name.to_lowercase().contains(placeholder)) {
                report(Code::Placeholder, true, &|| found("a real name"));
            }
        }
        _ => match expectation(key, value, rules) {
            Some((expected, doubtful)) => {
                report(Code::SettingInvalid, doubtful, &|| found(expected))
            }
            None if key == "eval_samples" => {
                // Some published logs are one short of Criteo's 89 million.
                let is_off = |size: &f64| {
                    value.as_f64().is_some_and(|count| (count / size - 1.0).abs() > 1e-6)
                };
                if let Some(size) = eval_samples.filter(is_off) {
                    report(Code::SampleCount, true, &|| found(&size.to_string()));
                }
            }
            None => {}
        },
    }
}

/// What the value should have been, if it is wrong, and whether its meaning is clear all the same.
fn expectation(key: &str, value: &Value, rules: &Rules) -> Option<(&'static str, bool)> {
    let is_count = COUNTS.contains(&key);
    let is_rate = key.ends_with("base_learning_rate");
    let takes_anything =
        rules.keys.get(key).is_some_and(|rule| rule.count == Count::Once && rule.tests.is_empty());
    let is_setting = key != "run_start" && !key.starts_with("submission_");
    if !is_setting || !(is_count || is_rate || takes_anything) {
        return None;
    }
    let is_name = ["_name", "_schedule", "_func", "_preset"].iter().any(|end| key.ends_with(end));
    // A schedule without boundaries is written in many ways.
    let is_list = key.contains("boundar") || key.ends_with("_shape");
    let expected = if is_count {
        "a positive number"
    } else if is_name {
        "a name"
    } else {
        "a number"
    };
    let doubtful = match value {
        Value::Null => is_list || !(is_count || takes_anything),
        Value::Text(_) if is_name || is_list => return None,
        Value::Text(text) => {
            text.trim().parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0)
        }
        Value::List(_) | Value::Object(_) if !is_count => return None,
        _ => match value.as_f64().unwrap_or(f64::NAN) {
            number if number.is_nan() || (is_count && number <= 0.0) => false,
            number if (is_count || is_rate) && !(0.0..f64::INFINITY).contains(&number) => false,
            _ => return None,
        },
    };
    Some((expected, doubtful))
}

//! Whether names, counts and hyperparameters have values that a real run could have had.

use trainmark_mllog::{Event, EventType, Record, Value};
use trainmark_rules::{Code, Count, Facts, Level, Rules};

use crate::finding::{Finding, Findings, Mark, brief};

const PLACEHOLDERS: [&str; 4] = ["placeholder", "reference_implementation", "your_", "todo"];
const NAME_ENDINGS: [&str; 4] = ["_name", "_schedule", "_func", "_preset"];
/// Some published logs are one short of Criteo's 89 million evaluation samples.
const EVAL_SAMPLES_SLACK: f64 = 1e-6;
/// Padding, and dropping the last batch or the longest samples, change a training set a little.
const TRAIN_SAMPLES_SLACK: f64 = 0.05;

pub(super) struct Settings<'a> {
    rules: &'a Rules,
    /// The benchmark's facts, if the division holds the run to its data.
    closed_facts: Option<&'static Facts>,
    train_samples: Option<Logged>,
    /// Whether the log itself says that the run is not the official task.
    is_irregular: bool,
}

struct Logged {
    count: f64,
    mark: Mark,
}

/// What a key's value has to be.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A size on which the run depends, such as that of a batch.
    Size,
    /// A number of samples, on which no verdict or score depends.
    Samples,
    LearningRate,
    Name,
    /// A schedule or a shape. One without boundaries is written in many ways.
    List,
    /// Any other setting that the rules ask for.
    Other,
}

impl<'a> Settings<'a> {
    pub fn new(rules: &'a Rules, closed_facts: Option<&'static Facts>) -> Self {
        Self { rules, closed_facts, train_samples: None, is_irregular: false }
    }

    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        let Event { key, value, .. } = event;
        if key == "trainmark_irregularity" {
            self.is_irregular = true;
            if let Some(text) = value.as_str() {
                findings.add_at(Code::Irregular, None, record, || brief(&text));
            }
            return;
        }
        if let Some(finding) = self.fault_in(event) {
            findings.add(finding.code, Some(key), || finding.at(record));
        } else if key == "train_samples"
            && let Some(count) = value.as_f64()
        {
            self.train_samples = Some(Logged { count, mark: Mark::new(record, event) });
        }
    }

    fn fault_in(&self, event: &Event) -> Option<Finding> {
        let Event { key, value, .. } = event;
        let unexpected = |code, expected: &str| {
            Finding::new(code, format!("`{key}`: expected {expected}, found {}", brief(value)))
        };
        if key == "cache_clear" && value.as_f64() == Some(0.0) {
            let message = "caches were not cleared before the run";
            return Some(Finding::new(Code::CacheNotCleared, message));
        }
        if key == "submission_org" || key == "submission_platform" {
            let Some(name) = value.as_str().map(str::to_lowercase) else {
                return Some(unexpected(Code::SettingInvalid, "a name"));
            };
            let is_placeholder = PLACEHOLDERS.iter().any(|word| name.contains(word));
            return is_placeholder.then(|| unexpected(Code::Placeholder, "a real name"));
        }
        let kind = Kind::of(key, self.rules)?;
        if let Some(level) = kind.fault_in(value) {
            return Some(unexpected(Code::SettingInvalid, kind.expectation()).level(level));
        }
        if key != "eval_samples" {
            return None;
        }
        let size = self.closed_facts?.eval_samples?;
        let is_off = !is_near(value.as_f64()?, size, EVAL_SAMPLES_SLACK);
        is_off.then(|| unexpected(Code::SampleCount, &size.to_string()))
    }

    /// Published logs give either the size of the training set or the samples that were trained on.
    pub fn check_train_samples(&self, latest_epoch: Option<f64>) -> Option<Finding> {
        if self.is_irregular {
            return None;
        }
        let facts = self.closed_facts?;
        let size = facts.train_samples?;
        let Logged { count, mark } = self.train_samples.as_ref()?;
        let trained_on = latest_epoch.map(|epoch| size * (epoch - facts.work_at_start));
        let mut readings = [Some(size), trained_on].into_iter().flatten();
        if readings.any(|expected| is_near(*count, expected, TRAIN_SAMPLES_SLACK)) {
            return None;
        }
        let message = format!("the log has {count} training samples, not {size}");
        Some(Finding::new(Code::SampleCount, message).key("train_samples").at_mark(mark))
    }
}

fn is_near(found: f64, expected: f64, slack: f64) -> bool {
    (found / expected - 1.0).abs() <= slack
}

impl Kind {
    /// `None` for a key that is no setting, or whose value the official rules test.
    fn of(key: &str, rules: &Rules) -> Option<Self> {
        match key {
            "global_batch_size" | "gradient_accumulation_steps" => return Some(Self::Size),
            "train_samples" | "eval_samples" => return Some(Self::Samples),
            _ if key.ends_with("base_learning_rate") => return Some(Self::LearningRate),
            _ => {}
        }
        let rule = rules.keys.get(key)?;
        let takes_anything = rule.count == Count::Once && rule.tests.is_empty();
        let is_instant = EventType::of_key(key) != EventType::PointInTime;
        if !takes_anything || is_instant || key.starts_with("submission_") {
            None
        } else if NAME_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
            Some(Self::Name)
        } else if key.contains("boundar") || key.ends_with("_shape") {
            Some(Self::List)
        } else {
            Some(Self::Other)
        }
    }

    fn expectation(self) -> &'static str {
        match self {
            Self::Size | Self::Samples => "a positive number",
            Self::Name => "a name",
            Self::LearningRate | Self::List | Self::Other => "a number",
        }
    }

    /// A value that no run can have had is an error. One that is only oddly written is a warning.
    fn fault_in(self, value: &Value) -> Option<Level> {
        let is_essential = matches!(self, Self::Size | Self::LearningRate);
        let impossible = if is_essential { Level::Error } else { Level::Warning };
        match value {
            Value::Null => Some(impossible),
            Value::Text(_) if matches!(self, Self::Name | Self::List) => None,
            // Such as "0.1", "0.1, 0.01" or "tensor(0.1)".
            Value::Text(text) => match text.trim().parse::<f64>() {
                Ok(number) => self.fault_in(&number.into()).or(Some(Level::Warning)),
                Err(_) if text.contains(|letter: char| letter.is_ascii_digit()) => {
                    Some(Level::Warning)
                }
                Err(_) => Some(impossible),
            },
            Value::List(_) | Value::Object(_) if !matches!(self, Self::Size | Self::Samples) => {
                None
            }
            Value::List(items) if items.len() == 1 => {
                self.fault_in(&items[0]).or(Some(Level::Warning))
            }
            Value::List(_) | Value::Object(_) => Some(Level::Warning),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
                let number = value.as_f64()?;
                let is_possible = match self {
                    Self::Size | Self::Samples => number > 0.0 && number.is_finite(),
                    Self::LearningRate => number >= 0.0 && number.is_finite(),
                    Self::Name | Self::List | Self::Other => true,
                };
                if number.is_nan() {
                    Some(Level::Error)
                } else {
                    (!is_possible).then_some(impossible)
                }
            }
        }
    }
}

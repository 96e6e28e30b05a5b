//! Decides whether a record passes one test. A value of the wrong type never does.

use trainmark_mllog::{Event, Value};
use trainmark_rules::{Constant, Formula, Shape, Test};

use super::formula;
use super::history::History;
use crate::finding::brief;

pub(super) fn is_whole(number: f64) -> bool {
    (number.round() - number).abs() < 1e-5
}

pub(super) fn holds(test: &Test, event: &Event, history: &History) -> bool {
    let Event { value, metadata, .. } = event;
    let number = value.as_f64().unwrap_or(f64::NAN);
    match test {
        Test::Equals(constant) => equals(value, constant),
        Test::OneOf(constants) => constants.iter().any(|constant| equals(value, constant)),
        Test::Above(bound) => number > *bound,
        Test::AtLeast(bound) => number >= *bound,
        Test::Below(bound) => number < *bound,
        Test::AtMost(bound) => number <= *bound,
        Test::CloseTo(other) => {
            number.is_finite() && (number - other).abs() <= 1e-9 * number.abs().max(other.abs())
        }
        Test::MultipleOf(base) => is_whole(number / base),
        Test::DoublingOf(base) => is_whole((number / base).log2()),
        Test::Is(shape) => has_shape(value, *shape),
        Test::Formula(rule) => formula::holds(rule, event, history) == Some(true),
        Test::Members(names) => names.iter().all(|name| value.contains(name)),
        Test::Metadata(names) => names.iter().any(|name| metadata.contains(name)),
        Test::MetadataOneOf { name, values } => {
            let logged = metadata.get(name).and_then(Value::as_str);
            values.iter().any(|allowed| logged == Some(allowed))
        }
        Test::Block { or } => describes_block(metadata, or.as_deref()),
        Test::After(keys) => keys.iter().all(|key| history.count(key) > 0),
        Test::Before(keys) => keys.iter().all(|key| history.count(key) == 0),
        Test::InitMinutes { closed, open } => {
            let limit = if history.open_division { open } else { closed };
            init_minutes(event, history).is_none_or(|minutes| minutes < *limit)
        }
        Test::Sequence(_) => true,
    }
}

/// Says what was expected and what was found.
pub(super) fn describe_breach(test: &Test, event: &Event, history: &History) -> String {
    let key = &event.key;
    let found = match test {
        Test::After(_) | Test::Before(_) => return format!("`{key}` must come {test}"),
        Test::InitMinutes { .. } => {
            format!("{:.2} minutes", init_minutes(event, history).unwrap_or(f64::NAN))
        }
        Test::Metadata(_) | Test::MetadataOneOf { .. } | Test::Block { .. } | Test::Sequence(_) => {
            brief(&without_call_site(&event.metadata))
        }
        Test::Formula(rule) => return describe_formula_breach(rule, event, history),
        _ => brief(&event.value),
    };
    format!("`{key}`: expected {test}, found {found}")
}

fn describe_formula_breach(rule: &Formula, event: &Event, history: &History) -> String {
    let expected = formula::describe(rule, event, history);
    let found = brief(event.metadata.get("samples_count").unwrap_or(&event.value));
    let batch_size = match history.of("global_batch_size") {
        Some(batch_size) => format!("with B = {}", brief(&batch_size.latest)),
        None => "before any batch size B".to_owned(),
    };
    format!("`{}`: expected {expected}, found {found} {batch_size}", event.key)
}

fn without_call_site(metadata: &Value) -> Value {
    let mut metadata = metadata.clone();
    if let Value::Object(members) = &mut metadata {
        members.retain(|(name, _)| name != "file" && name != "lineno");
    }
    metadata
}

fn equals(value: &Value, constant: &Constant) -> bool {
    match constant {
        Constant::Flag(flag) => value.as_f64() == Some(f64::from(*flag)),
        Constant::Number(number) => value.as_f64() == Some(*number),
        Constant::Text(text) => value.as_str() == Some(text),
    }
}

fn has_shape(value: &Value, shape: Shape) -> bool {
    match shape {
        Shape::NotEmpty => value.as_str() != Some(""),
        Shape::Truthy => match value.as_f64() {
            Some(number) => number != 0.0,
            None => has_shape(value, Shape::FilledList),
        },
        Shape::Boolean => matches!(value, Value::Bool(_)),
        Shape::Integer => matches!(value, Value::Int(_) | Value::Bool(_)),
        Shape::Whole => value.as_f64().is_some_and(is_whole),
        Shape::List => value.length().is_some(),
        Shape::FilledList => value.length().is_some_and(|length| length > 0),
        Shape::Pair => value.length() == Some(2),
    }
}

fn describes_block(metadata: &Value, or: Option<&str>) -> bool {
    let number = |name| metadata.get(name).and_then(Value::as_f64).unwrap_or(f64::NAN);
    let has_epochs = metadata.contains("epoch_count");
    if has_epochs && !(metadata.contains("first_epoch_num") && number("epoch_count") > 0.0) {
        return false;
    }
    match or {
        Some(count) if metadata.contains(count) => number(count) >= 0.0,
        _ => has_epochs,
    }
}

/// `None` if no `init_start` with a usable time has been logged.
fn init_minutes(event: &Event, history: &History) -> Option<f64> {
    let start = history.of("init_start")?.earliest;
    let known = !start.ticks().is_nan() || event.time.ticks().is_nan();
    known.then(|| event.time.seconds_since(start) / 60.0)
}

//! The user's changes to a preset, from a file or from `--set`.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Spanned, Table, Value};

use crate::files::{line_at, read_text};
use crate::refusal::Refusal;

const FORMAT_VERSION: i64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A value for one key.
pub(crate) struct Assignment {
    pub key: String,
    pub value: Value,
    /// Where it was given, for error messages: a file and line, an option or a variable.
    pub origin: String,
}

impl Assignment {
    /// Reads a `--config` file.
    pub(super) fn from_file(path: &Path) -> Result<Vec<Self>, Refusal> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        let origin_at = |offset| format!("{}:{}", path.display(), line_at(text.as_bytes(), offset));
        let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let cause = format!("{}: {}", origin_at(offset), error.message());
            let remedy = "write one `key = value` on each line, with text in quotes";
            Refusal::bad_setting(cause, remedy).with_source(error)
        })?;
        let mut assignments = Vec::new();
        for (key, value) in entries {
            let origin = origin_at(key.span().start);
            let key = key.into_inner();
            if key != "version" {
                assignments.push(Self { key, value, origin });
            } else if value.as_integer() != Some(FORMAT_VERSION) {
                let cause =
                    format!("{origin}: this release reads version {FORMAT_VERSION}, not {value}");
                return Err(Refusal::bad_setting(cause, "use a newer trainmark"));
            }
        }
        Ok(assignments)
    }

    /// Reads the `KEY=VALUE` of a `--set`. The preset tells which type the key has.
    pub(super) fn from_option(text: &str, preset: &Table) -> Result<Self, Refusal> {
        let origin = format!("--set {text}");
        let Some((key, given)) = text.split_once('=') else {
            let cause = format!("{origin}: there is no `=`");
            return Err(Refusal::bad_setting(cause, "write --set KEY=VALUE"));
        };
        let key = key.trim();
        let value = parse_value(key, given.trim(), preset.get(key));
        Ok(Self { key: key.to_owned(), value, origin })
    }
}

/// The value is TOML, except that text needs no quotes and a list no brackets.
fn parse_value(key: &str, given: &str, in_preset: Option<&Value>) -> Value {
    let wants_list = in_preset.is_some_and(Value::is_array);
    let wants_text = key.starts_with("submission_") || in_preset.is_some_and(Value::is_str);
    let parsed: Result<Value, _> = if wants_list && !given.starts_with('[') {
        format!("[{given}]").parse()
    } else {
        given.parse()
    };
    match parsed {
        Ok(value) if value.is_str() || !wants_text => value,
        _ => Value::from(given),
    }
}

#[test]
fn text_needs_no_quotes_and_a_list_no_brackets() {
    let preset: Table = "name = 'a'\nsizes = [1]\nrate = 0.5".parse().unwrap();
    let value = |text| Assignment::from_option(text, &preset).unwrap().value;
    assert_eq!(value("name=123"), Value::from("123"));
    assert_eq!(value("name=\"b c\""), Value::from("b c"));
    assert_eq!(value("sizes = 2, 3"), Value::from(vec![2, 3]));
    assert_eq!(value("rate=1e-3"), Value::from(0.001));
}

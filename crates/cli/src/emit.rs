//! `emit`.

use clap::Args;
use trainmark_mllog::{Clock, Emitter, Entry, JsonError, MAX_RECORD_BYTES, Value};

use crate::console::{Answer, CannotRun, Outcome, print};

#[derive(Args)]
pub struct Emit {
    /// What happened, such as run_start, eval_accuracy or run_stop
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: String,
    /// JSON, such as a number. Anything else is taken as text [default: null]
    #[arg(allow_hyphen_values = true, value_parser = parse_value)]
    value: Option<Value>,
    /// An entry of the metadata, whose value is read likewise; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_metadata)]
    meta: Vec<Metadata>,
}

#[derive(Clone)]
struct Metadata {
    name: String,
    value: Value,
}

fn parse_value(text: &str) -> Result<Value, String> {
    // Otherwise a misspelt option would be logged as the value.
    if text.starts_with("--") {
        return Err("the only option is --meta; to log such text, quote it as JSON".to_owned());
    }
    parse_json_or_text(text)
}

fn parse_json_or_text(text: &str) -> Result<Value, String> {
    match Value::parse(text) {
        Ok(value) => Ok(value),
        Err(error @ JsonError::TooDeep) => Err(error.to_string()),
        // `bc` prints .5, and C prints nan and inf. None of them is JSON, but each is a number.
        Err(_) => Ok(text.trim().parse::<f64>().map_or_else(|_| text.into(), Value::from)),
    }
}

fn parse_metadata(text: &str) -> Result<Metadata, String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => {
            Ok(Metadata { name: name.to_owned(), value: parse_json_or_text(value)? })
        }
        _ => Err("expected NAME=VALUE, such as status=success".to_owned()),
    }
}

impl Emit {
    pub fn execute(self) -> Outcome {
        let mut entry = Entry::with_owned_key(self.key, self.value.unwrap_or(Value::Null));
        // The place in trainmark's own source would tell the user nothing.
        entry = entry.with("file", "trainmark emit").with("lineno", 0);
        for Metadata { name, value } in self.meta {
            entry = entry.with_owned_name(name, value);
        }
        let mut line = Vec::new();
        Emitter::new(&mut line, Clock::anchor_now()).emit(entry).map_err(CannotRun::new)?;
        if line.len() > MAX_RECORD_BYTES {
            let cause = format!("the record has {} bytes, over {MAX_RECORD_BYTES}", line.len());
            return Err(CannotRun::new(cause).remedy("log the name of a file instead"));
        }
        let line = String::from_utf8_lossy(&line);
        // The record adds two levels to the depth of its values.
        if let Some((_marker, json)) = line.split_once(' ') {
            Value::parse(json).map_err(CannotRun::new)?;
        }
        print(&line)?;
        Ok(Answer::Yes)
    }
}

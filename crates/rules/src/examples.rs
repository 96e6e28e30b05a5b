//! A small example of each kind of finding. `trainmark explain` prints it, and the tests run it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::Code;

/// When the examples' runs start: a day in May 2021, which makes them runs of round 1.0.
const START_MILLIS: f64 = 1_621_000_000_000.0;
const CHECK_THE_LOG: &str = "trainmark check log.txt";

/// A log, and the shell commands that make trainmark report a code on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Example {
    /// What is wrong, in a sentence.
    pub fault: &'static str,
    /// The text of `log.txt`.
    pub log: String,
    /// The commands, one on each line. They start in a folder that holds only `log.txt`.
    pub commands: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    /// Sound logs by name, with each record as `SECONDS KEY [VALUE] [| METADATA]`.
    logs: BTreeMap<String, String>,
    /// Commands that several examples begin with, by name.
    steps: BTreeMap<String, String>,
    codes: BTreeMap<String, Recipe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    fault: String,
    /// The name of the log to start from.
    log: String,
    /// Pairs of old and new text, in the log's short form.
    #[serde(default)]
    replace: Vec<[String; 2]>,
    /// The names of the steps that come before the commands.
    #[serde(default)]
    steps: Vec<String>,
    commands: Option<String>,
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/examples.toml")).expect("tested to be well formed")
});

impl Code {
    /// A small case of this finding.
    pub fn example(self) -> Example {
        let recipe = &CATALOGUE.codes[self.name()];
        let mut short_form = CATALOGUE.logs[&recipe.log].clone();
        for [old, new] in &recipe.replace {
            short_form = short_form.replacen(old, new, 1);
        }
        let mut commands = String::new();
        for step in &recipe.steps {
            commands += &CATALOGUE.steps[step];
        }
        commands += recipe.commands.as_deref().unwrap_or(CHECK_THE_LOG).trim_end();
        Example { fault: &recipe.fault, log: short_form.lines().map(expand).collect(), commands }
    }
}

/// Writes out a line of the short form. One that does not start with a time stays as it is.
fn expand(line: &str) -> String {
    let (fields, metadata) = line.split_once(" | ").unwrap_or((line, ""));
    let mut fields = fields.splitn(3, ' ');
    let (Some(Ok(seconds)), Some(key)) = (fields.next().map(str::parse::<f64>), fields.next())
    else {
        return format!("{line}\n");
    };
    let time = START_MILLIS + 1000.0 * seconds;
    let value = fields.next().unwrap_or("null");
    let event_type = match key.rsplit('_').next() {
        Some("start") => "INTERVAL_START",
        Some("stop") => "INTERVAL_END",
        _ => "POINT_IN_TIME",
    };
    format!(
        ":::MLLOG {{\"time_ms\": {time}, \"key\": \"{key}\", \"value\": {value}, \
         \"metadata\": {{{metadata}}}, \"event_type\": \"{event_type}\", \"namespace\": \"\"}}\n"
    )
}

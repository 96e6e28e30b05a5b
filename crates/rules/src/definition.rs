//! A benchmark that is not MLPerf's, as its owner defines it in a small TOML file.

use std::fmt::{self, Display, Formatter};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Goal, Ruleset, nearest};

const FORMAT_VERSION: i64 = 1;
const KEYS: [&str; 7] = ["version", "name", "metric", "at_least", "at_most", "runs", "work"];
const MAX_TEXT_CHARS: usize = 100;
const MAX_RUNS: i64 = 1000;
/// With fewer runs than this, dropping the fastest and the slowest would leave none.
const MIN_RUNS_TO_DROP: usize = 3;
/// Every record's metadata has these, so they cannot count work.
const RESERVED_METADATA: [&str; 2] = ["file", "lineno"];

/// What a user's own benchmark measures, and how many runs make a score.
///
/// Its [`Display`] form is TOML that parses to the same definition.
///
/// ```
/// use trainmark_rules::{Definition, Goal};
///
/// let text = r#"
///     version = 1
///     name = "my_llm"
///     metric = "validation loss"
///     at_most = 2.5
///     runs = 5
/// "#;
/// let definition = Definition::parse(text).unwrap();
/// assert_eq!(definition.goal, Goal::AtMost(2.5));
/// assert!(!definition.ruleset().is_mlperf());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// The benchmark's name, which none of MLPerf's has.
    pub name: String,
    /// What an evaluation measures, in words for people.
    pub metric: String,
    /// The quality that ends a run.
    pub goal: Goal,
    /// How many runs a score needs.
    pub runs: usize,
    /// The metadata entry of an evaluation that counts the work done so far.
    pub work: Option<String>,
}

/// Why a definition cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct DefinitionError {
    /// Counted from 1. A key that is missing is blamed on the last line.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

impl Definition {
    /// The name of the copy that `trials` keeps in a run folder.
    pub const FILE_NAME: &str = "trainmark-definition.toml";
    /// The name of every ruleset that comes from a definition.
    pub const RULESET_NAME: &str = "custom";

    /// Reads the text of a definition file.
    pub fn parse(text: &str) -> Result<Self, DefinitionError> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let file = File::parse(&text)?;
        // A later version may have keys that this one does not know.
        file.check_version()?;
        file.check_keys()?;
        Ok(Self {
            name: file.name()?,
            metric: file.text("metric")?,
            goal: file.goal()?,
            runs: file.runs()?,
            work: file.work()?,
        })
    }

    /// The rules that judge this benchmark's logs. They are kept until the process ends.
    pub fn ruleset(&self) -> &'static Ruleset {
        Ruleset::for_definition(self)
    }

    /// How many runs the score drops at each end, which is also how many may fail.
    pub(crate) fn dropped_runs(&self) -> usize {
        if self.runs >= MIN_RUNS_TO_DROP { 1 } else { 0 }
    }
}

impl Display for Definition {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| toml::Value::from(text);
        let goal_key = if self.goal.lower_is_better() { "at_most" } else { "at_least" };
        writeln!(out, "version = {FORMAT_VERSION}")?;
        writeln!(out, "name = {}", quoted(&self.name))?;
        writeln!(out, "metric = {}", quoted(&self.metric))?;
        writeln!(out, "{goal_key} = {:?}", self.goal.threshold())?;
        writeln!(out, "runs = {}", self.runs)?;
        if let Some(work) = &self.work {
            writeln!(out, "work = {}", quoted(work))?;
        }
        Ok(())
    }
}

/// A definition file that is valid TOML, with the place of every value.
struct File<'a> {
    text: &'a str,
    table: DeTable<'a>,
}

fn error_at(text: &str, offset: usize, cause: String) -> DefinitionError {
    let line_breaks = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    DefinitionError { line: 1 + line_breaks, cause }
}

impl<'a> File<'a> {
    fn parse(text: &'a str) -> Result<Self, DefinitionError> {
        match DeTable::parse(text) {
            Ok(table) => Ok(Self { text, table: table.into_inner() }),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let hint = "write one `key = value` on each line, with text in quotes";
                Err(error_at(text, offset, format!("{}; {hint}", error.message().trim_end())))
            }
        }
    }

    fn missing(&self, cause: String) -> DefinitionError {
        error_at(self.text, self.text.trim_end().len(), cause)
    }

    /// An error on the line of `key`. `expected` reads well after "must be".
    fn wrong_value(&self, key: &str, expected: &str) -> DefinitionError {
        let span = self.table.get(key).map_or(0..0, Spanned::span);
        let first_line = self.text.get(span.clone()).and_then(|found| found.lines().next());
        let found: String = first_line.unwrap_or_default().chars().take(MAX_TEXT_CHARS).collect();
        error_at(self.text, span.start, format!("`{key}` must be {expected}, but is {found}"))
    }

    fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    fn value(&self, key: &str) -> Result<&DeValue<'a>, DefinitionError> {
        match self.table.get(key) {
            Some(value) => Ok(value.get_ref()),
            None => Err(self.missing(format!("the definition ends without a `{key}`"))),
        }
    }

    fn integer(&self, key: &str) -> Result<Option<i64>, DefinitionError> {
        let digits = self.value(key)?.as_integer();
        Ok(digits.and_then(|digits| i64::from_str_radix(digits.as_str(), digits.radix()).ok()))
    }

    fn number(&self, key: &str) -> Result<f64, DefinitionError> {
        let number = match self.value(key)?.as_float() {
            Some(digits) => digits.as_str().parse().ok(),
            None => self.integer(key)?.map(|integer| integer as f64),
        };
        match number {
            Some(number) if number.is_finite() => Ok(number),
            _ => Err(self.wrong_value(key, "a finite number")),
        }
    }

    fn text(&self, key: &str) -> Result<String, DefinitionError> {
        let Some(text) = self.value(key)?.as_str() else {
            return Err(self.wrong_value(key, "text in quotes"));
        };
        // Readers put this character in place of bytes that are not UTF-8.
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.wrong_value(key, "saved as UTF-8"));
        }
        let text = text.trim();
        let length = text.chars().count();
        if !(1..=MAX_TEXT_CHARS).contains(&length) || text.contains(char::is_control) {
            let expected = format!("one line of 1 to {MAX_TEXT_CHARS} characters");
            return Err(self.wrong_value(key, &expected));
        }
        Ok(text.to_owned())
    }

    fn check_version(&self) -> Result<(), DefinitionError> {
        if self.has("version") && self.integer("version")? != Some(FORMAT_VERSION) {
            let expected = format!("{FORMAT_VERSION} for this release of trainmark");
            return Err(self.wrong_value("version", &expected));
        }
        Ok(())
    }

    fn check_keys(&self) -> Result<(), DefinitionError> {
        let unknown = self.table.keys().filter(|key| !KEYS.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
        let name: String = key.get_ref().chars().take(MAX_TEXT_CHARS).collect();
        let hint = match nearest(&name, KEYS) {
            Some(similar) => format!("did you mean `{similar}`?"),
            None => format!("the keys are {}", KEYS.join(", ")),
        };
        Err(error_at(self.text, key.span().start, format!("there is no key `{name}`; {hint}")))
    }

    /// The name also names folders and is an argument of `trials`.
    fn name(&self) -> Result<String, DefinitionError> {
        let name = self.text("name")?;
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        if !is_plain {
            let expected = "letters, digits and _ - . that start with a letter or digit";
            return Err(self.wrong_value("name", expected));
        }
        let lower_case = name.to_lowercase();
        if Ruleset::all().any(|round| round.is_mlperf() && round.lists(&lower_case)) {
            return Err(self.wrong_value("name", "a name that no MLPerf benchmark has"));
        }
        if name == "all" {
            return Err(self.wrong_value("name", "another name than that of the whole suite"));
        }
        Ok(name)
    }

    fn goal(&self) -> Result<Goal, DefinitionError> {
        match (self.has("at_least"), self.has("at_most")) {
            (true, false) => Ok(Goal::AtLeast(self.number("at_least")?)),
            (false, true) => Ok(Goal::AtMost(self.number("at_most")?)),
            (true, true) => Err(self.wrong_value("at_most", "left out if there is an `at_least`")),
            (false, false) => {
                let cause = "the definition ends without a target: give `at_least` or `at_most`";
                Err(self.missing(cause.to_owned()))
            }
        }
    }

    fn runs(&self) -> Result<usize, DefinitionError> {
        match self.integer("runs")? {
            Some(runs @ 1..=MAX_RUNS) => Ok(runs as usize),
            _ => Err(self.wrong_value("runs", &format!("a whole number from 1 to {MAX_RUNS}"))),
        }
    }

    fn work(&self) -> Result<Option<String>, DefinitionError> {
        if !self.has("work") {
            return Ok(None);
        }
        let work = self.text("work")?;
        if RESERVED_METADATA.contains(&work.as_str()) {
            return Err(self.wrong_value("work", "a count, such as \"samples_count\""));
        }
        Ok(Some(work))
    }
}

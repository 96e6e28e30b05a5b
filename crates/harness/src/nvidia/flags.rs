//! The command-line flags that NVIDIA's configurations pass on in a variable.

use super::NvidiaVariables;
use crate::refusal::Refusal;

/// One flag, with the words that follow it.
struct Flag<'a> {
    name: &'a str,
    values: Vec<&'a str>,
}

/// Splits at spaces and at `=`, as the shell and then Python's argparse do.
fn parse(text: &str) -> Vec<Flag<'_>> {
    let mut flags: Vec<Flag> = Vec::new();
    let is_separator = |letter: char| letter.is_whitespace() || matches!(letter, '=' | '\\');
    for word in text.split(is_separator).filter(|word| !word.is_empty()) {
        let is_name = word.starts_with('-') && word.parse::<f64>().is_err();
        match flags.last_mut() {
            Some(flag) if !is_name => flag.values.push(word),
            _ => flags.push(Flag { name: word, values: Vec::new() }),
        }
    }
    flags
}

impl NvidiaVariables<'_> {
    /// Whether a variable holds this flag.
    pub fn has_flag(&self, variable: &str, name: &str) -> bool {
        parse(self.text(variable).unwrap_or_default()).iter().any(|flag| flag.name == name)
    }

    /// The whole number after a flag that has any of these names. As in argparse, the last counts.
    pub fn flag_number(&self, variables: &[&str], names: &[&str]) -> Result<Option<u32>, Refusal> {
        let mut found = None;
        for variable in variables {
            let flags = parse(self.text(variable).unwrap_or_default());
            for flag in flags.iter().filter(|flag| names.contains(&flag.name)) {
                let value = flag.values.join(" ");
                found = Some(value.parse::<u32>().map_err(|error| {
                    let cause = format!("`{}` in {variable} is {value:?}", flag.name);
                    Refusal::bad_setting(cause, "give it a whole number").with_source(error)
                })?);
            }
        }
        Ok(found)
    }

    /// Warns of every flag in these variables that does not start with one of `accounted_for`.
    ///
    /// Those are the flags that the benchmark reads, and those that only choose an implementation.
    pub fn pass_over_flags(&mut self, variables: &[&str], accounted_for: &[&str]) {
        for variable in variables {
            for Flag { name, values } in parse(self.text(variable).unwrap_or_default()) {
                if !accounted_for.iter().any(|start| name.starts_with(start)) {
                    let words = [vec![name], values].concat().join(" ");
                    self.pass_over_setting(format!("`{words}` in {variable}"));
                }
            }
        }
    }
}

//! Files whose names differ only in a number, and the numbers that are missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::name_some;
use crate::files::file_name;

/// What the names of one series share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    /// The folder, and the name up to its number.
    prefix: String,
    /// The rest of the name, without the ending of a compression.
    suffix: String,
    /// The `500` of `part-00007-of-00500`.
    stated_count: Option<u32>,
}

/// The files of one series that are there.
pub(super) struct Series {
    pattern: Pattern,
    /// The fewest digits that a number is written with.
    width: usize,
    numbers: BTreeSet<u32>,
}

/// Sorts files into series, by the first number in their names.
pub(super) fn among(files: &[PathBuf]) -> Vec<Series> {
    let mut digits_by_pattern: BTreeMap<Pattern, Vec<String>> = BTreeMap::new();
    for (pattern, digits) in files.iter().filter_map(|path| split_at_number(path)) {
        digits_by_pattern.entry(pattern).or_default().push(digits);
    }
    let series = |(pattern, digits): (Pattern, Vec<String>)| Series {
        pattern,
        width: digits.iter().map(String::len).min().unwrap_or(1),
        numbers: digits.iter().filter_map(|digits| digits.parse().ok()).collect(),
    };
    digits_by_pattern.into_iter().map(series).collect()
}

/// The pattern of a file's name, and the digits of its number.
fn split_at_number(path: &Path) -> Option<(Pattern, String)> {
    let name = file_name(path);
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let (prefix, rest) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
    let (digits, suffix) = leading_digits(rest);
    let after_of = suffix.strip_prefix("-of-").or(suffix.strip_prefix("_of_"));
    let stated_count = after_of.and_then(|text| leading_digits(text).0.parse().ok());

    // With a further number in the name, such as that of a chunk, the first need not be complete.
    let has_further_number = suffix.split('.').next()?.contains(|digit| matches!(digit, '1'..='9'));
    if has_further_number && stated_count.is_none() {
        return None;
    }
    let prefix = path.with_file_name(format!("{prefix}0")).display().to_string();
    let prefix = prefix.strip_suffix('0')?.to_owned();
    Some((Pattern { prefix, suffix: suffix.to_owned(), stated_count }, digits.to_owned()))
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()))
}

impl Series {
    /// The names that are missing before the last file that is there.
    pub fn holes(&self) -> Option<String> {
        let lowest = *self.numbers.first()?;
        let highest = *self.numbers.last()?;
        let start = match self.pattern.stated_count {
            Some(count) if highest == count => lowest.min(1),
            Some(_) => 0,
            None => lowest,
        };
        self.missing_in(start..highest)
    }

    /// The names that are missing after the last file, if the names state how many there are.
    pub fn missing_tail(&self) -> Option<String> {
        let count = self.pattern.stated_count?;
        let after_highest = self.numbers.last()?.saturating_add(1);
        self.missing_in(after_highest.min(count)..count)
    }

    fn missing_in(&self, range: Range<u32>) -> Option<String> {
        let count = range.len() - self.numbers.range(range.clone()).count();
        if count == 0 {
            return None;
        }
        let Pattern { prefix, suffix, .. } = &self.pattern;
        let width = self.width;
        let missing = range.filter(|number| !self.numbers.contains(number));
        Some(name_some(missing.map(|number| format!("{prefix}{number:0width$}{suffix}")), count))
    }
}

//! The documents of a raw file: JSON Lines with the text under `text`, or text with empty lines
//! between documents.

use std::io::Read;

use serde::Deserialize;
use trainmark_harness::{Failure, TextLines};

/// Plain text is cut at the first line's end after so many bytes, as the tokeniser needs about a
/// hundred times a document's size. Nothing marks where documents meet, so only the shuffle shows it.
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Text,
}

impl Format {
    /// C4's files are JSON Lines, although they end in `.json.gz`.
    pub fn of_name(name: &str) -> Self {
        let name = name.to_lowercase();
        let mut endings = name.split('.').skip(1);
        if endings.any(|ending| ["json", "jsonl", "ndjson"].contains(&ending)) {
            Self::JsonLines
        } else {
            Self::Text
        }
    }
}

#[derive(Deserialize)]
struct Record {
    text: String,
}

pub struct Documents<'a> {
    lines: TextLines<'a>,
    format: Format,
}

impl<'a> Documents<'a> {
    /// Starts to read a file, which may be compressed.
    pub fn new(source: impl Read + Send + 'a, format: Format) -> Result<Self, Failure> {
        Ok(Self { lines: TextLines::new(source)?, format })
    }

    /// The next document, or `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<String>, Failure> {
        while let Some(line) = self.read_line()? {
            if line.trim().is_empty() {
                continue;
            }
            let document = match self.format {
                Format::JsonLines => self.text_of_record(&line)?,
                Format::Text => self.text_from(line)?,
            };
            return Ok(Some(document));
        }
        Ok(None)
    }

    fn read_line(&mut self) -> Result<Option<String>, Failure> {
        let Some(line) = self.lines.read()? else { return Ok(None) };
        if line.contains('\0') {
            return Err(self.fault("it holds a zero byte, so this is not text"));
        }
        // Files that were joined with `cat` keep their byte-order marks.
        Ok(Some(line.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(line)))
    }

    fn text_of_record(&self, line: &str) -> Result<String, Failure> {
        // serde would also take an array for a struct.
        if !line.trim_start().starts_with('{') {
            return Err(self.fault("it is not a JSON object, as each line of JSON Lines must be"));
        }
        match serde_json::from_str::<Record>(line) {
            Ok(record) => Ok(record.text),
            Err(error) => {
                let cause = error.to_string().replace(" at line 1 column ", " at column ");
                Err(self.fault(&format!("it is not an object with a string under `text`: {cause}")))
            }
        }
    }

    fn text_from(&mut self, first_line: String) -> Result<String, Failure> {
        if first_line.trim_start().starts_with('{') && self.text_of_record(&first_line).is_ok() {
            return Err(self.fault("this is JSON Lines, so the file's name must end in .jsonl"));
        }
        let mut text = first_line;
        while text.len() < MAX_TEXT_BYTES
            && let Some(line) = self.read_line()?
            && !line.trim().is_empty()
        {
            text.push('\n');
            text.push_str(&line);
        }
        Ok(text)
    }

    fn fault(&self, cause: &str) -> Failure {
        format!("line {}: {cause}", self.lines.number()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(name: &str, text: &str) -> Result<Vec<String>, String> {
        let mut documents = Documents::new(text.as_bytes(), Format::of_name(name)).unwrap();
        std::iter::from_fn(|| documents.read().transpose())
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())
    }

    #[test]
    fn both_formats_give_the_same_documents_with_any_line_ending() {
        let text = "\u{feff}\nOne.\n Two.\n \n\nThree.";
        let records = "{\"text\": \"One.\\n Two.\"}\n\n{\"url\": 1, \"text\": \"Three.\"}\n";
        for ending in ["\n", "\r\n", "\r"] {
            for (name, content) in [("a.txt", text), ("c4-train.00768-of-01024.json.gz", records)] {
                let documents = read_all(name, &content.replace('\n', ending)).unwrap();
                assert_eq!(documents, ["One.\n Two.", "Three."]);
            }
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for (name, text, cause) in [
            ("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}", "line 2: it is not an object with"),
            ("a.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b", "line 2: it is not an object with"),
            ("a.json", "[\"a\"]", "line 1: it is not a JSON object"),
            ("a.txt", "\n{\"text\": \"a\"}", "line 2: this is JSON Lines"),
            ("a.txt", "a\nb\0", "line 2: it holds a zero byte"),
        ] {
            let error = read_all(name, text).unwrap_err();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}

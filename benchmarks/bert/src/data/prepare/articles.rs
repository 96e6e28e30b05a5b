//! Splits text into articles and sentences.
//!
//! The text has either a sentence on each line and an empty line between articles, or the `<doc>`
//! elements that WikiExtractor writes, with a paragraph on each line.

use std::io::Read;

use trainmark_harness::{Failure, TextLines};

/// A word of at most this many bytes before a full stop is taken for an abbreviation, as "Dr." is.
const MAX_ABBREVIATION_BYTES: usize = 2;

/// The sentences of an article.
pub type Article = Vec<String>;

/// Reads the articles of a text in order.
pub struct Articles<'a> {
    lines: TextLines<'a>,
    /// Whether the last line was inside a `<doc>` element.
    in_document: bool,
    /// Whether a line with any text has been read.
    has_begun: bool,
}

impl<'a> Articles<'a> {
    /// Starts to read a text, which may be compressed.
    pub fn new(source: impl Read + Send + 'a) -> Result<Self, Failure> {
        let lines = TextLines::new(source)?;
        Ok(Self { lines, in_document: false, has_begun: false })
    }

    /// Reads articles until they hold about `bytes` of text. Returns none at the end of the text.
    pub fn take(&mut self, bytes: usize) -> Result<Vec<Article>, Failure> {
        // An article that does not end is cut here, so that it need not fit in memory.
        let max_bytes = bytes.saturating_mul(2);
        let mut articles = Vec::new();
        let mut article = Article::new();
        let mut bytes_taken = 0;
        while let Some(line) = self.lines.read()? {
            let line = line.trim();
            if !self.has_begun && !line.is_empty() {
                self.has_begun = true;
                refuse_other_formats(line)?;
            }
            bytes_taken += line.len();
            let has_ended = self.add_line(line, &mut article)?;
            if has_ended || bytes_taken >= max_bytes {
                if !article.is_empty() {
                    articles.push(std::mem::take(&mut article));
                }
                if bytes_taken >= bytes && !articles.is_empty() {
                    break;
                }
            }
        }
        if !article.is_empty() {
            articles.push(article);
        }
        Ok(articles)
    }

    /// Adds the sentences of a line to the article. Returns whether the line ends the article.
    fn add_line(&mut self, line: &str, article: &mut Article) -> Result<bool, Failure> {
        if self.in_document {
            if line == "</doc>" {
                self.in_document = false;
                return Ok(true);
            }
            article.extend(split_sentences(line));
        } else if line.starts_with("<doc ") {
            self.in_document = true;
            let _title = self.lines.read()?;
        } else if line.is_empty() {
            return Ok(true);
        } else {
            article.push(line.to_owned());
        }
        Ok(false)
    }
}

/// Refuses a file whose first line shows that it is not prose, but would be read as such.
fn refuse_other_formats(first_line: &str) -> Result<(), Failure> {
    /// The mark that a tar archive has in its first header.
    const TAR_MARK: &str = "ustar";
    let after_bracket = first_line.trim_start_matches('[').trim_start();
    let opens_object = after_bracket.strip_prefix('{').map(str::trim_start);
    let format = if first_line == "["
        || opens_object.is_some_and(|rest| rest.is_empty() || rest.starts_with('"'))
    {
        "JSON or JSON Lines"
    } else if first_line.starts_with("<mediawiki") || first_line.starts_with("<?xml") {
        "XML"
    } else if first_line.contains('\0') && first_line.contains(TAR_MARK) {
        "a tar archive"
    } else {
        return Ok(());
    };
    let wanted = "a sentence on each line and an empty line between articles";
    Err(format!("it is {format}, which is not read; write its text with {wanted}").into())
}

/// Splits a paragraph between each word that can end a sentence and one that can start another.
fn split_sentences(paragraph: &str) -> Vec<String> {
    let words: Vec<&str> = paragraph.split_whitespace().collect();
    words
        .chunk_by(|word, next| !(can_end_sentence(word) && can_start_sentence(next)))
        .map(|sentence| sentence.join(" "))
        .collect()
}

/// Whether a word ends in `.`, `?` or `!`, and is no abbreviation such as "Dr." or "U.S.".
fn can_end_sentence(word: &str) -> bool {
    let Some(stem) = word.trim_end_matches(['"', ')']).strip_suffix(['.', '?', '!']) else {
        return false;
    };
    stem.len() > MAX_ABBREVIATION_BYTES && !stem.contains('.')
}

/// Whether a word starts with a capital, after any quotation marks.
fn can_start_sentence(word: &str) -> bool {
    word.trim_start_matches('"').starts_with(char::is_uppercase)
}

#[test]
fn every_line_ending_gives_the_same_articles() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = "a\nb\n\nc\n".replace('\n', ending);
        let articles = Articles::new(text.as_bytes()).unwrap().take(99).unwrap();
        assert_eq!(articles, [vec!["a", "b"], vec!["c"]]);
    }
}

#[test]
fn structured_files_are_not_read_as_prose() {
    let cause = |text: &str| Articles::new(text.as_bytes()).unwrap().take(99).err();
    for json in ["\n{\"text\": \"A b.\"}\n", "[{ \"text\": \"A\"}]", "[\n  {\n", "{\n"] {
        assert!(cause(json).unwrap().to_string().starts_with("it is JSON or JSON Lines"));
    }
    assert!(cause("<mediawiki xmlns=\"\">").unwrap().to_string().starts_with("it is XML"));
    assert!(cause("{a, b} is a set.\n{\"this\": 1} is JSON.").is_none());
}

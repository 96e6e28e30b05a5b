//! Reads articles, and turns them into word pieces.

use std::io::{BufRead, Read};

use rayon::prelude::*;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Model, Tokenizer};
use trainmark_harness::{Failure, open_text};

const MAX_LINE_BYTES: u64 = 1 << 24;
const MAX_VOCABULARY_BYTES: u64 = 1 << 26;
const MAX_WORD_CHARACTERS: usize = 200;

pub type Article<Sentence> = Vec<Sentence>;

/// A sentence on each line and an empty line between articles, or the `<doc>` elements of WikiExtractor.
pub struct Articles<'a> {
    text: Box<dyn BufRead + 'a>,
    line_number: u64,
    in_document: bool,
    /// What follows a lone CR.
    further_lines: std::vec::IntoIter<String>,
}

impl<'a> Articles<'a> {
    pub fn new(source: impl Read + Send + 'a) -> Result<Self, Failure> {
        Ok(Self {
            text: Box::new(std::io::BufReader::new(open_text(source)?.0)),
            line_number: 0,
            in_document: false,
            further_lines: Default::default(),
        })
    }

    fn line(&mut self) -> Result<Option<String>, Failure> {
        let mut line = Vec::new();
        self.line_number += 1;
        if let Some(line) = self.further_lines.next() {
            return Ok(Some(line));
        }
        let blame = |cause: &str| format!("line {}: {cause}", self.line_number);
        match self
            .text
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .map_err(|error| blame(&error.to_string()))? as u64
        {
            0 => Ok(None),
            MAX_LINE_BYTES => Err(blame("it is longer than 16 MiB").into()),
            _ => {
                let text = String::from_utf8(line).map_err(|_| blame("it is not UTF-8 text"))?;
                let lines = text.strip_suffix("\r\n").unwrap_or(&text).split('\r');
                self.further_lines = Vec::from_iter(lines.map(str::to_owned)).into_iter();
                Ok(self.further_lines.next())
            }
        }
    }

    /// The next articles, up to about this much text. Empty at the end.
    pub fn take(&mut self, bytes: usize) -> Result<Vec<Article<String>>, Failure> {
        let (mut articles, mut article, mut taken) = (Vec::new(), Vec::new(), 0);
        while let Some(line) = self.line()? {
            let (line, was_in_document) = (line.trim(), self.in_document);
            self.in_document = line.starts_with("<doc ") || was_in_document && line != "</doc>";
            if self.in_document && !was_in_document {
                // The title.
                self.line()?;
            } else if self.in_document {
                article.extend(sentences(line));
            } else if !was_in_document && !line.is_empty() {
                article.push(line.to_owned());
            }
            taken += line.len();
            // Text with no empty lines is cut too, so that it need not fit in memory.
            if !self.in_document && (was_in_document || line.is_empty()) || taken >= 2 * bytes {
                articles.extend(
                    Some(std::mem::take(&mut article)).filter(|article| !article.is_empty()),
                );
                if taken >= bytes && !articles.is_empty() {
                    break;
                }
            }
        }
        articles.extend(Some(article).filter(|article| !article.is_empty()));
        Ok(articles)
    }
}

/// Splits a paragraph where a stop that ends no initial is followed by a capital.
fn sentences(paragraph: &str) -> Vec<String> {
    let words: Vec<_> = paragraph.split_whitespace().collect();
    let ends = |word: &str| {
        word.trim_end_matches(['"', ')'])
            .strip_suffix(['.', '?', '!'])
            .is_some_and(|stem| stem.len() > 2 && !stem.contains('.'))
    };
    let starts = |word: &str| word.trim_start_matches('"').starts_with(char::is_uppercase);
    words
        .chunk_by(|word, next| !(ends(word) && starts(next)))
        .map(|sentence| sentence.join(" "))
        .collect()
}

pub struct Vocabulary {
    tokenizer: Tokenizer,
    pub size: usize,
    pub start: u32,
    pub separator: u32,
    pub mask: u32,
}

impl Vocabulary {
    /// A word piece on each line.
    pub fn read(source: impl Read + Send) -> Result<Self, Failure> {
        let mut text = String::new();
        if open_text(source)?.0.take(MAX_VOCABULARY_BYTES).read_to_string(&mut text)? as u64
            == MAX_VOCABULARY_BYTES
        {
            return Err("it is larger than 64 MiB".into());
        }
        let text = text.trim_end().replace("\r\n", "\n").replace('\r', "\n");
        let pieces = WordPiece::read_bytes(
            text.lines().map(|line| format!("{}\n", line.trim())).collect::<String>().as_bytes(),
        )?;
        let model = WordPiece::builder()
            .vocab(pieces)
            .max_input_chars_per_word(MAX_WORD_CHARACTERS)
            .build()?;
        let [unknown, start, separator, mask] = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"].map(|name| {
            model.token_to_id(name).ok_or(format!("no line holds the word piece {name}"))
        });
        unknown?;
        let mut tokenizer = Tokenizer::new(model);
        tokenizer
            .with_normalizer(Some(BertNormalizer::default()))?
            .with_pre_tokenizer(Some(BertPreTokenizer));
        Ok(Self {
            tokenizer,
            size: text.lines().count(),
            start: start?,
            separator: separator?,
            mask: mask?,
        })
    }

    /// Sentences and articles that come to nothing are left out.
    pub fn encode(&self, articles: &[Article<String>]) -> Result<Vec<Article<Vec<u32>>>, Failure> {
        let encode = |article: &Article<String>| {
            let sentences = article.iter().map(|sentence| {
                Ok(self.tokenizer.encode_fast(sentence.as_str(), false)?.get_ids().to_vec())
            });
            sentences
                .filter(|words| !matches!(words, Ok(words) if Vec::is_empty(words)))
                .collect::<Result<Vec<_>, Failure>>()
        };
        articles
            .par_iter()
            .map(encode)
            .filter(|article| !matches!(article, Ok(article) if article.is_empty()))
            .collect()
    }
}

#[test]
fn every_line_ending_gives_the_same_articles() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = "a\nb\n\nc\n".replace('\n', ending);
        assert_eq!(
            Articles::new(text.as_bytes()).unwrap().take(99).unwrap(),
            [vec!["a", "b"], vec!["c"]]
        );
    }
}

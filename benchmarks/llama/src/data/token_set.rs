//! The documents of one or more pairs of files, as one list. Only their places are in memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use trainmark_harness::Refusal;

use super::index::{self, Prefix, TokenType};

pub struct TokenSet {
    files: Vec<TokenFile>,
    /// The tokens of the set before each document, and then the number of all.
    starts: Vec<u64>,
}

struct TokenFile {
    path: PathBuf,
    token_type: TokenType,
    first_document: usize,
}

impl TokenSet {
    /// Reads the indices, and no token.
    pub fn open(prefixes: &[Prefix]) -> Result<Self, Refusal> {
        let mut files = Vec::new();
        let mut starts = vec![0];
        let mut tokens = 0;
        for prefix in prefixes {
            let first_document = starts.len() - 1;
            let token_type = index::read(prefix, |length| {
                tokens += u64::from(length);
                starts.push(tokens);
            })?;
            files.push(TokenFile { path: prefix.tokens_file(), token_type, first_document });
        }
        if u32::try_from(starts.len()).is_err() {
            let cause = format!("the files hold more than {} documents", u32::MAX - 1);
            return Err(Refusal::bad_data(cause, "use fewer of them"));
        }
        Ok(Self { files, starts })
    }

    pub fn documents(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn tokens(&self) -> u64 {
        self.starts[self.documents()]
    }

    /// The tokens of one document.
    pub fn length_of(&self, document: usize) -> u64 {
        self.starts[document + 1] - self.starts[document]
    }

    /// The memory that the set takes.
    pub fn bytes(&self) -> f64 {
        size_of_val(&*self.starts) as f64
    }
}

/// Reads tokens, and refuses any that a model with this vocabulary does not have.
pub struct TokenReader {
    vocabulary: u32,
    /// Only the last file stays open, since a set may have more than a process can open.
    open: Option<(usize, File)>,
    bytes: Vec<u8>,
    decoded: Vec<i64>,
}

impl TokenReader {
    pub fn new(vocabulary: u32) -> Self {
        Self { vocabulary, open: None, bytes: Vec::new(), decoded: Vec::new() }
    }

    /// Appends a stretch of one document. A reader must always be given the same set.
    pub fn read(
        &mut self,
        set: &TokenSet,
        document: usize,
        stretch: Range<u64>,
        tokens: &mut Vec<u32>,
    ) -> Result<(), Refusal> {
        let file_index = set.files.partition_point(|file| file.first_document <= document) - 1;
        let TokenFile { path, token_type, first_document } = &set.files[file_index];
        let file = match &mut self.open {
            Some((open_index, file)) if *open_index == file_index => file,
            other => {
                let file = File::open(path).map_err(Refusal::unreadable(path))?;
                &mut other.insert((file_index, file)).1
            }
        };
        let first_token = set.starts[document] - set.starts[*first_document] + stretch.start;
        let offset = first_token * token_type.bytes() as u64;
        self.bytes.resize((stretch.end - stretch.start) as usize * token_type.bytes(), 0);
        file.read_exact_at(&mut self.bytes, offset).map_err(Refusal::unreadable(path))?;

        self.decoded.clear();
        token_type.decode(&self.bytes, &mut self.decoded);
        let vocabulary = self.vocabulary;
        if let Some(token) =
            self.decoded.iter().find(|&token| !(0..vocabulary.into()).contains(token))
        {
            let cause = format!(
                "{}: document {} has the token {token}, which is beyond a vocabulary of {vocabulary}",
                path.display(),
                document - first_document
            );
            let remedy = "set `vocabulary` to the size of the tokenizer that made the file";
            return Err(Refusal::bad_data(cause, remedy));
        }
        tokens.extend(self.decoded.iter().map(|&token| token as u32));
        Ok(())
    }
}

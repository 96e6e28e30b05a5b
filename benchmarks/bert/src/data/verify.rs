//! `data verify bert`: judges the files of a data folder as a set, and checks every example.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal, SetFaults};

use super::example::{Example, Limits};
use super::files::Files;
use super::shard::{Counting, Reader, Shard};

/// Reads all shards below a folder, and says what they hold.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let files = Files::find(folder, "", "")?;
    let mut faults = files.set_faults()?;
    // These faults are found in seconds, and reading every example can take an hour.
    faults.clone().verdict(format!("{} holds {} files", folder.display(), files.count()))?;
    let summary = read_all(&files, &mut faults, progress)?;
    faults.verdict(summary)
}

/// As [`verify`], but it only mentions faults of the set. `data prepare` has warned of their causes.
pub fn describe(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let files = Files::find(folder, "", "")?;
    let mut faults = files.set_faults()?;
    let summary = read_all(&files, &mut faults, progress)?;
    Ok(faults.appended_to(summary))
}

/// What some shards hold.
#[derive(Default)]
struct Totals {
    examples: u64,
    tokens: u64,
    masked: u64,
}

/// Returns a summary, and adds a fault if the evaluation examples are among the training examples.
fn read_all(
    files: &Files,
    faults: &mut SetFaults,
    progress: DataProgress,
) -> Result<String, Refusal> {
    let total_files = files.count() as u64;
    let finished_files = AtomicU64::new(0);
    let report = || {
        let finished = 1 + finished_files.fetch_add(1, Ordering::Relaxed);
        progress("reading shards", finished, total_files);
    };

    let eval_hashes = Mutex::new(HashSet::new());
    let eval = read_shards(&files.eval, report, |_, hash| {
        eval_hashes.lock().expect("no holder panics").insert(hash);
    })?;
    let eval_hashes = eval_hashes.into_inner().expect("no holder panics");
    let leaks = Mutex::new(Leaks::default());
    let train = read_shards(&files.train, report, |path, hash| {
        if eval_hashes.contains(&hash) {
            leaks.lock().expect("no holder panics").add(path, hash);
        }
    })?;
    leaks.into_inner().expect("no holder panics").report(eval_hashes.len(), faults);

    for note in &files.notes {
        faults.add_remark(note.clone());
    }
    Ok(format!(
        "{} training and {} evaluation examples in {total_files} files, \
         with {} and {} tokens, of which {} and {} are masked",
        train.examples, eval.examples, train.tokens, eval.tokens, train.masked, eval.masked
    ))
}

/// Reads shards in parallel, and shows `visit` a hash of every example.
fn read_shards(
    paths: &[PathBuf],
    report: impl Fn() + Sync,
    visit: impl Fn(&Path, u64) + Sync,
) -> Result<Totals, Refusal> {
    let read_shard = |path: &PathBuf| -> Result<Totals, Refusal> {
        // The survey refuses an empty shard, as it would before a run.
        Shard::survey(path, Limits::NONE, Counting::Estimated)?;
        let mut reader = Reader::open(path, Limits::NONE)?;
        let mut totals = Totals::default();
        while let Some(example) = reader.read()? {
            totals.examples += 1;
            totals.tokens += example.tokens.len() as u64;
            totals.masked += example.masked.len() as u64;
            visit(path, hash_of(&example));
        }
        report();
        Ok(totals)
    };
    paths.par_iter().map(read_shard).try_reduce(Totals::default, |a, b| {
        Ok(Totals {
            examples: a.examples + b.examples,
            tokens: a.tokens + b.tokens,
            masked: a.masked + b.masked,
        })
    })
}

fn hash_of(example: &Example) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&example.tokens, &example.masked).hash(&mut hasher);
    hasher.finish()
}

/// The evaluation examples that were found in training files.
#[derive(Default)]
struct Leaks {
    hashes: HashSet<u64>,
    /// The first of those files, by name.
    first_file: Option<PathBuf>,
}

impl Leaks {
    fn add(&mut self, path: &Path, hash: u64) {
        self.hashes.insert(hash);
        if self.first_file.as_deref().is_none_or(|first| path < first) {
            self.first_file = Some(path.to_owned());
        }
    }

    /// A few short examples coincide by chance, so it takes half of the set to make a fault.
    fn report(self, distinct_eval_examples: usize, faults: &mut SetFaults) {
        let leaked = self.hashes.len();
        if let Some(path) = self.first_file
            && 2 * leaked >= distinct_eval_examples
        {
            faults.add_leak(&format!(
                "{leaked} of its {distinct_eval_examples} distinct examples, such as in {}",
                path.display()
            ));
        }
    }
}

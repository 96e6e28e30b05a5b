//! `data prepare rnnt`: manifests and word pieces. The sound files stay where they are.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use trainmark_harness::{DataProgress, Output, Preparation, Refusal};

use super::corpus::verify;
use super::listing::{Utterance, list, write_manifest};
use super::pieces::{self, Pieces};

pub const MANIFESTS: [&str; 2] = ["train.json", "eval.json"];
pub const PIECES_FILE: &str = "word_pieces.model";
const OFFICIAL_PIECES: usize = 1023;
const MAX_PIECES: usize = 1 << 20;
const HELD_OUT_EVERY: usize = 10;

fn list_all(inputs: &[PathBuf]) -> Result<Vec<Utterance>, Refusal> {
    let list_one = |input: &PathBuf| {
        fs::canonicalize(input)
            .map_err(Refusal::reading(input))
            .and_then(|input| list(&input, &input))
    };
    let (mut utterances, mut seen) =
        (inputs.iter().map(list_one).collect::<Result<Vec<_>, _>>()?.concat(), HashSet::new());
    utterances.retain(|utterance| seen.insert((utterance.path.clone(), utterance.text.clone())));
    Ok(utterances)
}

/// The name of the LibriSpeech subset that a file is in: `<subset>/<speaker>/<chapter>/<file>`.
fn subset(path: &Path) -> String {
    path.ancestors().nth(3).map(trainmark_harness::file_name).unwrap_or_default()
}

fn split(request: &Preparation) -> Result<[Vec<Utterance>; 2], Refusal> {
    let (mut train, mut eval) = (list_all(&request.inputs)?, list_all(&request.held_out)?);
    if eval.is_empty() {
        eval.extend(
            train
                .iter()
                .filter(|utterance| subset(&utterance.path).starts_with("dev-clean"))
                .cloned(),
        );
    }
    train.retain(|utterance| {
        !["dev-", "test-"].iter().any(|start| subset(&utterance.path).starts_with(start))
    });
    if eval.is_empty() && train.len() > 1 {
        let every = HELD_OUT_EVERY.min(train.len());
        eval.extend(train.iter().skip(every - 1).step_by(every).cloned());
    }
    // Naming the same files for both is taken at its word.
    if request.held_out != request.inputs {
        let held_out = HashSet::<_>::from_iter(eval.iter().map(|utterance| &utterance.path));
        train.retain(|utterance| !held_out.contains(&utterance.path));
    }
    if train.is_empty() || eval.is_empty() {
        return Err(Refusal::new(
            format!(
                "the inputs give {} training and {} evaluation utterances",
                train.len(),
                eval.len()
            ),
            "add a train-* subset, or give --eval",
        ));
    }
    Ok([train, eval])
}

pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let (sets, count) = (split(request)?, request.word_pieces.unwrap_or(OFFICIAL_PIECES));
    let model = match &request.vocabulary {
        Some(path) => {
            Pieces::read(path).and_then(|_| fs::read(path).map_err(Refusal::reading(path)))?
        }
        None => {
            progress("learning word pieces", 0, 1);
            let learnt = pieces::learn(
                sets[0].iter().map(|utterance| utterance.text.as_str()),
                count.min(MAX_PIECES) as u32,
            );
            learnt.map_err(|fault| {
                Refusal::new(
                    format!("cannot learn {count} word pieces: {fault}"),
                    "give another --word-pieces",
                )
            })?
        }
    };
    let output = Output::open(
        &request.out,
        &format!("rnnt {count} {sets:?}"),
        request.vocabulary.as_slice(),
    )?;
    for (name, set) in MANIFESTS.into_iter().zip(&sets).filter(|(name, _)| !output.has(name)) {
        output.write(name, |file| write_manifest(file, set))?;
    }
    if !output.has(PIECES_FILE) {
        output.write(PIECES_FILE, |file| file.write_all(&model))?;
    }
    let summary = verify(&request.out, progress)?;
    output.finish().map(|()| summary)
}

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use trainmark_golden::{Json, integers, items, number};
use trainmark_harness::{Preparation, Refusal, preset_config};
use trainmark_nn::{Ranks, Seed};

use super::index::{self, Prefix, TokenType};
use super::order::{Order, OrderSizes};
use super::prepare::prepare_in_parts;
use super::samples::{Choice, Samples};
use super::token_set::{TokenReader, TokenSet};
use super::*;
use crate::Llama;
use crate::config::LlamaConfig;

fn write_pair(prefix: &Path, documents: &[Vec<u32>], token_type: TokenType) -> Prefix {
    let prefix = Prefix(prefix.to_owned());
    let mut tokens = fs::File::create(prefix.tokens_file()).unwrap();
    index::write_tokens(&mut tokens, documents, token_type).unwrap();
    let mut index = fs::File::create(prefix.index_file()).unwrap();
    index::write_index(&mut index, documents, token_type).unwrap();
    prefix
}

/// Documents of uneven lengths, some of them empty, whose tokens count up from `first`.
fn counting(first: u32, documents: u32) -> Vec<Vec<u32>> {
    let mut tokens = first..;
    (0..documents).map(|index| tokens.by_ref().take((index * 7 % 50) as usize).collect()).collect()
}

fn documents_of(set: &TokenSet) -> Vec<Vec<u32>> {
    let mut reader = TokenReader::new(u32::MAX);
    let mut documents = vec![Vec::new(); set.documents()];
    for (document, tokens) in documents.iter_mut().enumerate() {
        reader.read(set, document, 0..set.length_of(document), tokens).unwrap();
    }
    documents
}

fn verify_quietly(folder: &Path) -> Result<String, Refusal> {
    verify(folder, &|_, _, _| {})
}

#[test]
fn samples_are_cut_from_the_joined_documents_of_several_files() {
    let folder = tempdir().unwrap();
    let documents = counting(0, 700);
    let prefixes = [
        write_pair(&folder.path().join("a.en_1"), &documents[..300], TokenType::U16),
        write_pair(&folder.path().join("b"), &[], TokenType::I32),
        write_pair(&folder.path().join("c"), &documents[300..], TokenType::I64),
    ];
    let set = TokenSet::open(&prefixes).unwrap();
    let extent = OrderSizes::new(set.documents(), set.tokens(), 60, 700);
    let samples = Samples::new(set, 60, Choice::Shuffled { extent, seed: 5 });

    let order = Order::shuffled(extent, 5);
    let joined: Vec<u32> =
        order.documents.iter().flat_map(|&document| documents[document as usize].clone()).collect();
    let mut reader = TokenReader::new(u32::MAX);
    for (index, &place) in order.samples.iter().enumerate() {
        let sample = samples.read(index as u64, &mut reader).unwrap().unwrap();
        assert_eq!(sample, joined[place as usize * 60..][..61]);
    }
    assert!(samples.read(extent.samples, &mut reader).unwrap().is_none());
}

#[test]
fn any_changed_or_missing_byte_of_an_index_is_named_or_harmless() {
    let folder = tempdir().unwrap();
    let documents = counting(1, 6);
    let prefix = write_pair(&folder.path().join("train"), &documents, TokenType::I32);
    let sound = fs::read(prefix.index_file()).unwrap();
    // The last array is not used.
    let used = sound.len() - 8 * (documents.len() + 1);
    for place in 0..sound.len() {
        let mut changed = sound.clone();
        changed[place] ^= 0x81;
        for (bytes, is_harmless) in [(&changed[..], place >= used), (&sound[..place], false)] {
            fs::write(prefix.index_file(), bytes).unwrap();
            match TokenSet::open(std::slice::from_ref(&prefix)) {
                Ok(set) => assert!(is_harmless && documents_of(&set) == documents, "byte {place}"),
                Err(refusal) => assert!(refusal.cause.contains("/train."), "{refusal}"),
            }
        }
    }
}

#[test]
fn verify_names_a_token_beyond_the_vocabulary_a_lost_half_and_a_leak() {
    let folder = tempdir().unwrap();
    let train = folder.path().join("train");
    let held_out = counting(100_000, 20);
    write_pair(&folder.path().join("c4-validation"), &held_out, TokenType::I32);
    write_pair(&train, &counting(0, 40), TokenType::I32);
    assert!(verify_quietly(folder.path()).unwrap().contains("in 40 documents"));

    for (token, shown) in [(128_256, "128256"), (u32::MAX, "-1")] {
        write_pair(&train, &[vec![1], vec![2, token]], TokenType::I32);
        let cause = verify_quietly(folder.path()).unwrap_err().cause;
        assert!(
            cause.contains(&format!("train.bin: document 1 has the token {shown},")),
            "{cause}"
        );
    }

    let prefix = write_pair(&train, &[counting(0, 40), held_out].concat(), TokenType::I32);
    assert!(verify_quietly(folder.path()).unwrap_err().cause.contains("7 of 7 longer"));
    fs::remove_file(prefix.index_file()).unwrap();
    assert!(verify_quietly(folder.path()).unwrap_err().cause.contains("train.idx: No such file"));
}

#[test]
fn the_official_pairs_are_preferred_in_nvidias_folder() {
    let folder = tempdir().unwrap();
    let names = [
        "405b/c4-train.en_6_text_document",
        "8b/c4-train.en_6_text_document",
        "8b/c4-train.en_7_text_document",
        "8b/c4-validation-91205-samples.en_text_document",
        "8b/c4-validation.en_text_document",
    ];
    let mut prefixes = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        prefixes.push(write_pair(&path, &counting(index as u32, 3), TokenType::I32));
    }
    let survey = Survey::of(folder.path(), "", "").unwrap();
    assert_eq!((&survey.train[..], &survey.eval[..]), (&prefixes[1..2], &prefixes[3..4]));
    assert_eq!(survey.notes.len(), 2);
    assert_eq!(Survey::of(folder.path(), names[2], "").unwrap().train, prefixes[2..3]);
}

fn unpacked_mini() -> (TempDir, Survey) {
    let folder = tempdir().unwrap();
    (MINI.unpack)(folder.path()).unwrap();
    let survey = Survey::of(folder.path(), "", "").unwrap();
    (folder, survey)
}

fn evaluation_inputs(config: &LlamaConfig, survey: &Survey, seed: u64) -> Vec<u32> {
    let source = Source::new(config, Some(survey), Seed::new(seed)).unwrap();
    let mut loader = Loader::new(source, &Ranks::default()).unwrap();
    loader.evaluation_batches().flat_map(|batch| batch.unwrap().inputs).collect()
}

#[test]
fn the_mini_preset_scores_a_fixed_third_and_the_reference_whole_batches_by_seed() {
    let (_folder, survey) = unpacked_mini();
    let train = TokenSet::open(&survey.train).unwrap();
    let eval = TokenSet::open(&survey.eval).unwrap();
    assert_eq!((train.documents(), train.tokens(), eval.tokens()), (93, 852_830, 47_725));

    let mini = preset_config::<Llama>("mini").unwrap();
    let text = documents_of(&eval).concat();
    let every_third: Vec<_> = text.chunks_exact(32).step_by(3).flatten().copied().collect();
    assert_eq!(every_third.len(), 497 * 32);
    assert_eq!(evaluation_inputs(&mini, &survey, 1), every_third);

    let shuffled = LlamaConfig { eval_stride: 0, eval_samples: 100, ..mini };
    assert_eq!(evaluation_inputs(&shuffled, &survey, 1).len(), 128 * 32);
    assert_ne!(evaluation_inputs(&shuffled, &survey, 1), evaluation_inputs(&shuffled, &survey, 2));
}

#[test]
fn a_preparation_resumes_and_never_cuts_or_pads_a_document() {
    let folder = tempdir().unwrap();
    let mut tokenizer = mini::word_pieces().unwrap();
    let sentences: Vec<_> = (0..40).map(|count| "the war of ".repeat(count + 1)).collect();
    let expected: Vec<_> = sentences
        .iter()
        .map(|text| tokenizer.encode(text.as_str(), false).unwrap().get_ids().to_vec())
        .collect();
    let short = tokenizers::TruncationParams { max_length: 8, ..Default::default() };
    tokenizer.with_truncation(Some(short)).unwrap();
    tokenizer.save(folder.path().join("tokenizer.json"), false).unwrap();
    fs::write(folder.path().join("a.txt"), sentences.join("\n\n")).unwrap();
    fs::write(folder.path().join("valid.jsonl"), r#"{"text": "a city"}"#).unwrap();

    let mut request = Preparation::default();
    request.inputs = vec![folder.path().to_owned()];
    request.out = folder.path().join("out");
    let prepare = || prepare_in_parts(&request, 2000, &|_, _, _| {}).unwrap();
    let summary = prepare();
    assert!(summary.starts_with("2460 tokens in 40 documents to train on"), "{summary}");

    let kept = request.out.join("train-00000.bin");
    let written_at = || kept.metadata().unwrap().modified().unwrap();
    let first_written_at = written_at();
    fs::remove_file(request.out.join("train-00002.idx")).unwrap();
    assert_eq!(prepare(), summary);
    assert_eq!(written_at(), first_written_at);

    let survey = Survey::of(&request.out, "", "").unwrap();
    assert!(survey.train.len() > 3);
    assert_eq!(documents_of(&TokenSet::open(&survey.train).unwrap()), expected);
    assert!(verify_quietly(&request.out).unwrap().ends_with("a vocabulary of 1024"));
}

#[test]
#[ignore = "needs files that Megatron wrote, in the folder that TRAINMARK_SHARED names"]
fn megatrons_own_files_give_megatrons_own_samples() {
    let folder = PathBuf::from(std::env::var("TRAINMARK_SHARED").unwrap()).join("formats/megatron");
    let expected = fs::read_to_string(folder.join("expected.json")).unwrap();
    let expected: Json = serde_json::from_str(&expected).unwrap();
    let prefix_of = |case: &Json| Prefix(folder.join(case["prefix"].as_str().unwrap()));

    for file in items(&expected["files"]) {
        let prefix = prefix_of(file);
        let documents = documents_of(&TokenSet::open(std::slice::from_ref(&prefix)).unwrap());
        assert_eq!(documents.len() as f64, number(&file["sequences"]));
        assert_eq!(f64::from(documents.concat().iter().sum::<u32>()), number(&file["token_sum"]));
        if file["sequences"] == file["documents"] {
            let mut index = Vec::new();
            index::write_index(&mut index, &documents, TokenType::I32).unwrap();
            assert_eq!(index, fs::read(prefix.index_file()).unwrap());
        }
    }

    for case in items(&expected["sample_cases"]) {
        let set = TokenSet::open(&[prefix_of(case)]).unwrap();
        let length = number(&case["sequence_length"]) as u64;
        let requested = number(&case["requested_samples"]) as u64;
        let seed = number(&case["seed"]) as u32;
        let extent = OrderSizes::new(set.documents(), set.tokens(), length, requested);
        assert_eq!(Order::shuffled(extent, seed).documents, integers(&case["sequence_order"]));

        let samples = Samples::new(set, length, Choice::Shuffled { extent, seed });
        let mut reader = TokenReader::new(128_256);
        let served: Vec<_> =
            (0..).map_while(|index| samples.read(index, &mut reader).unwrap()).collect();
        assert_eq!(served[0], integers(&case["first_sample"]));
        let sums: Vec<u32> = served.iter().map(|sample| sample.iter().sum()).collect();
        assert_eq!(sums, integers(&case["sample_sums"]));
    }
}

//! Tests of listing, sound files and word pieces.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use trainmark_harness::{Preparation, Refusal, RefusalKind, preset_config};
use trainmark_nn::{Ranks, Seed};

use super::front_end::FrontEnd;
use super::listed::inspect_all;
use super::listing::list;
use super::pieces::{Pieces, learn};
use super::utterance::Decoded;
use super::{Corpus, Survey, prepare, verify};
use crate::Rnnt;
use crate::config::RnntConfig;

/// An ID3v2.3 tag that holds 20 bytes of padding.
const ID3_TAG: &[u8; 30] = b"ID3\x03\0\0\0\0\0\x14\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// WAV's format tag for integer samples.
const PCM: u16 = 1;
/// WAV's format tag for floating-point samples.
const FLOAT: u16 = 3;
/// WAV's format tag for μ-law samples.
const MU_LAW: u16 = 7;
/// WAV's format tag for MP3 frames.
const MPEG_LAYER_3: u16 = 0x55;

/// Writes a WAV file of 24-bit samples at 8 kHz.
fn write_wav(path: &Path, channels: u16, samples: &[i32]) {
    let spec = hound::WavSpec {
        channels,
        sample_rate: 8000,
        bits_per_sample: 24,
        sample_format: hound::SampleFormat::Int,
    };
    let mut writer = hound::WavWriter::create(path, spec).unwrap();
    for &sample in samples {
        writer.write_sample(sample).unwrap();
    }
    writer.finalize().unwrap();
}

/// The bytes of a mono WAV file at 8 kHz, with samples in any encoding.
fn wav_bytes(format_tag: u16, bits: u16, data: &[u8]) -> Vec<u8> {
    let rate: u32 = 8000;
    let channels: u16 = 1;
    let sample_bytes = bits / 8;
    let extension_bytes: u16 = 0;

    let mut format = Vec::new();
    format.extend(format_tag.to_le_bytes());
    format.extend(channels.to_le_bytes());
    format.extend(rate.to_le_bytes());
    format.extend((rate * u32::from(sample_bytes)).to_le_bytes());
    format.extend(sample_bytes.to_le_bytes());
    format.extend(bits.to_le_bytes());
    format.extend(extension_bytes.to_le_bytes());

    let chunk = |id: &[u8], body: &[u8]| [id, &(body.len() as u32).to_le_bytes(), body].concat();
    let body = [b"WAVE".to_vec(), chunk(b"fmt ", &format), chunk(b"data", data)].concat();
    chunk(b"RIFF", &body)
}

/// Lists a sound file with these bytes, and decodes it.
fn list_and_decode(bytes: &[u8]) -> Result<Vec<f32>, Refusal> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("a.trans.txt"), "a-0 WORD").unwrap();
    fs::write(folder.join("a-0.flac"), bytes).unwrap();
    let listed = list(folder, folder)?.remove(0);
    listed.inspect()?;
    match listed.decode()? {
        Decoded::Sound { samples, .. } => Ok(samples),
        Decoded::Features(_) => panic!("a sound file gave features"),
    }
}

/// A file among the shared samples of formats.
fn shared_file(name: &str) -> PathBuf {
    Path::new(&std::env::var("TRAINMARK_SHARED").unwrap()).join("formats").join(name)
}

#[test]
fn stereo_is_mixed_down_and_faults_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let fault = || inspect_all(&list(folder, folder).unwrap()).unwrap_err().cause;

    fs::write(folder.join("a.trans.txt"), "\u{feff}a-0 HELLO THERE \r\n\r\na-1 OTHER").unwrap();
    write_wav(&folder.join("a-0.wav"), 2, &[1 << 22, 0, -1 << 23, -1 << 23]);
    assert!(fault().contains("a.trans.txt:3: "));
    assert!(fault().contains("a-1.flac: No such file"));

    fs::write(folder.join("a-1.flac"), "text").unwrap();
    assert!(fault().ends_with("neither FLAC nor WAV"));

    // The content decides the format, not the name.
    write_wav(&folder.join("a-1.flac"), 1, &[5; 1000]);
    let utterances = list(folder, folder).unwrap();
    assert_eq!(utterances[0].text, "hello there");
    assert_eq!(utterances[1].inspect().unwrap().seconds(), 0.125);
    let Ok(Decoded::Sound { samples, rate }) = utterances[0].decode() else {
        panic!("the stereo file was not decoded");
    };
    assert_eq!(rate, 8000);
    assert_eq!(samples, [0.25, -1.0]);

    // The second preparation resumes the first.
    let mut request = Preparation::default();
    request.inputs = vec![folder.to_owned()];
    request.out = folder.join("out");
    for _ in 0..2 {
        let summary = prepare(&request, &|_, _, _| {}).unwrap();
        assert!(summary.starts_with("1 training utterances"));
    }

    let file = fs::File::options().write(true).open(folder.join("a-1.flac")).unwrap();
    file.set_len(2000).unwrap();
    assert!(fault().ends_with("cut short"));
}

#[test]
fn float_samples_are_read_behind_an_id3_tag_and_must_be_finite() {
    let wav = wav_bytes(FLOAT, 32, &0.5_f32.to_le_bytes());
    let tagged = [ID3_TAG.as_slice(), &wav].concat();
    assert_eq!(list_and_decode(&tagged).unwrap(), [0.5]);

    let refusal = list_and_decode(&wav_bytes(FLOAT, 32, &f32::NAN.to_le_bytes())).unwrap_err();
    assert!(refusal.cause.ends_with("it holds a sample that is not finite"));
}

#[test]
fn a_wav_file_with_a_wrong_overall_length_is_read() {
    let mut wav = wav_bytes(FLOAT, 32, &0.5_f32.to_le_bytes());
    wav[4..8].fill(0);
    assert_eq!(list_and_decode(&wav).unwrap(), [0.5]);
}

#[test]
fn streamed_rf64_and_double_precision_files_hold_the_same_samples() {
    /// Where [`wav_bytes`] states the size of the samples.
    const DATA_SIZE: std::ops::Range<usize> = 42..46;
    let integers: Vec<i16> = (0..3000).map(|index| index * 7 - 10_000).collect();
    let expected: Vec<f32> = integers.iter().map(|&sample| f32::from(sample) / 32768.0).collect();
    let data: Vec<u8> = integers.iter().flat_map(|sample| sample.to_le_bytes()).collect();
    let stating = |size: u32| {
        let mut wav = wav_bytes(PCM, 16, &data);
        wav[DATA_SIZE].copy_from_slice(&size.to_le_bytes());
        wav
    };
    let sizes = [0, data.len() as u64, integers.len() as u64].map(u64::to_le_bytes).concat();
    let ds64 = [b"ds64\x1c\0\0\0".as_slice(), &sizes, &[0; 4]].concat();
    let after_samples = b"LIST\x04\0\0\0INFO";
    let rf64 =
        [b"RF64\xff\xff\xff\xffWAVE", &ds64[..], &stating(u32::MAX)[12..], after_samples].concat();
    let doubles: Vec<u8> =
        expected.iter().flat_map(|&sample| f64::from(sample).to_le_bytes()).collect();

    // ffmpeg and sox state these sizes when they write to a pipe.
    for bytes in
        [stating(u32::MAX), stating(0x7fff_f000), rf64.clone(), wav_bytes(FLOAT, 64, &doubles)]
    {
        assert_eq!(list_and_decode(&bytes).unwrap(), expected);
    }
    assert!(list_and_decode(&rf64[..3000]).unwrap_err().cause.ends_with("cut short"));
    assert_eq!(list_and_decode(&wav_bytes(MU_LAW, 8, &[0xff; 100])).unwrap(), [0.0; 100]);
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn what_sox_ffmpeg_and_flac_write_decodes_to_the_same_samples() {
    let folder = shared_file("../cases/inputs/sound");
    let expected = list_and_decode(&fs::read(folder.join("sox16.wav")).unwrap()).unwrap();
    assert_eq!(expected.len(), 24_000);
    let paths = trainmark_harness::files_in(&folder).unwrap();
    assert_eq!(paths.len(), 7);
    for path in paths {
        assert!(list_and_decode(&fs::read(&path).unwrap()).unwrap() == expected, "{path:?}");
    }
}

fn licence_text() -> String {
    let licence = concat!(env!("CARGO_MANIFEST_DIR"), "/../../LICENSE");
    fs::read_to_string(licence).unwrap().to_lowercase()
}

/// Lays out noise of these lengths in seconds as the reference's recipe does. The last utterance
/// is for evaluation.
fn write_reference_layout(folder: &Path, lengths: &[f64]) {
    fs::create_dir_all(folder.join("LibriSpeech/wav")).unwrap();
    let mut entries = Vec::new();
    for (index, seconds) in lengths.iter().enumerate() {
        let name = format!("wav/{index}.wav");
        let mut draws = Seed::new(index as u64).draws();
        let noise: Vec<i32> =
            (0..(8000.0 * seconds) as usize).map(|_| draws.below(1 << 20) as i32).collect();
        write_wav(&folder.join("LibriSpeech").join(&name), 1, &noise);
        let transcript = "the\u{a0}license";
        entries.push(json!({"files": [{"fname": name}], "original_duration": seconds, "transcript": transcript}));
    }
    let (train, eval) = entries.split_at(lengths.len() - 1);
    for (subset, entries) in [("train-clean-100", train), ("dev-clean", eval)] {
        let manifest = folder.join(format!("LibriSpeech/librispeech-{subset}-wav.json"));
        fs::write(manifest, json!(entries).to_string()).unwrap();
    }
    fs::create_dir(folder.join("sentencepieces")).unwrap();
    let model = learn(licence_text().lines(), 100).unwrap();
    fs::write(folder.join("sentencepieces/librispeech1023.model"), model).unwrap();
}

fn reference_config() -> RnntConfig {
    RnntConfig { batch_size: 2, ..preset_config::<Rnnt>("reference").unwrap() }
}

#[test]
fn the_reference_layout_is_read_and_learnt_pieces_are_unfit() {
    let folder = tempfile::tempdir().unwrap();
    write_reference_layout(folder.path(), &[0.5, 0.6, 0.7]);
    for data in [folder.path(), &folder.path().join("LibriSpeech")] {
        let summary = verify(data, &|_, _, _| {}).unwrap();
        assert_eq!(
            summary,
            "2 training utterances (0.00 hours), 1 for evaluation, and 100 word pieces"
        );
    }
    let (survey, _) = Survey::of(&reference_config(), folder.path()).unwrap();
    assert!(survey.irregularities.iter().any(|found| found.contains("not the official ones")));

    let sounds = folder.path().join("LibriSpeech/wav");
    fs::copy(sounds.join("2.wav"), sounds.join("1.wav")).unwrap();
    let cause = verify(folder.path(), &|_, _, _| {}).unwrap_err().cause;
    assert!(cause.contains("among the training data") && cause.contains("1.wav equals"), "{cause}");
}

#[test]
fn the_corpus_is_sorted_and_filtered_from_its_manifests_alone() {
    let folder = tempfile::tempdir().unwrap();
    write_reference_layout(folder.path(), &[0.3, 17.0, 0.1, 0.2]);
    fs::remove_dir_all(folder.path().join("LibriSpeech/wav")).unwrap();
    let corpus = Corpus::open(&reference_config(), folder.path(), &Ranks::default()).unwrap();
    let lengths: Vec<f64> = corpus.sets.train.iter().map(|timed| timed.seconds).collect();
    assert_eq!(lengths, [0.1, 0.3]);
    assert_eq!(corpus.sets.train[0].utterance.text, "the license");
}

#[test]
fn an_utterance_is_augmented_alike_whatever_it_is_loaded_with() {
    let folder = tempfile::tempdir().unwrap();
    write_reference_layout(folder.path(), &[1.0, 1.1, 4.0, 4.4, 1.0]);
    let config = reference_config();
    let corpus = Corpus::open(&config, folder.path(), &Ranks::default()).unwrap();
    let front_end = FrontEnd::new(&config, corpus);
    let seed = Seed::new(1);
    let short = front_end.draw_group(&[0, 1], seed);
    let long = front_end.draw_group(&[2, 3], seed);

    // One process loads a group together. Of two ranks, each gets one of every group.
    let alone = front_end.training_batch(&short, seed).unwrap();
    for rank in 0..2 {
        let mixed = front_end.training_batch(&[short[rank], long[rank]], seed).unwrap();
        assert!(mixed.features[0] == alone.features[rank]);
        assert_eq!(mixed.padded_lengths[0], alone.padded_lengths[rank]);
    }
    let longest = alone.features.iter().map(Vec::len).max().unwrap() / config.input_width();
    assert!(alone.padded_lengths.iter().all(|padded| padded.abs_diff(longest) <= 1));
}

#[test]
fn learnt_pieces_are_the_same_bytes_every_time_and_on_any_number_of_threads() {
    // The rare letters occur only inside frequent words, so training drops them and puts them back.
    let text = licence_text() + &" \u{e4}\u{f6}\u{fc}\u{df} \u{e9}\u{e8}\u{ea}".repeat(50);
    let expected = learn(text.lines(), 200).unwrap();
    for threads in 1..=10 {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(pool.install(|| learn(text.lines(), 200).unwrap()) == expected);
    }
}

#[test]
fn other_formats_are_not_called_damaged() {
    let flac_in_ogg =
        [b"OggS".as_slice(), &[0; 24], b"\x7fFLAC\x01\0\0\x01fLaC", &[0; 99]].concat();
    let tagged_mp3 = [ID3_TAG.as_slice(), b"\xff\xfb\x90\x64", &[0; 413]].concat();
    for (bytes, expected) in [
        (flac_in_ogg, "it is a .ogg file"),
        (tagged_mp3, "it is a .mp3 file"),
        (b"NIST_1A\n   1024\n".to_vec(), "it is neither FLAC nor WAV"),
        (wav_bytes(MPEG_LAYER_3, 0, &[0; 100]), "its format is not supported"),
    ] {
        let refusal = list_and_decode(&bytes).unwrap_err();
        assert!(refusal.cause.contains(expected), "{refusal}");
        assert!(refusal.remedy.contains("does not read this format"), "{}", refusal.remedy);
        assert_eq!(refusal.kind(), RefusalKind::Data);
    }
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn a_flac_file_that_is_cut_or_damaged_is_refused() {
    let flac = fs::read(shared_file("librispeech/dev-clean-flac/2412-153948-0000.flac")).unwrap();
    let samples = list_and_decode(&flac).unwrap();
    let tagged = [ID3_TAG.as_slice(), &flac].concat();
    assert_eq!(list_and_decode(&tagged).unwrap(), samples);

    let middle = flac.len() / 2;
    let refusal = list_and_decode(&flac[..middle]).unwrap_err();
    assert!(refusal.cause.contains("it is cut short, at "), "{refusal}");

    let mut damaged = flac.clone();
    damaged[middle] ^= 1;
    let refusal = list_and_decode(&damaged).unwrap_err();
    assert!(refusal.cause.ends_with("it is damaged"), "{refusal}");
}

#[test]
fn learnt_pieces_have_the_size_asked_for_and_round_trip() {
    let pieces = Pieces::parse(&learn(licence_text().lines(), 200).unwrap()).unwrap();
    assert_eq!(pieces.count(), 200);

    // The licence has no accents, so the two accented letters become one unknown piece.
    let ids = pieces.encode(" the  license \u{e9}\u{e9} ").unwrap();
    assert_eq!(ids.len(), 4);
    assert_eq!(pieces.decode(&ids), " the license  \u{2047} ");
}

/// A digest of the ids of many transcripts.
#[derive(Debug, Default, PartialEq)]
struct IdDigest {
    count: u64,
    /// The sum of each id times its position, counted from 1.
    weighted_sum: u64,
}

/// The digest of dev-clean's transcripts, as one of the shared models encodes them.
fn digest_of_dev_clean(model: &str) -> IdDigest {
    let manifest = fs::read(shared_file("librispeech/dev-clean-wav.json")).unwrap();
    let entries: Vec<serde_json::Value> = serde_json::from_slice(&manifest).unwrap();
    let pieces = Pieces::read(&shared_file(&format!("sentencepiece/{model}.model"))).unwrap();
    let mut digest = IdDigest::default();
    for entry in &entries {
        for id in pieces.encode(entry["transcript"].as_str().unwrap()).unwrap() {
            digest.count += 1;
            digest.weighted_sum += digest.count * u64::from(id);
        }
    }
    digest
}

/// The expected digests are from sentencepiece 0.2.3.
#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn ids_are_those_that_sentencepiece_gives() {
    assert_eq!(
        digest_of_dev_clean("librispeech_bpe_1000"),
        IdDigest { count: 92_494, weighted_sum: 1_278_946_569_250 }
    );
    assert_eq!(
        digest_of_dev_clean("test_model"),
        IdDigest { count: 105_943, weighted_sum: 751_413_332_477 }
    );
}

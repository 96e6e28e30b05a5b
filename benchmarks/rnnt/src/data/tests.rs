//! Tests of listing, sound files and word pieces.

use std::fs;
use std::path::{Path, PathBuf};

use trainmark_harness::{Preparation, Refusal, RefusalKind};

use super::listing::list;
use super::pieces::{Pieces, learn};
use super::prepare;
use super::utterance::Decoded;

/// An ID3v2.3 tag that holds 20 bytes of padding.
const ID3_TAG: &[u8; 30] = b"ID3\x03\0\0\0\0\0\x14\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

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
    match list(folder, folder)?[0].decode()? {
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
    let fault = || list(folder, folder).unwrap_err().cause;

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
    assert_eq!(utterances[1].seconds(), 0.125);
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
fn other_formats_are_not_called_damaged() {
    let flac_in_ogg =
        [b"OggS".as_slice(), &[0; 24], b"\x7fFLAC\x01\0\0\x01fLaC", &[0; 99]].concat();
    let tagged_mp3 = [ID3_TAG.as_slice(), b"\xff\xfb\x90\x64", &[0; 413]].concat();
    for (bytes, expected) in [
        (flac_in_ogg, "it is neither FLAC nor WAV"),
        (tagged_mp3, "it is neither FLAC nor WAV"),
        (b"NIST_1A\n   1024\n".to_vec(), "it is neither FLAC nor WAV"),
        (wav_bytes(MU_LAW, 8, &[0; 100]), "its encoding is not supported"),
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
    let licence = concat!(env!("CARGO_MANIFEST_DIR"), "/../../LICENSE");
    let text = fs::read_to_string(licence).unwrap().to_lowercase();
    let pieces = Pieces::parse(&learn(text.lines(), 200).unwrap()).unwrap();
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

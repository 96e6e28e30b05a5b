use std::fs;
use std::path::Path;

use trainmark_harness::Preparation;

use super::listing::list;
use super::loader::Recorded;
use super::pieces::{Pieces, learn};
use super::prepare;

fn write_wav(path: &Path, channels: u16, samples: &[i32]) {
    let spec = hound::WavSpec {
        channels,
        sample_rate: 8000,
        bits_per_sample: 24,
        sample_format: hound::SampleFormat::Int,
    };
    let mut writer = hound::WavWriter::create(path, spec).unwrap();
    samples.iter().for_each(|&sample| writer.write_sample(sample).unwrap());
}

#[test]
fn stereo_is_mixed_down_and_faults_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, fault) = (folder.path(), || list(folder.path(), folder.path()).unwrap_err().cause);
    fs::write(folder.join("a.trans.txt"), "\u{feff}a-0 HELLO THERE \r\n\r\na-1 OTHER").unwrap();
    write_wav(&folder.join("a-0.wav"), 2, &[1 << 22, 0, -1 << 23, -1 << 23]);
    assert!(fault().contains("a.trans.txt:3: ") && fault().contains("a-1.flac: No such file"));
    fs::write(folder.join("a-1.flac"), "text").unwrap();
    assert!(fault().ends_with("neither FLAC nor WAV"));
    write_wav(&folder.join("a-1.flac"), 1, &[5; 1000]);
    let utterances = list(folder, folder).unwrap();
    assert_eq!((utterances[0].text.as_str(), utterances[1].seconds()), ("hello there", 0.125));
    assert!(
        matches!(Recorded::read(&utterances[0]), Ok(Recorded::Sound { samples, rate: 8000 }) if samples == [0.25, -1.0])
    );

    let mut request = Preparation::default();
    (request.inputs, request.out) = (vec![folder.to_owned()], folder.join("out"));
    for _ in 0..2 {
        assert!(prepare(&request, &|_, _, _| {}).unwrap().starts_with("1 training utterances"));
    }
    fs::File::options().write(true).open(folder.join("a-1.flac")).unwrap().set_len(2000).unwrap();
    assert!(fault().ends_with("cut short"));
}

#[test]
fn learnt_pieces_have_the_size_asked_for_and_round_trip() {
    let text = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../LICENSE"))
        .unwrap()
        .to_lowercase();
    let pieces = Pieces::parse(&learn(text.lines(), 200).unwrap()).unwrap();
    let ids = pieces.encode(" the  license \u{e9}\u{e9} ").unwrap();
    assert_eq!(
        (pieces.count(), ids.len(), pieces.decode(&ids).as_str()),
        (200, 4, " the license  \u{2047} ")
    );
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn ids_are_those_that_sentencepiece_gives() {
    let folder = Path::new(&std::env::var("TRAINMARK_SHARED").unwrap()).join("formats");
    let manifest = fs::read(folder.join("librispeech/dev-clean-wav.json")).unwrap();
    let entries: Vec<serde_json::Value> = serde_json::from_slice(&manifest).unwrap();
    // From sentencepiece 0.2.3: the number of ids in dev-clean, and their sum weighted by position.
    for (name, expected) in [
        ("librispeech_bpe_1000", (92_494, 1_278_946_569_250)),
        ("test_model", (105_943, 751_413_332_477)),
    ] {
        let pieces = Pieces::read(&folder.join(format!("sentencepiece/{name}.model"))).unwrap();
        let ids = entries
            .iter()
            .flat_map(|entry| pieces.encode(entry["transcript"].as_str().unwrap()).unwrap());
        assert_eq!(
            ids.fold((0, 0), |(count, sum), id| (count + 1, sum + (count + 1) * u64::from(id))),
            expected
        );
    }
}

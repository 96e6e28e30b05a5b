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
    fs::write(folder.join("a.trans.txt"), "\u{feff}a-0 HELLO THERE \r\n\r\na-1 AGAIN").unwrap();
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
    let folder =
        Path::new(&std::env::var("TRAINMARK_SHARED").unwrap()).join("formats/sentencepiece");
    for (name, ids) in [
        ("librispeech_bpe_1000.model", &[31, 59, 35, 3, 172, 56, 115, 84, 208, 24, 595][..]),
        ("test_model.model", &[39, 22, 20, 11, 74, 363, 12, 591, 14, 456]),
    ] {
        assert_eq!(
            Pieces::read(&folder.join(name))
                .unwrap()
                .encode("he was in a fevered state of mind")
                .unwrap(),
            ids
        );
    }
}

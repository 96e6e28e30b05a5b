use std::io::{Read, Write};
use std::time::Instant;

use rand::{Rng, SeedableRng, rngs::StdRng};
use trainmark_mllog::*;

const SEED: &str = r#":::MLLOG {"time_ms": 5, "key": "seed", "value": 7, "metadata": {}}"#;

fn read(bytes: &[u8]) -> Vec<Record> {
    Reader::new(open_text(bytes).unwrap().0, Dialect::Json).map(Result::unwrap).collect()
}

fn lines(text: &str) -> Vec<u64> {
    read(text.as_bytes()).iter().map(|record| record.line).collect()
}

#[test]
fn emits_the_official_line_in_one_write() {
    struct Writes(Vec<String>);
    impl Write for &mut Writes {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.push(String::from_utf8(bytes.to_vec()).unwrap());
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (clock, now, mut writes) = (Clock::anchor_now(), Instant::now(), Writes(vec![]));
    let (entry, line) = (Entry::new("run_stop", 1e-5).with("status", "é\n"), line!());
    Emitter::new(&mut writes, clock).emit_at(now, entry).unwrap();
    let expected = format!(
        r#":::MLLOG {{"namespace": "", "time_ms": {}, "event_type": "INTERVAL_END", "key": "run_stop", "value": 1e-05, "metadata": {{"file": "{}", "lineno": {line}, "status": "\u00e9\n"}}}}"#,
        clock.time_ms(now),
        file!()
    );
    assert_eq!(writes.0, [expected + "\n"]);
}

#[test]
fn floats_are_written_as_python_writes_them() {
    let floats = [0.85, 1.0, 1e-4, 1e-9, 2.5e-5, 1e15, 1e16, 1e300, f64::NAN, f64::NEG_INFINITY];
    assert_eq!(
        Value::from(floats.to_vec()).to_string(),
        "[0.85, 1.0, 0.0001, 1e-09, 2.5e-05, 1000000000000000.0, 1e+16, 1e+300, NaN, -Infinity]"
    );
}

#[test]
fn every_value_survives_a_round_trip() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..2000 {
        let text: String = (0..4).map(|_| rng.random::<char>()).collect();
        let float = Value::Float(f64::from_bits(rng.random()));
        let value = Value::object([(&*text, vec![float, rng.random::<u64>().into()].into())]);
        assert_eq!(Value::parse(&value.to_string()), Ok(value));
    }
    let special =
        Value::parse(r#"[Infinity, -Infinity, NaN, "\udc80\ud83d\ude00\\udc80"]"#).unwrap();
    assert_eq!(special.to_string(), r#"[Infinity, -Infinity, NaN, "\ufffd\ud83d\ude00\\udc80"]"#);
}

#[test]
fn lines_are_counted_as_an_editor_counts_them() {
    assert_eq!(lines(&format!("noise\r\n{SEED}\r\n\r\n{SEED}")), [2, 4]);
    assert_eq!(lines(&format!("10%\r20%\r{SEED}\n{SEED}\n")), [1, 2]);
    assert_eq!(lines(&format!("{SEED}\rnoise\r{SEED}\r")), [1, 3]);
}

#[test]
fn a_record_is_found_across_every_chunk_boundary() {
    for padding in (1 << 16) - SEED.len() - 2..(1 << 16) + 2 {
        let records = read(format!("{}{SEED}{SEED}\n", "x".repeat(padding)).as_bytes());
        let shadowed: Vec<_> = records.iter().map(|record| record.shadowed).collect();
        assert_eq!(shadowed, [true, false], "padding {padding}");
        assert!(records.iter().all(|record| record.text == SEED));
    }
}

#[test]
fn faults_are_named_and_reading_goes_on() {
    let long = format!(":::MLLOG \"{}", "x".repeat(3 * MAX_RECORD_BYTES));
    let deep = format!(":::MLLOG {}", "[".repeat(100_000));
    for (line, fault) in [
        (&SEED[..30], Fault::Json(JsonError::Unfinished)),
        (&long, Fault::TooLong),
        (&deep, Fault::Json(JsonError::TooDeep)),
        (":::MLLOG null", Fault::Null),
        (":::MLLOG [1]", Fault::NotAnObject),
        (&SEED.replace(r#", "metadata": {}"#, ""), Fault::MissingField("metadata")),
        (&SEED.replace('5', "\"noon\""), Fault::TimeIsText),
    ] {
        let records = read(format!("{line}\n{SEED}\u{1b}[0m \n").as_bytes());
        assert_eq!(records[0].fault, Some(fault));
        assert_eq!((records[1].line, &*records[1].text), (2, SEED));
        assert_eq!(records[1].trailing, "\u{1b}[0m");
    }
}

#[test]
fn reads_the_line_of_round_0_6() {
    let line = br#"0: :::MLL 1557.25 max_samples : {"value": 1, "metadata": {"a": 2}}"#;
    let event = Reader::new(&line[..], Dialect::Legacy).next().unwrap().unwrap().event.unwrap();
    assert_eq!((event.time.millis(), &*event.key), (1_557_250.0, "max_samples"));
    assert_eq!(event.metadata.get("a"), Some(&Value::Int(2)));
}

#[test]
fn wrapped_text_reads_like_plain_text() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(SEED.as_bytes()).unwrap();
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let marked = format!("\u{feff}{SEED}");
    for (bytes, wrapping) in [
        (marked.clone().into_bytes(), None),
        (gzip.finish().unwrap(), Some(Wrapping::Gzip)),
        ([zstd(&SEED[..20]), zstd(&SEED[20..])].concat(), Some(Wrapping::Zstd)),
        (utf16(&marked, u16::to_be_bytes), Some(Wrapping::Utf16)),
        (utf16(SEED, u16::to_le_bytes), Some(Wrapping::Utf16)),
    ] {
        let (mut stream, found) = open_text(&bytes[..]).unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        assert_eq!((&*text, found), (SEED, wrapping));
    }
}

#[test]
fn a_log_of_any_size_can_be_scanned_twice() {
    for count in [3, 30_000] {
        let mut log = Log::from_stream(format!("{SEED}\n").repeat(count).as_bytes()).unwrap();
        for _ in 0..2 {
            let mut seen = 0;
            log.scan(Dialect::Json, |_| seen += 1).unwrap();
            assert_eq!(seen, count);
        }
    }
}

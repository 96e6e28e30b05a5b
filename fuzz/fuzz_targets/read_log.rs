//! Any bytes must be read, judged and cleaned without a panic, and cleaning must alter no record.

#![no_main]

use trainmark_compliance::{Official, check_log, clean, has_errors, infer_ruleset};
use trainmark_mllog::{Dialect, Log, Reader, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for dialect in [Dialect::Json, Dialect::Legacy] {
        for record in Reader::new(bytes, dialect).map(Result::unwrap) {
            let Some(event) = &record.event else { continue };
            assert_eq!(Value::parse(&event.value.to_string()).as_ref(), Ok(&event.value));
            let again = Reader::new(&record.bytes()[..], dialect).next().unwrap().unwrap();
            assert_eq!((again.bytes(), &again.fault), (record.bytes(), &record.fault));
        }
    }
    let Ok(mut log) = Log::from_stream(bytes) else { return };
    let Ok(inferred) = infer_ruleset(&mut log, None) else { return };
    let report = check_log(&mut log, inferred.ruleset).unwrap();
    assert!(report.official == Official::Pass || has_errors(&report.findings));
    clean(&mut log, |_, _| Ok(std::io::sink())).unwrap();
});

//! Any text is a definition that survives being written out, or an error on one of its lines.

#![no_main]

use trainmark_rules::Definition;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match Definition::parse(&text) {
        Ok(definition) => assert_eq!(Definition::parse(&definition.to_string()), Ok(definition)),
        Err(error) => assert!((1..=1 + text.matches(['\n', '\r']).count()).contains(&error.line)),
    }
});

//! Logs that look like those of a training run, but are something else.

use std::io;

use trainmark_mllog::Log;
use trainmark_rules::{Code, Ruleset};

use crate::finding::Finding;
use crate::outline::Outline;

/// How much of a file without records is searched for another format.
const HEAD_BYTES: u64 = 1 << 20;

/// A kind of log, and some keys or pieces of text of which any one gives it away.
struct Format {
    signs: &'static [&'static str],
    description: &'static str,
}

/// These have the line format of training logs, but keys of their own.
const BY_KEY: [Format; 2] = [
    Format {
        signs: &["loadgen_version", "effective_scenario", "result_validity"],
        description: "an MLPerf Inference log, which trainmark does not judge",
    },
    Format {
        signs: &["power_reading", "power_measurement_start", "interconnect_power_est"],
        description: "a power log, which belongs in the `power` folder beside the runs",
    },
];

const BY_TEXT: [Format; 5] = [
    Format {
        signs: &[":::MLPv0.5"],
        description: "in the format of round 0.5, and trainmark reads rounds from 0.6 on",
    },
    Format {
        signs: &[", init_start, ", ", run_start, ", ", run_stop, "],
        description: "HugeCTR's raw output, which its own script has yet to turn into MLLOG records",
    },
    Format {
        signs: &["MLPerf Results Summary"],
        description: "the summary of an MLPerf Inference run, which trainmark does not judge",
    },
    Format {
        signs: &[":::MLL 1"],
        description: "in the format of round 0.6, so it needs --ruleset 0.6",
    },
    Format {
        signs: &[":::MLLOG {"],
        description: "in the format of round 0.7 or later, so ruleset 0.6 does not apply",
    },
];

/// Names the kind of a file that holds no training run, if it is a known one.
pub(crate) fn recognise(
    log: &mut Log,
    outline: &Outline,
    ruleset: &Ruleset,
) -> io::Result<Option<Finding>> {
    if !outline.lacks("run_start") {
        return Ok(None);
    }
    // Round 0.6's marker is the start of the later one, so there every such line is a faulty record.
    let has_records =
        if ruleset.legacy_format { !outline.settings.is_empty() } else { outline.records > 0 };
    let format = if has_records {
        let is_logged = |key: &&str| outline.settings.contains_key(*key);
        BY_KEY.iter().find(|format| format.signs.iter().any(is_logged))
    } else {
        let head = log.head(HEAD_BYTES)?;
        let text = String::from_utf8_lossy(&head);
        // The official view of a compressed log is empty although the text has records.
        let own_marker = if ruleset.legacy_format { ":::MLL 1" } else { ":::MLLOG {" };
        let occurs = |sign: &&str| *sign != own_marker && text.contains(sign);
        BY_TEXT.iter().find(|format| format.signs.iter().any(occurs))
    };
    Ok(format.map(|format| {
        Finding::new(Code::OtherFormat, format!("this file is {}", format.description))
    }))
}

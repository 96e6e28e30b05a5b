//! Extracts the records of a raw capture, byte for byte, one to a line.

use std::io::{self, Write};

use trainmark_mllog::Log;

use crate::outline::Outline;

/// What [`clean`] wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Cleaned {
    pub runs: usize,
    pub records: u64,
    /// How many records are not well formed. They are copied too, since nothing may be hidden.
    pub malformed: u64,
    pub first_malformed_line: Option<u64>,
}

/// Writes each run to a sink of its own, which `open` gives for the run's index and the number of runs.
pub fn clean<W: Write>(
    log: &mut Log,
    mut open: impl FnMut(usize, usize) -> io::Result<W>,
) -> io::Result<Cleaned> {
    let (outline, dialect) = Outline::sniff(log)?;
    let runs = outline.later_runs.len() + 1;
    let mut starts =
        [0].into_iter().chain(outline.later_runs.iter().map(|run| run.index)).peekable();
    let (mut cleaned, mut sink, mut outcome) = (Cleaned::default(), None::<W>, Ok(()));
    log.scan(dialect, |record| {
        let mut copy = || {
            if starts.next_if_eq(&cleaned.records).is_some() {
                sink.as_mut().map(Write::flush).transpose()?;
                sink = Some(open(cleaned.runs, runs)?);
                cleaned.runs += 1;
            }
            sink.iter_mut()
                .try_for_each(|sink| sink.write_all(&[&record.bytes()[..], b"\n"].concat()))
        };
        if outcome.is_ok() {
            outcome = copy();
        }
        cleaned.records += 1;
        if record.fault.is_some() {
            cleaned.malformed += 1;
            cleaned.first_malformed_line.get_or_insert(record.line);
        }
    })?;
    outcome?;
    sink.as_mut().map(Write::flush).transpose()?;
    Ok(cleaned)
}

//! Extracts the records of a raw capture, byte for byte, one to a line.

use std::io::{self, Write};

use trainmark_mllog::{Log, Record};

use crate::outline::Outline;

/// What [`clean`] wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Cleaned {
    /// How many runs the log holds.
    pub runs: usize,
    /// How many records were copied.
    pub records: u64,
    /// How many records are not well formed. They are copied too, since nothing may be hidden.
    pub malformed: u64,
    /// The line of the first of those.
    pub first_malformed_line: Option<u64>,
}

/// Shows each record of a log to `visit`, in whichever line format the log has.
pub fn each_record(log: &mut Log, visit: impl FnMut(&Record)) -> io::Result<()> {
    let (_, dialect) = Outline::sniff(log)?;
    log.scan(dialect, visit)
}

/// Writes each run to a sink of its own, which `open` gives for the run's index and the number of runs.
pub fn clean<W: Write>(
    log: &mut Log,
    open: impl FnMut(usize, usize) -> io::Result<W>,
) -> io::Result<Cleaned> {
    let (outline, dialect) = Outline::sniff(log)?;
    let mut first_records = vec![0];
    first_records.extend(outline.later_runs.iter().map(|run| run.index));
    let mut splitter = Splitter { first_records, open, sink: None, cleaned: Cleaned::default() };
    let mut outcome = Ok(());
    log.scan(dialect, |record| {
        if outcome.is_ok() {
            outcome = splitter.copy(record);
        }
    })?;
    outcome?;
    splitter.flush()?;
    Ok(splitter.cleaned)
}

struct Splitter<W, F> {
    /// The index of each run's first record.
    first_records: Vec<u64>,
    open: F,
    sink: Option<W>,
    cleaned: Cleaned,
}

impl<W: Write, F: FnMut(usize, usize) -> io::Result<W>> Splitter<W, F> {
    fn copy(&mut self, record: &Record) -> io::Result<()> {
        if self.first_records.get(self.cleaned.runs) == Some(&self.cleaned.records) {
            self.flush()?;
            self.sink = Some((self.open)(self.cleaned.runs, self.first_records.len())?);
            self.cleaned.runs += 1;
        }
        if let Some(sink) = &mut self.sink {
            let mut line = record.bytes();
            line.push(b'\n');
            sink.write_all(&line)?;
        }
        self.cleaned.records += 1;
        if record.fault.is_some() {
            self.cleaned.malformed += 1;
            self.cleaned.first_malformed_line.get_or_insert(record.line);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.as_mut().map_or(Ok(()), Write::flush)
    }
}

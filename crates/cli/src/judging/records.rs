//! `records`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::Args;
use trainmark_compliance::each_record;
use trainmark_mllog::{Event, Record, Value};

use super::clean::open_log;
use crate::console::{Answer, CannotRun, Outcome, say};

#[derive(Args)]
pub struct Records {
    /// A log in any form that `check` reads, or `-` for standard input
    log: PathBuf,
}

/// What has become of the records so far.
struct Progress<W> {
    out: W,
    written: io::Result<()>,
    records: u64,
    malformed: u64,
    /// The line and the fault of the first malformed record.
    first_fault: Option<String>,
}

impl Records {
    pub fn execute(self) -> Outcome {
        let mut log = open_log(&self.log)?;
        let out = BufWriter::new(io::stdout().lock());
        let mut progress =
            Progress { out, written: Ok(()), records: 0, malformed: 0, first_fault: None };
        each_record(&mut log, |record| progress.add(record))
            .map_err(CannotRun::file("read", &self.log))?;
        match progress.written.and_then(|()| progress.out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(CannotRun::new(format!("cannot write the output: {error}")));
            }
            _ => {}
        }

        let name = self.log.display();
        if progress.records == 0 {
            return Err(CannotRun::new(format!("{name} has no MLLOG record")));
        }
        if let Some(fault) = progress.first_fault {
            let count = progress.malformed;
            say(format!("error: {name}:{fault} (malformed records left out: {count})"));
            return Ok(Answer::No);
        }
        Ok(Answer::Yes)
    }
}

impl<W: Write> Progress<W> {
    fn add(&mut self, record: &Record) {
        self.records += 1;
        if let Some(fault) = &record.fault {
            self.malformed += 1;
            self.first_fault.get_or_insert_with(|| format!("{}: {fault}", record.line));
        } else if let (Some(event), Ok(())) = (&record.event, &self.written) {
            self.written = writeln!(self.out, "{}", row(record.line, event));
        }
    }
}

/// Its text is ASCII, and has NaN and Infinity as logs do.
fn row(line: u64, event: &Event) -> Value {
    Value::object([
        ("line", line.into()),
        ("time_ms", event.time.millis().into()),
        ("event_type", event.event_type.map_or(Value::Null, |kind| kind.name().into())),
        ("key", event.key.as_str().into()),
        ("value", event.value.clone()),
        ("metadata", event.metadata.clone()),
    ])
}

//! The MLLOG format of MLPerf Training: events, an emitter, and the one reader every tool uses.
//!
//! ```
//! use trainmark_mllog::{Dialect, Reader};
//!
//! let line = br#"0: :::MLLOG {"time_ms": 5, "key": "seed", "value": 7, "metadata": {}}"#;
//! let record = Reader::new(&line[..], Dialect::Json).next().unwrap().unwrap();
//! assert_eq!(record.event.unwrap().value.as_f64(), Some(7.0));
//! ```

#![deny(missing_docs)]

mod emitter;
mod event;
mod json;
mod log;
mod reader;
mod record;
mod text;
mod value;

pub use emitter::{Clock, Emitter, Entry};
pub use event::{Dialect, Event, EventType, Timestamp};
pub use json::{JsonError, MAX_DEPTH};
pub use log::Log;
pub use reader::{MAX_RECORD_BYTES, Reader};
pub use record::{Fault, Record};
pub use text::{Wrapping, open_text};
pub use value::Value;

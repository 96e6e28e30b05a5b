//! Writes the JSON files of a data folder.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::Serialize;

/// Replaces a file in one step, so that a crash leaves either the old one or the new one.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let staging = path.with_extension("new");
    let file = File::create(&staging)?;
    serde_json::to_writer_pretty(&file, value)?;
    file.sync_all()?;
    fs::rename(staging, path)
}

//! The copy of a custom benchmark's definition in a run folder, which spares other commands a flag.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use trainmark_results::read_definition;
use trainmark_rules::Definition;

use crate::{Error, Plan};

/// Refuses a copy that is neither this plan's nor that of an earlier plan which this one corrects.
pub(crate) fn check_copy(folder: &Path, plan: &Plan, earlier: Option<&Plan>) -> Result<(), Error> {
    let path = folder.join(Definition::FILE_NAME);
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    if let Ok(copy) = read_definition(&path) {
        for known in [Some(plan), earlier].into_iter().flatten() {
            if known.parsed_definition()?.as_ref() == Some(&copy) {
                return Ok(());
            }
        }
    }
    Err(Error::OtherDefinition(path))
}

/// Makes the folder's copy that of the plan. [`check_copy`] must have passed.
pub(crate) fn keep_copy(folder: &Path, definition: Option<&Definition>) -> Result<(), Error> {
    let path = folder.join(Definition::FILE_NAME);
    let existing = read_definition(&path).ok();
    if existing.as_ref() == definition {
        return Ok(());
    }
    let replaced = match definition {
        Some(definition) => write_whole(folder, &path, &definition.to_string()),
        None => std::fs::remove_file(&path),
    };
    replaced.map_err(Error::file(&path))
}

/// A crash must not leave half a definition, so the file is written elsewhere and then moved.
fn write_whole(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    let staging = tempfile::tempdir_in(folder)?;
    let staged = staging.path().join(Definition::FILE_NAME);
    let mut file = File::create_new(&staged)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    std::fs::rename(staged, path)
}

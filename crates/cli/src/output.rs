//! Files that appear whole or not at all, so that a full disk costs nothing that was there.

use std::fs;
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::console::{CannotRun, say};

/// A file that is written beside its place, and disappears again unless it is moved there.
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    pub fn beside(target: &Path) -> io::Result<Self> {
        let folder = target.parent().unwrap_or(Path::new("."));
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut builder = tempfile::Builder::new();
        // The umask still applies, as to any new file.
        #[cfg(unix)]
        builder.permissions(fs::Permissions::from_mode(0o666));
        let file = builder.tempfile_in(folder)?;
        Ok(Self { file, target: target.to_owned() })
    }

    /// Another handle to write with.
    pub fn writer(&self) -> io::Result<fs::File> {
        self.file.as_file().try_clone()
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Moves the file to its place, unless one is there.
    pub fn create(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist_noclobber(&self.target)?;
        Ok(())
    }

    /// Moves the file to its place, where it takes over the permissions of an earlier one.
    fn replace(self) -> io::Result<()> {
        if let Ok(earlier) = self.target.metadata() {
            self.file.as_file().set_permissions(earlier.permissions())?;
        }
        self.file.as_file().sync_all()?;
        self.file.persist(&self.target)?;
        Ok(())
    }
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<Staged> {
    let staged = Staged::beside(path)?;
    staged.writer()?.write_all(bytes)?;
    Ok(staged)
}

/// Writes a file, or replaces one.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), CannotRun> {
    // A pipe or a device, such as /dev/stdout, is written to and not replaced.
    let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
    let written = if is_special || path == Path::new("/dev/stdout") {
        fs::write(path, bytes)
    } else {
        // A link stays, and what it leads to is replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        stage(&target, bytes).and_then(Staged::replace)
    };
    written.map_err(CannotRun::file("write", path))
}

/// As [`write_file`], and tells the user where it is.
pub fn write_report(path: &Path, bytes: &[u8]) -> Result<(), CannotRun> {
    write_file(path, bytes)?;
    say_written(path);
    Ok(())
}

pub fn say_written(path: &Path) {
    say(format!("wrote {}", path.display()));
}

/// Writes a file that must not exist yet.
pub fn write_new_file(path: &Path, text: &str) -> Result<(), CannotRun> {
    stage(path, text.as_bytes()).and_then(Staged::create).map_err(CannotRun::file("write", path))
}

//! A folder that `data prepare` fills, and that can be resumed.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::stamp::{STAMP_FILE, Stamp};
use crate::files::{file_name, files_in};
use crate::refusal::Refusal;

/// Starts the name of a file that is still being written.
const STAGING_PREFIX: &str = ".partial-";

/// A folder that is being prepared. Each of its files appears whole or not at all, so repeating
/// the command resumes it.
pub struct Output {
    folder: PathBuf,
    stamp: Stamp,
    _lock: File,
}

impl Output {
    /// Opens a new folder, or one that was begun with the same `settings` and inputs.
    pub fn open(folder: &Path, settings: &str, inputs: &[PathBuf]) -> Result<Self, Refusal> {
        let stamp = Stamp::new(settings, inputs)?;
        fs::create_dir_all(folder).map_err(Refusal::unwritable(folder))?;
        let lock = File::open(folder).map_err(Refusal::unreadable(folder))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(occupied(folder, "is being filled by another process"));
        }
        let output = Self { folder: folder.to_owned(), stamp, _lock: lock };
        output.claim(inputs)?;
        output.remove_partial_files()?;
        Ok(output)
    }

    /// Stamps an empty folder, and makes sure that any other has this stamp.
    fn claim(&self, inputs: &[PathBuf]) -> Result<(), Refusal> {
        let folder = &self.folder;
        match Stamp::read_from(folder)? {
            Some(earlier) => match self.stamp.difference_from(&earlier, inputs) {
                Some(difference) => Err(occupied(folder, &difference)),
                None => Ok(()),
            },
            None if files_in(folder)?.is_empty() => self.write_stamp(),
            None => Err(occupied(folder, "holds other files")),
        }
    }

    fn write_stamp(&self) -> Result<(), Refusal> {
        self.write(STAMP_FILE, |file| {
            let text = toml::to_string_pretty(&self.stamp).map_err(io::Error::other)?;
            file.write_all(text.as_bytes())
        })
    }

    fn remove_partial_files(&self) -> Result<(), Refusal> {
        let folder = &self.folder;
        for entry in folder.read_dir().map_err(Refusal::unreadable(folder))? {
            let path = entry.map_err(Refusal::unreadable(folder))?.path();
            if file_name(&path).starts_with(STAGING_PREFIX) {
                fs::remove_file(path).map_err(Refusal::unwritable(folder))?;
            }
        }
        Ok(())
    }

    /// Whether this or an earlier attempt has written the file.
    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Writes a file, which gets its name only once `fill` has succeeded.
    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Refusal> {
        let path = self.folder.join(name);
        self.write_staged(&path, fill).map_err(Refusal::unwritable(&path))
    }

    fn write_staged(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        // Temporary files are private by default. These get what the umask gives any new file.
        let staging = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.folder)?;
        let mut writer = BufWriter::new(staging);
        fill(&mut writer)?;
        let staging = writer.into_inner()?;
        staging.as_file().sync_data()?;
        staging.persist(path)?;
        Ok(())
    }

    /// Marks the folder as finished.
    pub fn finish(mut self) -> Result<(), Refusal> {
        self.stamp.finished = true;
        self.write_stamp()
    }

    /// Refuses a folder that `data prepare` began and did not finish. Data from elsewhere passes.
    pub fn check_finished(folder: &Path) -> Result<(), Refusal> {
        if Stamp::read_from(folder)?.is_some_and(|stamp| !stamp.finished) {
            return Err(Refusal::bad_data(
                format!("the preparation of {} was not finished", folder.display()),
                "repeat the `data prepare` command, which resumes it",
            ));
        }
        Ok(())
    }
}

fn occupied(folder: &Path, how: &str) -> Refusal {
    Refusal::occupied(format!("{} {how}", folder.display()), "give --out a new or empty folder")
}

#[test]
fn a_folder_resumes_only_its_own_recipe() {
    let folder = tempfile::tempdir().unwrap();
    let open = |settings| Output::open(folder.path(), settings, &[]);
    let output = open("a").unwrap();
    assert!(open("a").err().unwrap().cause.contains("another process"));

    assert!(output.write("half", |_| Err(io::ErrorKind::StorageFull.into())).is_err());
    assert!(!output.has("half"));
    assert!(Output::check_finished(folder.path()).is_err());

    output.finish().unwrap();
    open("a").unwrap().finish().unwrap();
    assert!(Output::check_finished(folder.path()).is_ok());
    assert!(open("b").err().unwrap().cause.contains("other inputs or settings"));
}

#[test]
fn an_edit_that_keeps_the_size_of_any_input_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let inputs: Vec<_> = (0..80).map(|index| folder.path().join(format!("text{index}"))).collect();
    for input in &inputs {
        fs::write(input, "before").unwrap();
    }
    let out = folder.path().join("out");
    Output::open(&out, "", &inputs).unwrap().finish().unwrap();
    for input in &inputs {
        fs::write(input, "after!").unwrap();
        let refusal = Output::open(&out, "", &inputs).err().unwrap();
        assert!(refusal.cause.ends_with(&format!("{} differs", input.display())), "{refusal}");
        fs::write(input, "before").unwrap();
    }
    assert!(Output::open(&out, "", &inputs).is_ok());
}

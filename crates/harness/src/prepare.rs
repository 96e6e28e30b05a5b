//! What the `data prepare` of every benchmark shares: the request, and a folder that can be resumed.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::files::{file_name, files_in};
use crate::fingerprint::fingerprint;
use crate::refusal::{Refusal, RefusalKind};

/// The file that says from what a folder is prepared, and whether it is finished.
const STAMP_FILE: &str = "trainmark-prepare.toml";
const FORMAT_VERSION: u32 = 1;
const FINISHED_LINE: &str = "\nfinished = true";
/// Starts the name of a file that is still being written.
const STAGING_PREFIX: &str = ".partial-";

/// A callback that is given the current task, how much of it is done, and how much there is.
pub type DataProgress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);

/// What `data prepare` was asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preparation {
    /// Raw files, or folders that hold them.
    pub inputs: Vec<PathBuf>,
    /// The folder to fill.
    pub out: PathBuf,
    /// The seed of shuffles and masks.
    pub seed: u64,
    /// `--eval`: the inputs that make the evaluation set.
    pub held_out: Vec<PathBuf>,
    /// `--vocab`: a file of word pieces.
    pub vocabulary: Option<PathBuf>,
    /// `--sequence-length`: the most tokens in an example.
    pub sequence_length: Option<usize>,
    /// `--spacing`: the size of a voxel, in millimetres.
    pub spacing: Option<[f64; 3]>,
    /// `--word-pieces`: how many word pieces to learn.
    pub word_pieces: Option<usize>,
}

impl Preparation {
    /// Refuses every option but those with these flags, so that none is ignored in silence.
    pub fn allow_only(&self, flags: &[&str]) -> Result<(), Refusal> {
        for (flag, is_given) in [
            ("--eval", !self.held_out.is_empty()),
            ("--vocab", self.vocabulary.is_some()),
            ("--sequence-length", self.sequence_length.is_some()),
            ("--spacing", self.spacing.is_some()),
            ("--word-pieces", self.word_pieces.is_some()),
        ] {
            if is_given && !flags.contains(&flag) {
                let cause = format!("{flag} does not apply to this benchmark");
                return Err(Refusal::bad_setting(cause, "leave it out"));
            }
        }
        Ok(())
    }
}

/// A folder that is being prepared. Each of its files appears whole or not at all, so repeating
/// the command resumes it.
pub struct Output {
    folder: PathBuf,
    _lock: File,
}

impl Output {
    /// Opens a new folder, or one that was begun with the same `settings` and inputs.
    pub fn open(folder: &Path, settings: &str, inputs: &[PathBuf]) -> Result<Self, Refusal> {
        let stamp = stamp_for(settings, inputs)?;
        fs::create_dir_all(folder).map_err(Refusal::unwritable(folder))?;
        let lock = File::open(folder).map_err(Refusal::unreadable(folder))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(occupied(folder, "is being filled by another process"));
        }
        let output = Self { folder: folder.to_owned(), _lock: lock };
        output.claim(&stamp)?;
        output.remove_partial_files()?;
        Ok(output)
    }

    /// Stamps an empty folder, and makes sure that any other has this stamp.
    fn claim(&self, stamp: &str) -> Result<(), Refusal> {
        let folder = &self.folder;
        match fs::read(folder.join(STAMP_FILE)) {
            Ok(found) if found.starts_with(stamp.as_bytes()) => Ok(()),
            Ok(_) => Err(occupied(folder, "was prepared from other inputs or settings")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if !files_in(folder)?.is_empty() {
                    return Err(occupied(folder, "holds other files"));
                }
                self.write(STAMP_FILE, |file| file.write_all(stamp.as_bytes()))
            }
            Err(error) => Err(Refusal::unreadable(folder)(error)),
        }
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
    pub fn finish(self) -> Result<(), Refusal> {
        let path = self.folder.join(STAMP_FILE);
        let stamp = fs::read_to_string(&path).map_err(Refusal::unreadable(&path))?;
        let unfinished = stamp.trim_end().trim_end_matches(FINISHED_LINE);
        self.write(STAMP_FILE, |file| writeln!(file, "{unfinished}{FINISHED_LINE}"))
    }

    /// Refuses a folder that `data prepare` began and did not finish. Data from elsewhere passes.
    pub fn check_finished(folder: &Path) -> Result<(), Refusal> {
        if let Ok(stamp) = fs::read_to_string(folder.join(STAMP_FILE))
            && !stamp.contains(FINISHED_LINE)
        {
            return Err(Refusal::bad_data(
                format!("the preparation of {} was not finished", folder.display()),
                "repeat the `data prepare` command, which resumes it",
            ));
        }
        Ok(())
    }
}

/// The text of the stamp, which changes with the inputs' contents and with the settings.
fn stamp_for(settings: &str, inputs: &[PathBuf]) -> Result<String, Refusal> {
    let inputs_hash = fingerprint(inputs).map_err(|error| {
        let cause = format!("cannot read the inputs: {error}");
        let remedy = "check their paths and permissions";
        Refusal::of_kind(RefusalKind::Read, cause, remedy).with_source(error)
    })?;
    let settings_hash = xxh3_64(settings.as_bytes());
    let recipe = format!("{inputs_hash}-{settings_hash:016x}");
    Ok(format!("format_version = {FORMAT_VERSION}\nrecipe = \"{recipe}\"\n"))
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

    assert!(output.write("half", |_| Err(ErrorKind::StorageFull.into())).is_err());
    assert!(!output.has("half"));
    assert!(Output::check_finished(folder.path()).is_err());

    output.finish().unwrap();
    open("a").unwrap().finish().unwrap();
    assert!(Output::check_finished(folder.path()).is_ok());
    assert!(open("b").err().unwrap().cause.contains("other inputs or settings"));
}

//! What the `data prepare` of every benchmark shares: the request, its inputs, and a folder that can be resumed.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::data::fingerprint;
use crate::{Refusal, file_name, files_in};

const STAMP: &str = "trainmark-prepare.toml";
const FORMAT_VERSION: u32 = 1;
const STAGING_PREFIX: &str = ".partial-";

/// Told what is being done, and how many bytes or items of how many are finished.
pub type DataProgress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);

/// What `data prepare` was asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preparation {
    /// Files, or folders that hold them.
    pub inputs: Vec<PathBuf>,
    pub out: PathBuf,
    pub seed: u64,
    /// Inputs that make the evaluation set.
    pub held_out: Vec<PathBuf>,
    pub vocabulary: Option<PathBuf>,
    pub sequence_length: Option<usize>,
    /// The size of a voxel, in millimetres.
    pub spacing: Option<[f64; 3]>,
    pub word_pieces: Option<usize>,
}

impl Preparation {
    /// Refuses the options, by their flags, that a benchmark would ignore.
    pub fn allow_only(&self, flags: &[&str]) -> Result<(), Refusal> {
        let given = [
            ("--eval", !self.held_out.is_empty()),
            ("--vocab", self.vocabulary.is_some()),
            ("--sequence-length", self.sequence_length.is_some()),
            ("--spacing", self.spacing.is_some()),
            ("--word-pieces", self.word_pieces.is_some()),
        ];
        match given.iter().find(|(flag, is_given)| *is_given && !flags.contains(flag)) {
            Some((flag, _)) => Err(Refusal::new(
                format!("{flag} does not apply to this benchmark"),
                "leave it out",
            )),
            None => Ok(()),
        }
    }
}

/// A folder whose files each appear whole or not at all, so that repeating the command resumes it.
pub struct Output {
    folder: PathBuf,
    _lock: File,
}

impl Output {
    /// `settings` and the inputs must be those that the folder was begun with.
    pub fn open(folder: &Path, settings: &str, inputs: &[PathBuf]) -> Result<Self, Refusal> {
        let contents = fingerprint(inputs).map_err(|error| {
            Refusal::new(
                format!("cannot read the inputs: {error}"),
                "check their paths and permissions",
            )
        })?;
        let recipe = format!(
            "format_version = {FORMAT_VERSION}\nrecipe = \"{contents}-{:016x}\"\n",
            xxh3_64(settings.as_bytes())
        );
        fs::create_dir_all(folder).map_err(Refusal::writing(folder))?;
        let lock = File::open(folder).map_err(Refusal::reading(folder))?;
        let occupied = |how: &str| {
            Err(Refusal::new(
                format!("{} {how}", folder.display()),
                "give --out a new or empty folder",
            ))
        };
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return occupied("is being filled by another process");
        }
        let output = Self { folder: folder.to_owned(), _lock: lock };
        match fs::read(folder.join(STAMP)) {
            Ok(found) if !found.starts_with(recipe.as_bytes()) => {
                return occupied("was prepared from other inputs or settings");
            }
            Ok(_) => {}
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Refusal::reading(folder)(error));
            }
            Err(_) if !files_in(folder)?.is_empty() => return occupied("holds other files"),
            Err(_) => output.write(STAMP, |file| file.write_all(recipe.as_bytes()))?,
        }
        for entry in folder.read_dir().map_err(Refusal::reading(folder))?.flatten() {
            if file_name(&entry.path()).starts_with(STAGING_PREFIX) {
                fs::remove_file(entry.path()).map_err(Refusal::writing(folder))?;
            }
        }
        Ok(output)
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Refusal> {
        let path = self.folder.join(name);
        let write = || {
            let readable = fs::Permissions::from_mode(0o666);
            let staging = tempfile::Builder::new()
                .prefix(STAGING_PREFIX)
                .permissions(readable)
                .tempfile_in(&self.folder)?;
            let mut writer = BufWriter::new(staging);
            fill(&mut writer)?;
            let staging = writer.into_inner()?;
            staging.as_file().sync_data()?;
            io::Result::Ok(staging.persist(&path).map(drop)?)
        };
        write().map_err(Refusal::writing(&path))
    }

    pub fn finish(self) -> Result<(), Refusal> {
        let path = self.folder.join(STAMP);
        let stamp = fs::read_to_string(&path).map_err(Refusal::reading(&path))?;
        self.write(STAMP, |file| {
            writeln!(file, "{}{FINISHED}", stamp.trim_end().trim_end_matches(FINISHED))
        })
    }

    /// Refuses a folder that `data prepare` began and did not finish.
    pub fn check_finished(folder: &Path) -> Result<(), Refusal> {
        match fs::read_to_string(folder.join(STAMP)) {
            Ok(stamp) if !stamp.contains(FINISHED) => Err(Refusal::new(
                format!("the preparation of {} was not finished", folder.display()),
                "repeat the `data prepare` command, which resumes it",
            )),
            _ => Ok(()),
        }
    }
}

const FINISHED: &str = "\nfinished = true";

#[test]
fn a_folder_resumes_only_its_own_recipe() {
    let folder = tempfile::tempdir().unwrap();
    let open =
        |settings| Output::open(folder.path(), settings, &[]).map_err(|refusal| refusal.cause);
    let output = open("a").unwrap();
    assert!(open("a").err().unwrap().contains("another process"));
    assert!(
        output.write("half", |_| Err(ErrorKind::StorageFull.into())).is_err()
            && !output.has("half")
    );
    assert!(Output::check_finished(folder.path()).is_err());
    output.finish().unwrap();
    open("a").unwrap().finish().unwrap();
    assert!(Output::check_finished(folder.path()).is_ok());
    assert!(open("b").err().unwrap().contains("other inputs or settings"));
}

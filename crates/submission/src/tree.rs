//! Files that are staged apart, and only then moved to where they belong.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::Error;

pub(crate) struct Tree {
    staging: TempDir,
    name: String,
    files: Vec<PathBuf>,
}

impl Tree {
    /// Of the folder `name` in `parent`.
    pub fn new(parent: &Path, name: &str) -> Result<Self, Error> {
        let staging = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
        Ok(Self {
            staging: staging.map_err(Error::file("write to", parent))?,
            name: name.to_owned(),
            files: Vec::new(),
        })
    }

    pub fn staged(&self) -> PathBuf {
        self.staging.path().join(&self.name)
    }

    fn add(&mut self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let staged = self.staged().join(path);
        staged.parent().map(fs::create_dir_all).transpose()?;
        if staged.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.files.push(path.to_owned());
        make(&staged)
    }

    /// A script is made executable.
    pub fn write(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        let make = |staged: &Path| {
            fs::write(staged, text)
                .and_then(|()| fs::set_permissions(staged, Permissions::from_mode(mode)))
        };
        self.add(path, make).map_err(Error::file("write", path))
    }

    pub fn copy(&mut self, source: &Path, path: &Path) -> Result<(), Error> {
        self.add(path, |staged| fs::copy(source, staged).map(drop))
            .map_err(Error::file("copy", source))
    }

    /// Leaves out hidden files, which the results repository refuses, build caches and the output itself.
    pub fn copy_folder(&mut self, source: &Path, path: &Path) -> Result<(), Error> {
        source.read_dir().map_err(Error::file("read the folder", source))?;
        let files_before = self.files.len();
        let output = self.staging.path().with_file_name(&self.name).canonicalize().ok();
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0
                || !(entry.file_name().to_string_lossy().starts_with('.')
                    || entry.path().join("CACHEDIR.TAG").exists()
                    || (output.is_some() && entry.path().canonicalize().ok() == output))
        };
        for entry in WalkDir::new(source).follow_links(true).into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(Error::file("read", source))?;
            if let (true, Ok(relative)) =
                (entry.file_type().is_file(), entry.path().strip_prefix(source))
            {
                self.copy(entry.path(), &path.join(relative))?;
            }
        }
        if self.files.len() == files_before {
            return Err(Error::new(
                format!("{} holds no files", source.display()),
                "fill it, or leave it out",
            ));
        }
        Ok(())
    }

    /// Adds the files to the folder. If one is there with other contents, none is added.
    pub fn commit(self) -> Result<PathBuf, Error> {
        let (staged, root) = (self.staged(), self.staging.path().with_file_name(&self.name));
        let (present, new): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| root.join(file).symlink_metadata().is_ok());
        for file in present {
            let target = root.join(file);
            if !have_same_bytes(&staged.join(file), &target)
                .map_err(Error::file("read", &target))?
            {
                let cause = format!("{} exists already, with other contents", target.display());
                return Err(Error::new(
                    cause,
                    "choose another folder or system name, or remove that file",
                ));
            }
        }
        for file in new {
            let target = root.join(file);
            (target.parent().map(fs::create_dir_all).transpose())
                .and_then(|_| fs::rename(staged.join(file), &target))
                .map_err(Error::file("write", &target))?;
        }
        Ok(root)
    }
}

fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(File::open(a)?), BufReader::new(File::open(b)?));
    loop {
        let (from_a, from_b) = (a.fill_buf()?, b.fill_buf()?);
        let common = from_a.len().min(from_b.len());
        if common == 0 || from_a[..common] != from_b[..common] {
            return Ok(from_a.is_empty() && from_b.is_empty());
        }
        a.consume(common);
        b.consume(common);
    }
}

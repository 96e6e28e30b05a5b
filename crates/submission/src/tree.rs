//! Files that are staged apart, and only then moved to where they belong.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::Error;

/// The new files of one folder.
pub(crate) struct Tree {
    /// It lies beside that folder, so that moving a file cannot fail for want of room.
    staging: TempDir,
    name: String,
    /// Relative to the folder.
    files: Vec<PathBuf>,
}

impl Tree {
    /// Begins the files of the folder `name` in `parent`.
    pub fn new(parent: &Path, name: &str) -> Result<Self, Error> {
        fs::create_dir_all(parent).map_err(Error::file("write to", parent))?;
        let staging = tempfile::tempdir_in(parent).map_err(Error::file("write to", parent))?;
        Ok(Self { staging, name: name.to_owned(), files: Vec::new() })
    }

    /// Where the files are until they are committed.
    pub fn staged(&self) -> PathBuf {
        self.staging.path().join(&self.name)
    }

    fn destination(&self) -> PathBuf {
        self.staging.path().with_file_name(&self.name)
    }

    /// Notes a new file, and says where to make it.
    fn add(&mut self, path: &Path) -> io::Result<PathBuf> {
        let staged = self.staged().join(path);
        create_parent(&staged)?;
        if staged.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.files.push(path.to_owned());
        Ok(staged)
    }

    /// Adds a text file. A script is made executable.
    pub fn write(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        let written = self.add(path).and_then(|staged| {
            fs::write(&staged, text)?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::PermissionsExt;

                let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
                fs::set_permissions(&staged, fs::Permissions::from_mode(mode))?;
            }
            Ok(())
        });
        written.map_err(Error::file("write", path))
    }

    pub fn copy(&mut self, source: &Path, path: &Path) -> Result<(), Error> {
        let copied = self.add(path).and_then(|staged| fs::copy(source, staged));
        copied.map_err(Error::file("copy", source))?;
        Ok(())
    }

    /// Leaves out hidden files, which the results repository refuses, build caches and the output.
    pub fn copy_folder(&mut self, source: &Path, path: &Path) -> Result<(), Error> {
        source.read_dir().map_err(Error::file("read the folder", source))?;
        let files_before = self.files.len();
        let output = self.destination().canonicalize().ok();
        let is_left_out = |entry: &DirEntry| {
            entry.file_name().to_string_lossy().starts_with('.')
                || entry.path().join("CACHEDIR.TAG").exists()
                || (output.is_some() && entry.path().canonicalize().ok() == output)
        };
        let walk = WalkDir::new(source).min_depth(1).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| !is_left_out(entry)) {
            let entry = entry.map_err(Error::file("read", source))?;
            if entry.file_type().is_file()
                && let Ok(relative) = entry.path().strip_prefix(source)
            {
                self.copy(entry.path(), &path.join(relative))?;
            }
        }
        if self.files.len() == files_before {
            let cause = format!("{} holds no files", source.display());
            return Err(Error::new(cause, "fill it, or leave it out"));
        }
        Ok(())
    }

    /// Adds the files to the folder. If one is there with other contents, none is added.
    pub fn commit(self) -> Result<PathBuf, Error> {
        let staged = self.staged();
        let root = self.destination();
        let mut new_files = Vec::new();
        for file in &self.files {
            let target = root.join(file);
            if target.symlink_metadata().is_err() {
                new_files.push(file);
            } else if !have_same_bytes(&staged.join(file), &target)
                .map_err(Error::file("read", &target))?
            {
                let cause = format!("{} exists already, with other contents", target.display());
                let remedy = "choose another folder or system name, or remove that file";
                return Err(Error::new(cause, remedy));
            }
        }
        for file in new_files {
            let target = root.join(file);
            create_parent(&target).map_err(Error::file("write", &target))?;
            fs::rename(staged.join(file), &target).map_err(Error::file("write", &target))?;
        }
        Ok(root)
    }
}

fn create_parent(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let mut a = BufReader::new(File::open(a)?);
    let mut b = BufReader::new(File::open(b)?);
    loop {
        let from_a = a.fill_buf()?;
        let from_b = b.fill_buf()?;
        let common = from_a.len().min(from_b.len());
        if common == 0 || from_a[..common] != from_b[..common] {
            return Ok(from_a.is_empty() && from_b.is_empty());
        }
        a.consume(common);
        b.consume(common);
    }
}

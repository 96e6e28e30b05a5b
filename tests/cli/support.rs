//! Drives the real binaries in a scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub struct Scratch(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Scratch {
    pub fn new() -> Self {
        // Not /tmp, which may be in memory, where `cache_clear` would rightly be false.
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trainmark"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env("TRAINMARK_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command
    }

    /// Runs a script in which `trainmark` is the binary under test.
    pub fn shell(&self, script: &str) -> Ran {
        let folder = Path::new(env!("CARGO_BIN_EXE_trainmark")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).env("PATH", path).current_dir(self.0.path());
        Ran::from(shell.output().unwrap())
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::from(self.command(arguments).output().unwrap())
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!err.contains("panicked"), "{err}");
        Self { status: output.status.code().unwrap_or(-1), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The codes of a log's, set's or package's findings at one level.
pub fn codes<'a>(subject: &'a Value, level: &str) -> Vec<&'a str> {
    let at_level = items(&subject["findings"]).iter().filter(|finding| finding["level"] == level);
    at_level.map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// A path in the reference material, which is not part of the repository.
pub fn shared(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("TRAINMARK_SHARED").expect("TRAINMARK_SHARED is not set"))
        .join(path)
}

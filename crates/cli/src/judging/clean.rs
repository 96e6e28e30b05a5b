//! `clean`.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_mllog::Log;

use crate::console::{Answer, CannotRun, Outcome, say};
use crate::output::{Staged, say_written};

#[derive(Args)]
pub struct Clean {
    /// The capture, or `-` for standard input
    log: PathBuf,
    /// A new file, or a folder for result_<i>.txt [default: standard output]
    #[arg(long, short, value_name = "PATH")]
    out: Option<PathBuf>,
}

impl Clean {
    pub fn execute(self) -> Outcome {
        let mut log = open_log(&self.log)?;
        let mut staged = Vec::new();
        let open = |run, runs| self.open(run, runs, &mut staged).map(BufWriter::new);
        let cleaned = match trainmark_compliance::clean(&mut log, open) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Answer::Yes),
            result => result.map_err(CannotRun::file("clean", &self.log))?,
        };
        // No file appears before all have been written, so a failure leaves nothing in the way.
        for file in staged {
            let path = file.target().to_owned();
            file.create().map_err(CannotRun::file("write", &path))?;
            say_written(&path);
        }

        let name = self.log.display();
        if cleaned.records == 0 {
            say(format!("error: {name} has no MLLOG record"));
            return Ok(Answer::No);
        }
        if let Some(line) = cleaned.first_malformed_line {
            let count = cleaned.malformed;
            say(format!("error: {name}:{line}: {count} malformed records were copied as they are"));
            return Ok(Answer::No);
        }
        Ok(Answer::Yes)
    }

    /// Where one of the runs is written. A file is added to `staged`.
    fn open(
        &self,
        run: usize,
        runs: usize,
        staged: &mut Vec<Staged>,
    ) -> io::Result<Box<dyn Write>> {
        let Some(out) = &self.out else {
            if runs > 1 {
                let cause = format!("it holds {runs} runs; give --out DIR to split them");
                return Err(io::Error::other(cause));
            }
            return Ok(Box::new(io::stdout()));
        };
        let mut path = out.clone();
        if runs > 1 || out.is_dir() || out.extension().is_none() {
            fs::create_dir_all(out).map_err(naming(out))?;
            path.push(format!("result_{run}.txt"));
        }
        if path.exists() {
            return Err(naming(&path)(io::ErrorKind::AlreadyExists.into()));
        }
        let file = Staged::beside(&path).map_err(naming(&path))?;
        let writer = file.writer()?;
        staged.push(file);
        Ok(Box::new(writer))
    }
}

/// `-` is standard input.
pub(super) fn open_log(path: &Path) -> Result<Log, CannotRun> {
    let opened =
        if path == Path::new("-") { Log::from_stream(io::stdin().lock()) } else { Log::open(path) };
    opened.map_err(CannotRun::file("read", path))
}

/// Puts a path in front of an error.
fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

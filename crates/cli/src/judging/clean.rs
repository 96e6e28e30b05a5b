//! `clean`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_mllog::Log;

use crate::console::{Answer, CannotRun, Outcome, say};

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
        let opened = if self.log == Path::new("-") {
            Log::from_stream(io::stdin().lock())
        } else {
            Log::open(&self.log)
        };
        let mut log = opened.map_err(CannotRun::file("read", &self.log))?;
        let cleaned = match trainmark_compliance::clean(&mut log, |run, runs| {
            self.open(run, runs).map(BufWriter::new)
        }) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Answer::Yes),
            result => result.map_err(CannotRun::file("clean", &self.log))?,
        };
        let name = self.log.display();
        match cleaned.first_malformed_line {
            _ if cleaned.records == 0 => say(format!("error: {name} has no MLLOG record")),
            Some(line) => say(format!(
                "error: {name}:{line}: {} malformed records were copied as they are",
                cleaned.malformed
            )),
            None => return Ok(Answer::Yes),
        }
        Ok(Answer::No)
    }

    fn open(&self, run: usize, runs: usize) -> io::Result<Box<dyn Write>> {
        let Some(out) = &self.out else {
            let several =
                || io::Error::other(format!("it holds {runs} runs; give --out DIR to split them"));
            return if runs == 1 { Ok(Box::new(io::stdout())) } else { Err(several()) };
        };
        let is_folder = runs > 1 || out.is_dir() || out.extension().is_none();
        let path_of = |run: usize| {
            if is_folder { out.join(format!("result_{run}.txt")) } else { out.clone() }
        };
        let about = |path: &Path, error: io::Error| {
            io::Error::other(format!("{}: {error}", path.display()))
        };
        if run == 0 {
            if let Some(taken) = (0..runs).map(path_of).find(|path| path.exists()) {
                return Err(about(&taken, io::ErrorKind::AlreadyExists.into()));
            }
            if is_folder {
                fs::create_dir_all(out).map_err(|error| about(out, error))?;
            }
        }
        let file = File::create_new(path_of(run)).map_err(|error| about(&path_of(run), error))?;
        say(format!("writing {}", path_of(run).display()));
        Ok(Box::new(file))
    }
}

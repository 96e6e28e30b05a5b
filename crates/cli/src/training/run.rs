//! `run_and_time`, which is also `trainmark run`.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use trainmark_harness::{
    Briefing, Entry, Interrupt, Job, Preview, Progress, Ranks, check_new_file,
};
use trainmark_report::terminal::RunState;
use trainmark_rules::About;

use super::briefing::{briefing_lines, remark_lines};
use super::options::RunOptions;
use super::progress::Meter;
use super::ranks::together;
use crate::console::{Answer, CannotRun, Outcome, catch_interrupts, print, print_plain, say};

#[derive(Args)]
pub struct Run {
    /// One of the benchmarks below
    #[arg(value_name = "BENCH", value_parser = super::parse_benchmark)]
    benchmark: Entry,
    #[command(flatten)]
    options: RunOptions,
    /// Write the log to this new file [default: standard output]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Write the trained weights to this new file, as safetensors, off the clock
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Make every check, print the configuration, and stop
    #[arg(long)]
    dry_run: bool,
    /// Print the quality of the starting weights on the evaluation set, and train nothing
    #[arg(long, conflicts_with_all = ["log", "save", "dry_run"])]
    evaluate_only: bool,
    /// Also show the limit of steps, the model's size and the kernels
    #[arg(long, short)]
    verbose: bool,
    /// Leave the briefing and the outcome to the parent process
    #[arg(long, hide = true)]
    as_trial: bool,
}

/// Where the records go.
struct Sink<'a> {
    file: Option<File>,
    meter: &'a Meter,
    /// Only the first rank's records are kept.
    is_kept: bool,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.file {
            _ if !self.is_kept => Ok(bytes.len()),
            Some(file) => file.write(bytes),
            None => self.meter.suspend(|| io::stdout().write(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Sink<'_> {
    /// One of the lines that cluster scripts look for. They may look in either place.
    fn banner(&mut self, line: &str) -> Result<(), CannotRun> {
        let line = format!("{line}\n");
        self.write_all(line.as_bytes())
            .map_err(|error| CannotRun::new(format!("cannot write the log: {error}")))?;
        if self.file.is_some() { self.meter.suspend(|| print(&line)) } else { Ok(()) }
    }
}

fn local_time() -> String {
    chrono::Local::now().format("%Y-%m-%d %I:%M:%S %p").to_string()
}

fn state_of<'a>(progress: &Progress, briefing: &Briefing, about: &'a About) -> RunState<'a> {
    RunState {
        about,
        target: briefing.target,
        quality: progress.quality,
        steps: progress.steps,
        samples: progress.samples,
        elapsed: progress.elapsed,
        expected_steps: briefing.expected_steps,
        total_steps: briefing.total_steps,
    }
}

fn show_preview(benchmark: &str, preview: &Preview) -> Outcome {
    let Preview { preset, division, obstacle, .. } = preview;
    say(format!("{benchmark} {preset}, {} division", division.name()));
    for line in remark_lines(&preview.notes, &preview.warnings) {
        say(line);
    }
    say(format!(
        "warning: only the settings were checked, not the data or the machine: {obstacle}"
    ));
    print_plain(&preview.settings)?;
    Ok(Answer::Yes)
}

fn evaluate(job: Job, interrupt: Interrupt, ranks: &Ranks) -> Outcome {
    let cause = match job.evaluate(interrupt) {
        Ok(quality) if quality.is_finite() => {
            print(&format!("the starting weights score {quality:.5}; nothing was trained\n"))?;
            return Ok(Answer::Yes);
        }
        Ok(quality) => format!("the quality is {quality}"),
        Err(failure) => failure.to_string(),
    };
    ranks.fail(&cause);
    say(format!("aborted: {cause}"));
    Ok(Answer::No)
}

impl Run {
    pub fn execute(mut self) -> Outcome {
        together(self.options.joining(), |ranks| {
            if !ranks.is_first() {
                self.log = None;
            }
            self.train(ranks)
        })
    }

    /// What the command will do, in the words that the ranks compare.
    fn action(&self) -> &'static str {
        if self.dry_run {
            "dry run"
        } else if self.evaluate_only {
            "evaluation"
        } else {
            "run"
        }
    }

    fn train(&self, ranks: &Ranks) -> Outcome {
        let began = Instant::now();
        let start = local_time();
        let interrupt = catch_interrupts()?;
        let mut request = self.options.request(ranks, self.action())?;
        request.save.clone_from(&self.save);
        if let Some(log) = &self.log {
            check_new_file(log)?;
        }
        if self.log.is_some() && self.log == self.save {
            return Err(
                CannotRun::new("--log and --save name the same file").remedy("name two files")
            );
        }
        if self.dry_run
            && let Some(preview) = self.benchmark.preview(&request)?
        {
            return show_preview(self.benchmark.name, &preview);
        }
        let job = self.benchmark.preflight(&request)?;
        let briefing = job.briefing().clone();
        if !self.as_trial {
            for line in briefing_lines(&briefing, self.verbose || self.dry_run) {
                say(line);
            }
        }
        if self.dry_run {
            return print_plain(&briefing.settings).map(|()| Answer::Yes);
        }
        if self.evaluate_only {
            return evaluate(job, interrupt, ranks);
        }

        let file = match &self.log {
            Some(path) => Some(File::create_new(path).map_err(CannotRun::file("write", path))?),
            None => None,
        };
        let meter = Meter::new();
        let mut sink = Sink { file, meter: &meter, is_kept: ranks.is_first() };
        sink.banner(&format!("STARTING TIMING RUN AT {start}"))?;
        let about = briefing.ruleset.about(briefing.benchmark);
        let mut latest = Progress::default();
        let mut observer = |progress: &Progress| {
            latest = *progress;
            if ranks.is_first() {
                let state = state_of(progress, &briefing, &about);
                meter.show(state.steps, state.horizon(), |columns| state.progress(columns));
            }
        };
        let outcome = job.run(&mut sink, &mut observer, interrupt);
        let ending = sink.banner(&format!("ENDING TIMING RUN AT {}", local_time()));
        let tell = |line: String| {
            if !self.as_trial {
                meter.suspend(|| say(line));
            }
        };
        for warning in &outcome.warnings {
            tell(format!("warning: {warning}"));
        }
        let quality = match outcome.result {
            Ok(quality) => quality,
            Err(abort) => {
                if let Some(error) = outcome.save_error {
                    tell(format!("error: {error}"));
                }
                tell(format!("aborted: {abort}"));
                if let Some(remedy) = abort.remedy() {
                    tell(format!("  help: {remedy}"));
                }
                return Ok(Answer::No);
            }
        };
        ending?;
        latest.quality = Some(quality);
        latest.elapsed = outcome.time_to_train;
        let achieved = state_of(&latest, &briefing, &about).outcome();
        tell(format!("{achieved}, with seed {}", briefing.seed));
        if let Some(error) = outcome.save_error {
            return Err(CannotRun::new(error));
        }
        sink.banner(&self.result_line(&briefing, began, &start))?;
        Ok(Answer::Yes)
    }

    /// The last line of a run. Its seconds are those of the whole process, as in the reference.
    fn result_line(&self, briefing: &Briefing, began: Instant, start: &str) -> String {
        let user = std::env::var("USER").unwrap_or_default();
        let user = user.replace(|letter: char| letter == ',' || letter.is_control(), "_");
        let seconds = format!("{:.0}", began.elapsed().as_secs_f64().ceil());
        let fields = self
            .benchmark
            .result_fields
            .replace("{benchmark}", briefing.benchmark)
            .replace("{seed}", &briefing.seed.to_string())
            .replace("{seconds}", &seconds)
            .replace("{start}", start)
            .replace("{user}", if user.is_empty() { "unknown" } else { &user });
        format!("RESULT,{fields}")
    }
}

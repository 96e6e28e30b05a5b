//! `probe`.

use std::path::PathBuf;

use chrono::{Local, SecondsFormat};
use clap::Args;
use trainmark_harness::{
    Entry, Fit, Interrupt, PresetKind, ProbeLength, ProbeOptions, Ranks, Request,
};
use trainmark_report::{html, json, terminal};
use trainmark_speed::SweepPoint;

use super::briefing::remark_lines;
use super::options::RunOptions;
use super::ranks::together;
use super::sweep::{self, Sweep};
use crate::console::{Answer, CannotRun, Outcome, catch_interrupts, print, print_json, say};
use crate::options::parse_seconds;
use crate::output::{Staged, write_report};

const DEFAULT_STEPS: u64 = 5;
/// With the warm-ups and the evaluations, five benchmarks then take about five minutes.
const DEFAULT_FITTED_SECONDS: f64 = 36.0;

#[derive(Args)]
pub struct Probe {
    /// A benchmark, or `all` to qualify the machine with each in turn, fitted
    #[arg(value_name = "BENCH", value_parser = parse_choice)]
    choice: Choice,
    #[command(flatten)]
    options: RunOptions,
    /// Shrink the reference preset to this machine, and run it on generated files with an evaluation
    #[arg(long)]
    fit: bool,
    /// How many updates to time, after one that is not [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// How long to time each benchmark's updates, instead [default with --fit: 36]
    #[arg(long, value_name = "S", value_parser = parse_seconds, conflicts_with = "steps")]
    seconds: Option<f64>,
    /// Split an update by op and phase
    #[arg(long)]
    profile: bool,
    /// Probe once for each value of `threads` or of a key, as in threads=1,2,4
    #[arg(long, value_name = "KEY=V,V…")]
    sweep: Option<Sweep>,
    /// Print JSON, which `compare` and `ab` read
    #[arg(long)]
    json: bool,
    /// Write a page with the figures and the profiles
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Choice {
    All,
    One(Entry),
}

fn parse_choice(name: &str) -> Result<Choice, String> {
    if name == "all" { Ok(Choice::All) } else { super::parse_benchmark(name).map(Choice::One) }
}

/// Why one probe has no figures.
enum Miss {
    Refused(CannotRun),
    Aborted(String),
}

impl From<CannotRun> for Miss {
    fn from(error: CannotRun) -> Self {
        Self::Refused(error)
    }
}

/// The probes so far, and a sentence for each that failed.
#[derive(Default)]
struct Findings {
    probes: Vec<trainmark_speed::Probe>,
    failures: Vec<String>,
}

impl Probe {
    pub fn execute(mut self) -> Outcome {
        together(self.options.joining(), |ranks| {
            if !ranks.is_first() {
                self.html = None;
            }
            self.probe_all(ranks)
        })
    }

    fn length(&self) -> ProbeLength {
        match (self.steps, self.seconds) {
            (Some(steps), _) => ProbeLength::Steps(steps.into()),
            (None, Some(seconds)) => ProbeLength::Seconds(seconds),
            (None, None) if self.fit || self.fits_by_default() => {
                ProbeLength::Seconds(DEFAULT_FITTED_SECONDS)
            }
            (None, None) => ProbeLength::Steps(DEFAULT_STEPS),
        }
    }

    fn fits_by_default(&self) -> bool {
        matches!(self.choice, Choice::All) && !self.options.names_preset()
    }

    fn is_single(&self) -> bool {
        matches!(self.choice, Choice::One(_)) && self.sweep.is_none()
    }

    fn entries(&self) -> &[Entry] {
        match &self.choice {
            Choice::All => super::benchmarks(),
            Choice::One(entry) => std::slice::from_ref(entry),
        }
    }

    fn points(&self) -> Vec<Option<&SweepPoint>> {
        match &self.sweep {
            Some(sweep) => sweep.points.iter().map(Some).collect(),
            None => vec![None],
        }
    }

    /// What the command will do, in the words that the ranks compare.
    fn action(&self) -> String {
        let Self { fit, sweep, .. } = self;
        let count = self.entries().len();
        format!("probe of {count} for {:?}, fit {fit}, sweep {sweep:?}", self.length())
    }

    fn check_before_measuring(&self, request: &Request) -> Result<(), CannotRun> {
        if let Some(limit) = request.max_steps {
            let remedy = "leave it out; --steps or --seconds sets a probe's length";
            let cause = match self.length() {
                ProbeLength::Steps(steps) if limit > steps => None,
                ProbeLength::Steps(steps) => Some(format!("the probe makes {} updates", steps + 1)),
                ProbeLength::Seconds(_) => Some("the probe goes by time".to_owned()),
            };
            if let Some(cause) = cause {
                let cause = format!("--max-steps is {limit}, but {cause}");
                return Err(CannotRun::new(cause).remedy(remedy));
            }
        }
        if let Some(path) = self.html.as_ref().filter(|path| path.is_dir() || !path.exists()) {
            if path.is_dir() {
                return Err(CannotRun::file("write", path)("it is a folder"));
            }
            Staged::beside(path).map_err(CannotRun::file("write", path))?;
        }
        Ok(())
    }

    fn probe_all(&self, ranks: &Ranks) -> Outcome {
        let request = self.options.request(ranks, &self.action())?;
        self.check_before_measuring(&request)?;
        let interrupt = catch_interrupts()?;
        let mut findings = Findings::default();
        let mut outcome = Ok(Answer::Yes);
        for entry in self.entries() {
            let Err(miss) = self.probe_points(entry, &request, &interrupt, &mut findings) else {
                continue;
            };
            let (cause, own_outcome) = match miss {
                Miss::Refused(error) if self.is_single() => return Err(error),
                Miss::Refused(error) => (error.cause().to_owned(), Err(error)),
                Miss::Aborted(cause) => (cause, Ok(Answer::No)),
            };
            ranks.fail(&cause);
            findings.failures.push(format!("{}: {cause}", entry.name));
            let own_outcome = own_outcome.map_err(CannotRun::reported);
            if own_outcome.is_ok() {
                say(format!("aborted: {cause}"));
            }
            outcome = outcome.and(own_outcome);
            // Once a rank has failed, no collective works any more.
            if ranks.count() > 1 || interrupt.load(std::sync::atomic::Ordering::Relaxed) {
                break;
            }
        }
        self.show(&findings)?;
        outcome
    }

    /// A sweep fits the model once, at its first point, so that all points run the same one.
    fn probe_points(
        &self,
        entry: &Entry,
        request: &Request,
        interrupt: &Interrupt,
        findings: &mut Findings,
    ) -> Result<(), Miss> {
        let is_fitted = self.fit || (self.fits_by_default() && entry.can_be_fitted);
        let mut fit =
            is_fitted.then(|| Fit::ToSeconds(self.seconds.unwrap_or(DEFAULT_FITTED_SECONDS)));
        for point in self.points() {
            let mut request = request.clone();
            request.fit.clone_from(&fit);
            if let Some(point) = point {
                sweep::apply(point, &mut request)?;
            }
            if !self.is_single() {
                let at =
                    point.map(|it| format!(" with {}={}", it.key, it.value)).unwrap_or_default();
                say(format!("probing {}{at}", entry.name));
            }
            let mut probe = self.probe_one(entry, &request, interrupt)?;
            probe.sweep = point.cloned();
            if is_fitted {
                fit = Some(Fit::Like(probe.reductions.clone()));
            }
            if !self.json {
                print(&terminal::probe(&probe, self.profile))?;
            }
            findings.probes.push(probe);
        }
        Ok(())
    }

    fn probe_one(
        &self,
        entry: &Entry,
        request: &Request,
        interrupt: &Interrupt,
    ) -> Result<trainmark_speed::Probe, Miss> {
        let job = entry.preflight_probe(request).map_err(CannotRun::from)?;
        let briefing = job.briefing().clone();
        if request.nvidia_variables.is_some() {
            for line in remark_lines(&briefing.notes, &briefing.warnings) {
                say(line);
            }
        }
        let mut options = ProbeOptions::new(self.length());
        // The page shows a profile wherever one costs nothing.
        let is_on_cpu = request.device.as_deref().is_none_or(|device| device == "cpu");
        options.profile = self.profile || (self.html.is_some() && is_on_cpu);
        let measured = job.measure(options, Interrupt::clone(interrupt));
        let mut probe = measured.map_err(|failure| Miss::Aborted(failure.to_string()))?;
        probe.date = Some(Local::now().to_rfc3339_opts(SecondsFormat::Secs, false));
        if probe.projection.is_none() && briefing.kind == PresetKind::Reference && !self.json {
            say("note: no RCP covers this configuration, so there is no projection");
        }
        Ok(probe)
    }

    fn show(&self, Findings { probes, failures }: &Findings) -> Result<(), CannotRun> {
        if probes.is_empty() {
            return Ok(());
        }
        if !self.json {
            print(&terminal::probes_at_a_glance(probes))?;
        } else if self.is_single() {
            print_json(&serde_json::json!(probes[0]))?;
        } else {
            print_json(&json::probes(probes, failures))?;
        }
        match &self.html {
            Some(path) => write_report(path, html::probe_page(probes, failures).as_bytes()),
            None => Ok(()),
        }
    }
}

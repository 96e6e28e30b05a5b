//! Reads the power logs of a set's runs.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_mllog::{Dialect, Event};

use super::RunSet;
use super::files::{entries, name_of, open_log};

/// The contents of a set's `power` folder.
pub(crate) struct PowerLogs {
    /// One for each run that the official tools read, in their order.
    pub runs: Vec<RunPower>,
}

pub(crate) struct RunPower {
    /// The run's own log.
    pub run: PathBuf,
    /// `None` if the run has no folder there.
    pub files: Option<Vec<PathBuf>>,
    /// The mean power of all nodes and switches, or why it cannot be had.
    pub watts: Result<f64, String>,
}

impl PowerLogs {
    pub(super) fn read(set: &RunSet) -> Option<Self> {
        let folder = set.folder.join("power");
        if !folder.exists() {
            return None;
        }
        let runs = set.official_runs().into_par_iter();
        Some(Self { runs: runs.map(|run| RunPower::read(&folder, &run.path)).collect() })
    }
}

impl RunPower {
    fn read(power_folder: &Path, run: &Path) -> Self {
        let folder = power_folder.join(run.file_stem().unwrap_or_default());
        let files = entries(&folder);
        let watts = match &files {
            Ok(files) => total_watts(&folder, files),
            Err(error) => Err(format!("cannot read {}: {error}", folder.display())),
        };
        Self { run: run.to_owned(), files: files.ok(), watts }
    }
}

fn total_watts(folder: &Path, files: &[PathBuf]) -> Result<f64, String> {
    let named = |prefix: &str| -> Vec<&PathBuf> {
        let matches = |name: String| name.starts_with(prefix) && name.ends_with(".txt");
        files.iter().filter(|file| matches(name_of(file))).collect()
    };
    let nodes = named("node_");
    if nodes.is_empty() {
        return Err(format!("{} has no node file", folder.display()));
    }
    let mut watts = 0.0;
    for file in nodes {
        watts += watts_in(file, node_watts)?;
    }
    for file in named("sw_") {
        watts += watts_in(file, switch_watts)?;
    }
    Ok(watts)
}

fn watts_in(file: &Path, mean: fn(Vec<Reading>) -> Result<f64, String>) -> Result<f64, String> {
    let readings = read_readings(file).map_err(|error| error.to_string());
    readings.and_then(mean).map_err(|cause| format!("{}: {cause}", file.display()))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Start,
    Stop,
    Power,
    Efficiency,
    Estimate,
}

struct Reading {
    kind: Kind,
    time: f64,
    value: Option<f64>,
}

impl Reading {
    fn of(event: &Event) -> Option<Self> {
        let kind = match event.key.as_str() {
            "power_measurement_start" => Kind::Start,
            "power_measurement_stop" => Kind::Stop,
            "power_reading" => Kind::Power,
            "conversion_eff" => Kind::Efficiency,
            "interconnect_power_est" => Kind::Estimate,
            _ => return None,
        };
        Some(Self { kind, time: event.time.ticks(), value: event.value.as_f64() })
    }

    fn number(&self) -> Result<f64, String> {
        self.value.ok_or_else(|| "a reading is not a number".to_owned())
    }
}

/// Only the records that the official parser would take.
fn read_readings(path: &Path) -> std::io::Result<Vec<Reading>> {
    let mut readings = Vec::new();
    open_log(path)?.scan(Dialect::Json, |record| {
        if record.fault.is_none() && record.trailing.is_empty() && !record.shadowed {
            readings.extend(record.event.as_ref().and_then(Reading::of));
        }
    })?;
    Ok(readings)
}

/// Each reading stands for the time since the one before.
fn node_watts(mut readings: Vec<Reading>) -> Result<f64, String> {
    readings.sort_by(|a, b| a.time.total_cmp(&b.time));
    let mut start = None;
    let mut stop = None;
    let mut previous_time = 0.0;
    let mut last_reading_time = 0.0;
    let mut watt_millis = 0.0;
    let mut efficiency = 1.0;
    for reading in &readings {
        match reading.kind {
            Kind::Start => {
                start = Some(reading.time);
                previous_time = reading.time;
            }
            Kind::Stop => stop = Some(reading.time),
            Kind::Power if start.is_some() && stop.is_none() => {
                watt_millis += reading.number()? * (reading.time - previous_time);
                previous_time = reading.time;
                last_reading_time = reading.time;
            }
            Kind::Efficiency => efficiency = reading.number()?,
            Kind::Power | Kind::Estimate => {}
        }
    }
    let start = start.ok_or("there is no `power_measurement_start`")?;
    let millis = stop.unwrap_or(last_reading_time) - start;
    if millis == 0.0 {
        return Err("the measurement lasts no time".to_owned());
    }
    Ok(efficiency * watt_millis / millis)
}

/// A switch is not measured: its first estimate counts.
fn switch_watts(readings: Vec<Reading>) -> Result<f64, String> {
    let mut efficiency = Ok(1.0);
    for reading in &readings {
        match reading.kind {
            Kind::Efficiency => efficiency = reading.number(),
            Kind::Estimate => return Ok(efficiency? * reading.number()?),
            _ => {}
        }
    }
    Ok(0.0)
}

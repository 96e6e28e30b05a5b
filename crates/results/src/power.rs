//! Power logs: whether every run has a full set, and the energy that they add up to.

use std::path::{Path, PathBuf};

use trainmark_compliance::Finding;
use trainmark_mllog::{Dialect, Event};
use trainmark_rules::{Code, Level};

use crate::files::{entries, name_of, open_log};
use crate::set::Set;

#[derive(Default)]
pub(crate) struct Layout {
    pub faulty_runs: Vec<PathBuf>,
    /// An error is something that the official checker crashes on.
    pub findings: Vec<Finding>,
}

fn folder_of(set_folder: &Path, run: &Path) -> PathBuf {
    set_folder.join("power").join(run.file_stem().unwrap_or_default())
}

pub(crate) fn check_layout(set: &Set) -> Layout {
    let mut layout = Layout::default();
    if !set.folder.join("power").exists() {
        return layout;
    }
    let mut fault = |run: &Path, level, problem: String| {
        layout.faulty_runs.push(run.to_owned());
        layout
            .findings
            .push(Finding::new(Code::Power, format!("{} {problem}", name_of(run))).level(level));
    };
    let runs: Vec<_> = set
        .official_runs()
        .map(|(run, _)| (run, entries(&folder_of(set.folder, run)).ok()))
        .collect();
    let none_measured = runs.iter().all(|(_, files)| files.is_none());
    for (run, _) in runs.iter().filter(|(_, files)| files.is_none()) {
        fault(
            run,
            if none_measured { Level::Error } else { Level::Warning },
            "has no power folder".to_owned(),
        );
    }
    for kind in ["node", "sw"] {
        let mut counts = Vec::new();
        for (run, files) in runs.iter().filter_map(|(run, files)| Some((run, files.as_ref()?))) {
            let files: Vec<_> =
                files.iter().filter(|file| name_of(file).starts_with(kind)).collect();
            let index = |file: &&PathBuf| {
                file.file_stem()?.to_str()?.rsplit('_').next()?.parse::<i64>().ok()
            };
            match files.iter().map(index).collect::<Option<Vec<_>>>() {
                None => fault(run, Level::Error, format!("has a {kind} file without a number")),
                Some(indices)
                    if indices.iter().any(|index| !(0..files.len() as i64).contains(index)) =>
                {
                    fault(
                        run,
                        Level::Warning,
                        format!("has {kind} files that are not numbered from 0"),
                    );
                }
                Some(_) => {}
            }
            counts.push((run, files.len()));
        }
        let frequency = |count: &usize| counts.iter().filter(|(_, other)| other == count).count();
        let usual =
            counts.iter().rev().map(|&(_, count)| count).max_by_key(frequency).unwrap_or_default();
        for (run, count) in counts.iter().filter(|&&(_, count)| count != usual) {
            fault(
                run,
                Level::Warning,
                format!("has {count} {kind} files, where most runs have {usual}"),
            );
        }
    }
    layout
}

/// The joules of a run that lasted `seconds`, or why they cannot be had.
pub(crate) fn energy(set_folder: &Path, run: &Path, seconds: f64) -> Result<f64, String> {
    let folder = folder_of(set_folder, run);
    let files =
        entries(&folder).map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let of_kind = |kind| {
        files
            .iter()
            .filter(move |file| name_of(file).starts_with(kind) && name_of(file).ends_with(".txt"))
    };
    of_kind("node_").next().ok_or_else(|| format!("{} has no node file", folder.display()))?;
    let mut watts = 0.0;
    for (kind, mean_watts) in [("node_", node_watts as fn(_) -> _), ("sw_", switch_watts)] {
        for file in of_kind(kind) {
            let readings = read(file).map_err(|error| error.to_string());
            watts += readings
                .and_then(mean_watts)
                .map_err(|cause| format!("{}: {cause}", file.display()))?;
        }
    }
    Ok(watts * seconds)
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
        let kind = match &*event.key {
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

fn read(path: &Path) -> std::io::Result<Vec<Reading>> {
    let mut readings = Vec::new();
    open_log(path)?.scan(Dialect::Json, |record| {
        let usable = record.fault.is_none() && record.trailing.is_empty() && !record.shadowed;
        readings.extend(record.event.as_ref().filter(|_| usable).and_then(Reading::of));
    })?;
    Ok(readings)
}

/// Each reading stands for the time since the one before.
fn node_watts(mut readings: Vec<Reading>) -> Result<f64, String> {
    readings.sort_by(|a, b| a.time.total_cmp(&b.time));
    let (mut start, mut stop, mut previous, mut last_reading) = (None, None, 0.0, 0.0);
    let (mut weighted, mut efficiency) = (0.0, 1.0);
    for reading in &readings {
        match reading.kind {
            Kind::Start => (start, previous) = (Some(reading.time), reading.time),
            Kind::Stop => stop = Some(reading.time),
            Kind::Power if start.is_some() && stop.is_none() => {
                weighted += reading.number()? * (reading.time - previous);
                (previous, last_reading) = (reading.time, reading.time);
            }
            Kind::Efficiency => efficiency = reading.number()?,
            _ => {}
        }
    }
    let window =
        stop.unwrap_or(last_reading) - start.ok_or("there is no `power_measurement_start`")?;
    if window == 0.0 {
        return Err("the measurement lasts no time".to_owned());
    }
    Ok(efficiency * weighted / window)
}

fn switch_watts(readings: Vec<Reading>) -> Result<f64, String> {
    let Some(estimate) = readings.iter().position(|reading| reading.kind == Kind::Estimate) else {
        return Ok(0.0);
    };
    let efficiency = readings[..estimate].iter().rfind(|reading| reading.kind == Kind::Efficiency);
    Ok(efficiency.map_or(Ok(1.0), Reading::number)? * readings[estimate].number()?)
}

//! Olympic scores, as the official summarizer computes them and as trainmark does.

use std::path::Path;

use trainmark_compliance::{Finding, LogReport, Official, Span};
use trainmark_mllog::Value;
use trainmark_rules::{Code, Level};

use crate::files::read_small_text;
use crate::set::{Place, Set};
use crate::{RcpReport, power};

/// What became of a run in the score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Counted,
    Fastest,
    Slowest,
    Failed,
}

/// How the times of the runs that did not fail scatter, in minutes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub fastest: f64,
    pub slowest: f64,
    /// The sample standard deviation over the mean.
    pub variation: f64,
}

/// HPC's weak scaling, where the time is that to train all models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeakScaling {
    pub models: usize,
    /// Accelerators for each model.
    pub instance_scale: Option<i128>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Score {
    pub minutes: Option<f64>,
    /// The official summarizer's first answer.
    pub official_minutes: Option<f64>,
    /// Whether there are fewer runs than the rules ask for.
    pub provisional: bool,
    /// From `scaling.json`. Both scores and the energy include it.
    pub scaling_factor: f64,
    pub joules: Option<f64>,
    pub weak_scaling: Option<WeakScaling>,
    /// One for each run.
    pub standings: Vec<Standing>,
    pub spread: Option<Spread>,
}

/// Ranks the runs; one that failed takes the place of a slowest.
pub(crate) fn standings(times: &[Option<f64>], dropped: usize) -> Vec<Standing> {
    let mut order: Vec<_> = (0..times.len()).filter(|&run| times[run].is_some()).collect();
    order.sort_by(|&a, &b| times[a].unwrap_or_default().total_cmp(&times[b].unwrap_or_default()));
    let mut standings = vec![Standing::Failed; times.len()];
    for (rank, run) in order.into_iter().enumerate() {
        standings[run] = match rank {
            _ if rank < dropped => Standing::Fastest,
            _ if rank + dropped >= times.len() => Standing::Slowest,
            _ => Standing::Counted,
        };
    }
    standings
}

/// The mean of `values` over the runs that count.
pub(crate) fn olympic_mean(
    values: &[Option<f64>],
    standings: &[Standing],
    dropped: usize,
) -> Option<f64> {
    let failed = standings.iter().filter(|&&standing| standing == Standing::Failed).count();
    let counted =
        values.iter().zip(standings).filter(|&(_, &standing)| standing == Standing::Counted);
    let mut counted: Vec<f64> = counted.map(|(value, _)| *value).collect::<Option<_>>()?;
    counted.sort_by(f64::total_cmp);
    Some(counted.iter().sum::<f64>() / counted.len() as f64)
        .filter(|mean| failed <= dropped && mean.is_finite())
}

/// The mean of the times without the `dropped` fastest and slowest. `None` stands for a failed run.
pub fn olympic_score(times: &[Option<f64>], dropped: usize) -> Option<f64> {
    olympic_mean(times, &standings(times, dropped), dropped)
}

fn spread(times: &[Option<f64>]) -> Option<Spread> {
    let times: Vec<f64> = times.iter().flatten().copied().collect();
    let (count, mean) = (times.len() as f64, times.iter().sum::<f64>() / times.len() as f64);
    let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (times.len() > 1).then(|| Spread {
        fastest: times.iter().copied().fold(f64::INFINITY, f64::min),
        slowest: times.iter().copied().fold(0.0, f64::max),
        variation: variance.sqrt() / mean,
    })
}

/// `None` if the file is there but unusable.
fn scaling_factor(
    folder: &Path,
    rcp: Option<&RcpReport>,
    findings: &mut Vec<Finding>,
) -> Option<f64> {
    let path = folder.join("scaling.json");
    if !path.is_file() {
        return Some(1.0);
    }
    let json = read_small_text(&path).ok().and_then(|(text, _)| Value::parse(&text).ok());
    let factor = json
        .and_then(|json| json.get("scaling_factor")?.as_f64())
        .filter(|f| f.is_finite() && *f > 0.0);
    let computed = rcp.filter(|rcp| rcp.passes).map(RcpReport::norm_factor);
    let finding = match (factor, computed) {
        (None, _) => {
            Finding::new(Code::Scaling, r#"expected {"scaling_factor": a positive number}"#)
                .level(Level::Error)
        }
        (Some(factor), Some(computed)) if (factor / computed - 1.0).abs() > 1e-6 => Finding::new(
            Code::Scaling,
            format!("the score is scaled by {factor}, but the RCP test gives {computed}"),
        ),
        _ => return factor,
    };
    findings.push(finding.path(&path));
    factor
}

pub(crate) fn compute(set: &Set, rcp: Option<&RcpReport>, findings: &mut Vec<Finding>) -> Score {
    let dropped = set.facts.dropped;
    let official_span =
        |log: &LogReport| log.official_run().span.filter(|_| log.official == Official::Pass);
    let official_spans: Vec<_> = set.official_runs().map(|(_, log)| official_span(log)).collect();
    let official_times: Vec<_> =
        official_spans.iter().map(|span| span.map(Span::official_minutes)).collect();
    let times: Vec<_> = set.runs.iter().map(|(_, log)| log.minutes()).collect();
    let (official_standings, standings) =
        (standings(&official_times, dropped), standings(&times, dropped));

    let energies = if set.folder.join("power").is_dir() {
        energies(set, &official_times)
    } else {
        Ok(Vec::new())
    };
    if let Err(cause) = &energies {
        findings.push(Finding::new(
            Code::Power,
            format!("{cause}; the official summarizer crashes on this"),
        ));
    }
    let summarizer_survives = energies.is_ok()
        && set.ruleset.definition().is_none()
        && set.official_runs().all(|(_, log)| log.official != Official::Crash)
        && (set.ruleset.lists(set.benchmark)
            || set.benchmark == "mask"
            || !matches!(set.place, Place::Package { .. }));
    let mut score = Score {
        provisional: set.runs.len() < set.facts.runs,
        scaling_factor: 1.0,
        spread: spread(&times),
        ..Score::default()
    };
    if set.is_weak_scaling() {
        let spans: Vec<_> =
            set.runs.iter().map(|(_, log)| log.minutes().and(log.run.span)).collect();
        score.official_minutes = all_models_minutes(&official_spans, set.facts.runs);
        score.minutes = all_models_minutes(&spans, set.facts.runs);
        score.weak_scaling = Some(weak_scaling(set, findings));
        score.standings =
            times.iter().map(|time| time.map_or(Standing::Failed, |_| Standing::Counted)).collect();
        score.joules = energies.ok().and_then(|joules| weak_scaling_joules(&joules));
    } else {
        let is_loose = matches!(set.place, Place::Loose);
        let factor = if is_loose { Some(1.0) } else { scaling_factor(set.folder, rcp, findings) };
        let scaled =
            |values: &[_], standings| Some(olympic_mean(values, standings, dropped)? * factor?);
        score.official_minutes = scaled(&official_times, &official_standings);
        score.minutes = scaled(&times, &standings);
        score.joules = energies.ok().and_then(|joules| scaled(&joules, &official_standings));
        (score.scaling_factor, score.standings) = (factor.unwrap_or(1.0), standings.clone());
    }
    let scales_differ = score.weak_scaling.is_some_and(|weak| weak.instance_scale.is_none());
    score.official_minutes =
        score.official_minutes.filter(|_| summarizer_survives && !scales_differ);
    score.minutes = score
        .minutes
        .filter(|_| !scales_differ && !findings.iter().any(|f| f.code == Code::WrongFolder));
    score
}

fn energies(set: &Set, minutes: &[Option<f64>]) -> Result<Vec<Option<f64>>, String> {
    (set.official_runs().zip(minutes))
        .map(|((run, _), minutes)| {
            minutes.map(|minutes| power::energy(set.folder, run, minutes * 60.0)).transpose()
        })
        .collect()
}

/// From the earliest start to the latest stop, if enough models were trained.
fn all_models_minutes(spans: &[Option<Span>], required: usize) -> Option<f64> {
    let spans = || spans.iter().flatten();
    let start = spans().map(|span| span.start).min_by(|a, b| a.ticks().total_cmp(&b.ticks()))?;
    let stop = spans().map(|span| span.stop).max_by(|a, b| a.ticks().total_cmp(&b.ticks()))?;
    (spans().count() >= required).then(|| Span { start, stop }.minutes())
}

/// The official summarizer leaves out only the smallest here.
fn weak_scaling_joules(joules: &[Option<f64>]) -> Option<f64> {
    let mut joules: Vec<f64> = joules.iter().flatten().copied().collect();
    joules.sort_by(f64::total_cmp);
    joules
        .get(1..)
        .filter(|rest| !rest.is_empty())
        .map(|rest| rest.iter().sum::<f64>() / rest.len() as f64)
}

fn weak_scaling(set: &Set, findings: &mut Vec<Finding>) -> WeakScaling {
    let scale = |log: &LogReport| {
        let count = |key| log.run.setting(key)?.to_integer();
        count("number_of_nodes")?.checked_mul(count("accelerators_per_node")?.max(1))
    };
    let scales: Vec<_> = set
        .runs
        .iter()
        .filter(|(_, log)| log.official == Official::Pass)
        .map(|(_, log)| scale(log))
        .collect();
    let instance_scale = scales
        .first()
        .copied()
        .flatten()
        .filter(|&first| scales.iter().all(|&scale| scale == Some(first)));
    if instance_scale.is_none() && !scales.is_empty() {
        let message =
            "the runs do not all log the same `number_of_nodes` and `accelerators_per_node`";
        findings.push(Finding::new(Code::SettingsDiffer, message).key("number_of_nodes"));
    }
    WeakScaling { models: scales.len(), instance_scale }
}

#[cfg(test)]
mod tests {
    use super::olympic_score as score;

    #[test]
    fn a_failed_run_stands_as_the_slowest() {
        assert_eq!(score(&[9.0, 1.0, 2.0, 3.0, 7.0].map(Some), 1), Some(4.0));
        assert_eq!(score(&[None, Some(1.0), Some(2.0), Some(3.0), Some(7.0)], 1), Some(4.0));
        assert_eq!(score(&[None, None, Some(2.0), Some(3.0), Some(7.0)], 1), None);
    }

    #[test]
    fn too_few_runs_give_no_score() {
        assert_eq!(score(&[1.0, 2.0].map(Some), 1), None);
        assert_eq!(score(&[], 4), None);
    }
}

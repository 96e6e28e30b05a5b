//! Why one probe is slower than another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Phase, Probe};

/// The ops that are named together make up this share of the difference, if so few can.
const EXPLAINED_SHARE: f64 = 0.7;
const MOST_NAMED_OPS: usize = 3;

/// An op with less of the update's time says little about the machine's speed.
const TELLING_SHARE: f64 = 0.005;
/// From so many such ops on, their median change is taken to be the machine's.
const FEWEST_TELLING_OPS: usize = 4;

/// Ops that have changed more than the others are named if they cost this share of an update more.
const NOTABLE_SHARE: f64 = 0.03;

/// Probe A beside probe B.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbeComparison<'a> {
    /// A and B.
    pub probes: [&'a Probe; 2],
    /// A's throughput over B's, with the wait for data.
    pub ratio: f64,
    /// Its 95% interval, if both probes have one. It knows only the noise within each probe.
    pub interval: Option<[f64; 2]>,
    /// Whether a sample is the same work in both. It is not if they have other numbers of
    /// parameters, or were fitted to other sizes.
    pub is_same_work: bool,
    /// Each op of either profile, from the one that adds most to the difference. It is empty unless
    /// both have a profile.
    pub ops: Vec<OpChange>,
    /// The settings and the facts of the machines that differ, with A's value and B's.
    pub differences: BTreeMap<String, [Option<String>; 2]>,
}

/// One op in two probes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpChange {
    /// The op's name.
    pub op: String,
    /// Its time for one sample in A and in B, over all phases.
    pub seconds: [f64; 2],
    /// Whether it is one of the few ops that explain the difference.
    pub explains: bool,
}

impl OpChange {
    /// How much longer it takes in A.
    pub fn extra_seconds(&self) -> f64 {
        self.seconds[0] - self.seconds[1]
    }
}

impl<'a> ProbeComparison<'a> {
    /// Compares two probes of one benchmark.
    pub fn of(a: &'a Probe, b: &'a Probe) -> Self {
        let ratio = a.throughput() / b.throughput();
        let margin = log_margin(a).zip(log_margin(b)).map(|(of_a, of_b)| of_a.hypot(of_b));
        Self {
            probes: [a, b],
            ratio,
            interval: margin.map(|margin| [ratio / margin.exp(), ratio * margin.exp()]),
            is_same_work: is_same_work(a, b),
            ops: op_changes(a, b, ratio < 1.0),
            differences: differences(a, b),
        }
    }

    /// The interval by which a limit is judged. Probes of different work give none.
    pub fn interval_for_gate(&self) -> Option<[f64; 2]> {
        if self.is_same_work { self.interval } else { None }
    }

    /// The time that a phase takes for one sample, in A and in B.
    pub fn phase_seconds(&self, phase: Phase) -> [f64; 2] {
        self.probes.map(|probe| {
            let rows = probe.profile.iter().filter(|row| row.phase == phase);
            rows.map(|row| row.seconds).sum::<f64>() / probe.samples_per_step()
        })
    }
}

/// Half the width of a probe's interval, as a logarithm.
fn log_margin(probe: &Probe) -> Option<f64> {
    let [low, high] = probe.samples_per_second_interval?;
    Some((high / low).ln() / 2.0).filter(|margin| margin.is_finite())
}

fn is_same_work(a: &Probe, b: &Probe) -> bool {
    let sizes = |probe: &Probe| {
        let reductions = probe.reductions.iter().filter(|it| !it.key.ends_with("batch_size"));
        BTreeMap::from_iter(reductions.map(|it| (it.key.clone(), it.to.clone())))
    };
    // A probe of 0.1.0 does not state its parameters.
    let parameters_differ = a.parameters.min(b.parameters) > 0 && a.parameters != b.parameters;
    a.preset == b.preset && !parameters_differ && sizes(a) == sizes(b)
}

fn op_changes(a: &Probe, b: &Probe, is_a_slower: bool) -> Vec<OpChange> {
    if [a, b].iter().any(|probe| probe.profile.is_empty() || probe.step_seconds == 0.0) {
        return Vec::new();
    }
    let mut by_op = BTreeMap::<&str, [f64; 2]>::new();
    for (side, probe) in [a, b].into_iter().enumerate() {
        for row in &probe.profile {
            by_op.entry(&row.op).or_default()[side] += row.seconds / probe.samples_per_step();
        }
    }
    let mut changes = Vec::new();
    for (op, seconds) in by_op {
        changes.push(OpChange { op: op.to_owned(), seconds, explains: false });
    }
    changes.sort_by(|first, second| second.extra_seconds().total_cmp(&first.extra_seconds()));
    if !is_a_slower {
        changes.reverse();
    }
    mark_explaining_ops(&mut changes, if is_a_slower { [0, 1] } else { [1, 0] });
    changes
}

/// Marks the ops that take longer on the slower side than the machine's own change accounts for.
///
/// Without that correction, a machine that is a little slower at everything would have its largest
/// op blamed.
fn mark_explaining_ops(changes: &mut [OpChange], [slower, faster]: [usize; 2]) {
    let total: f64 = changes.iter().map(|change| change.seconds[faster]).sum();
    let mut factors = Vec::new();
    for OpChange { seconds, .. } in changes.iter() {
        if seconds[faster] >= TELLING_SHARE * total {
            factors.push(seconds[slower] / seconds[faster]);
        }
    }
    factors.sort_by(f64::total_cmp);
    let common_factor =
        if factors.len() >= FEWEST_TELLING_OPS { factors[(factors.len() - 1) / 2] } else { 1.0 };

    let excess = |change: &OpChange| {
        (change.seconds[slower] - common_factor.max(1.0) * change.seconds[faster]).max(0.0)
    };
    let all_excess: f64 = changes.iter().map(excess).sum();
    let mut by_excess: Vec<_> = changes.iter_mut().collect();
    by_excess.sort_by(|first, second| excess(second).total_cmp(&excess(first)));
    let mut explained = 0.0;
    for change in by_excess.into_iter().take(MOST_NAMED_OPS) {
        if explained >= EXPLAINED_SHARE * all_excess || excess(change) < NOTABLE_SHARE * total {
            break;
        }
        explained += excess(change);
        change.explains = true;
    }
}

fn differences(a: &Probe, b: &Probe) -> BTreeMap<String, [Option<String>; 2]> {
    let stated = [a, b].map(stated_by);
    let keys: BTreeSet<&String> = stated.iter().flat_map(BTreeMap::keys).collect();
    let mut differences = BTreeMap::new();
    for key in keys {
        let values = [stated[0].get(key).cloned(), stated[1].get(key).cloned()];
        if values[0] != values[1] {
            differences.insert(key.clone(), values);
        }
    }
    differences
}

fn stated_by(probe: &Probe) -> BTreeMap<String, String> {
    let mut stated = vec![
        ("preset", probe.preset.clone()),
        ("kernels", probe.kernels.clone()),
        ("threads", probe.threads.to_string()),
        ("ranks", probe.ranks.to_string()),
    ];
    if let Some(machine) = &probe.machine {
        stated.push(("machine.cpu", machine.cpu.clone()));
        stated.push(("machine.cores", machine.cores.to_string()));
    }
    let settings = probe.settings.iter();
    let settings = settings.map(|(key, value)| (format!("config.{key}"), Value::to_string(value)));
    stated.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(settings).collect()
}

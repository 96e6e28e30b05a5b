//! The profile of a typical update, and what it says bounds the speed.

use trainmark_nn::OpTotal;
use trainmark_speed::{Bound, Phase, Probe, ProfileRow};

use super::timing::ProfiledUpdate;

/// A wait or the collectives set the pace from this share of the time on.
const WAITING_SHARE: f64 = 0.25;
/// Arithmetic sets it from this share of the peak on.
const PEAK_SHARE: f64 = 0.5;

/// The mean of the middle half of the updates, so that the rows add up to the median update
/// whatever disturbed the others.
pub(super) fn rows(updates: &[ProfiledUpdate], data_wait_seconds: f64) -> Vec<ProfileRow> {
    let mut by_time: Vec<_> = updates.iter().collect();
    by_time.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let left_out = (by_time.len() + 1) / 4;
    let middle = &by_time[left_out..by_time.len() - left_out];

    let mut rows = Vec::new();
    for total in middle.iter().flat_map(|update| &update.ops) {
        add(&mut rows, total);
    }
    let count = middle.len() as u64;
    for row in &mut rows {
        row.seconds /= count as f64;
        row.calls = row.calls.div_ceil(count);
        row.flops = row.flops.map(|flops| flops / count as f64);
    }
    let op = "wait_for_data".to_owned();
    rows.push(ProfileRow {
        op,
        phase: Phase::Data,
        seconds: data_wait_seconds,
        calls: 1,
        flops: None,
    });
    rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    rows
}

fn add(rows: &mut Vec<ProfileRow>, total: &OpTotal) {
    let phase = match total.phase {
        trainmark_nn::Phase::Forward => Phase::Forward,
        trainmark_nn::Phase::Backward => Phase::Backward,
        trainmark_nn::Phase::Optimiser => Phase::Optimiser,
        trainmark_nn::Phase::Communication => Phase::Communication,
    };
    let known = rows.iter().position(|row| row.op == total.op && row.phase == phase);
    let index = known.unwrap_or_else(|| {
        let op = total.op.to_owned();
        rows.push(ProfileRow { op, phase, seconds: 0.0, calls: 0, flops: None });
        rows.len() - 1
    });
    let row = &mut rows[index];
    row.seconds += total.time.as_secs_f64();
    row.calls += total.calls;
    if total.flops > 0.0 {
        *row.flops.get_or_insert(0.0) += total.flops;
    }
}

/// `rows` is `None` if the ops' times are only those of queueing them on a GPU.
pub(super) fn bound(probe: &Probe, rows: Option<&[ProfileRow]>) -> Option<Bound> {
    let seconds = probe.step_seconds + probe.data_wait_seconds;
    let share_of = |is_counted: &dyn Fn(&ProfileRow) -> bool| {
        let counted = rows.unwrap_or_default().iter().filter(|row| is_counted(row));
        counted.map(|row| row.seconds).sum::<f64>() / seconds
    };
    if let Some(projection) = &probe.projection
        && projection.evaluation_minutes.is_some_and(|part| part >= projection.minutes / 2.0)
    {
        return Some(Bound::Evaluation);
    }
    if probe.data_wait_seconds >= WAITING_SHARE * seconds {
        return Some(Bound::Data);
    }
    if share_of(&|row| row.phase == Phase::Communication) >= WAITING_SHARE {
        return Some(Bound::Communication);
    }

    let own_peak = probe.peak_flops_per_second? / probe.ranks as f64;
    let is_near_peak = |row: &ProfileRow| {
        row.flops.is_some_and(|flops| flops >= PEAK_SHARE * own_peak * row.seconds)
    };
    if probe.peak_share? >= PEAK_SHARE || share_of(&is_near_peak) >= 0.5 {
        Some(Bound::Arithmetic)
    } else if rows.is_some() {
        Some(Bound::Memory)
    } else {
        Some(Bound::Unknown)
    }
}

#[test]
fn the_bound_is_what_takes_the_time() {
    let row =
        |phase, seconds, flops| ProfileRow { op: String::new(), phase, seconds, calls: 1, flops };
    let bound_of = |wait, rows: Option<&[ProfileRow]>| {
        let mut probe = Probe::default();
        probe.ranks = 1;
        probe.step_seconds = 1.0;
        probe.data_wait_seconds = wait;
        probe.peak_flops_per_second = Some(100.0);
        probe.peak_share = Some(0.4);
        bound(&probe, rows).unwrap()
    };
    let dense = [row(Phase::Forward, 0.6, Some(40.0)), row(Phase::Optimiser, 0.4, None)];
    let thin = [row(Phase::Forward, 1.0, Some(40.0))];
    let talkative = [row(Phase::Forward, 0.6, Some(40.0)), row(Phase::Communication, 0.4, None)];
    assert_eq!(bound_of(0.0, Some(&dense)), Bound::Arithmetic);
    assert_eq!(bound_of(0.5, Some(&dense)), Bound::Data);
    assert_eq!(bound_of(0.0, Some(&thin)), Bound::Memory);
    assert_eq!(bound_of(0.0, Some(&talkative)), Bound::Communication);
    assert_eq!(bound_of(0.0, None), Bound::Unknown);
}

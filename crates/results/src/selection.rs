//! Which of a campaign's runs count.
//!
//! With more runs than the rules ask for, each window of consecutive runs gets a score, and an
//! invalid window counts as the slowest. The median window is the result.

use std::ops::Range;

use trainmark_rules::Facts;

use crate::{LoadedRun, audit, olympic_score};

/// Follows a campaign run by run. `trials` chooses with it, and `check` repeats the choice.
pub struct Selection {
    planned: usize,
    facts: &'static Facts,
    /// The time of each run so far, or `None` if it failed.
    minutes: Vec<Option<f64>>,
    /// The logs of the latest runs, as many as a window holds, with each run's index.
    recent: Vec<(usize, LoadedRun)>,
    /// For each window, why it cannot be valid, if that is known by now.
    faults: Vec<Option<String>>,
}

impl Selection {
    /// For a campaign of so many runs, of a benchmark with these facts.
    pub fn new(planned: usize, facts: &'static Facts) -> Self {
        let windows = 1 + planned.saturating_sub(facts.runs.max(1));
        Self {
            planned,
            facts,
            minutes: Vec::new(),
            recent: Vec::new(),
            faults: vec![None; windows],
        }
    }

    pub(crate) fn has_spares(&self) -> bool {
        self.faults.len() > 1
    }

    fn window_length(&self) -> usize {
        self.planned + 1 - self.faults.len()
    }

    /// Adds the next run: its time, or `None` if it failed, and its log, if that can be read.
    pub fn push(&mut self, minutes: Option<f64>, log: Option<LoadedRun>) {
        let index = self.minutes.len();
        self.minutes.push(minutes);
        self.recent.extend(log.map(|log| (index, log)));
        let earliest = self.minutes.len().saturating_sub(self.window_length());
        self.recent.retain(|(run, _)| *run >= earliest);
        for first in earliest..self.faults.len().min(index + 1) {
            if self.faults[first].is_none() {
                self.faults[first] = self.fault_from(first);
            }
        }
    }

    /// Why a set that begins with the runs from `first` on cannot be valid.
    fn fault_from(&self, first: usize) -> Option<String> {
        let failures = self.minutes[first..].iter().filter(|minutes| minutes.is_none()).count();
        if failures > self.facts.dropped {
            return Some("too many runs failed".to_owned());
        }
        let in_window = self.recent.iter().filter(|(run, _)| *run >= first);
        let logs: Vec<_> = in_window.map(|(_, log)| log).collect();
        Some(audit::lasting_fault(&logs)?.message)
    }

    /// Why there will be no score, even if all the runs still to come are sound.
    pub fn why_hopeless(&self) -> Option<&str> {
        let at_best: Vec<_> =
            self.faults.iter().map(|fault| fault.is_none().then_some(0.0)).collect();
        if at_best[median(&at_best)].is_some() {
            return None;
        }
        self.faults.iter().find_map(Option::as_deref)
    }

    /// The runs that are known to count. With spare runs there are none until all have been made.
    pub fn chosen(&self) -> Range<usize> {
        if !self.has_spares() {
            return 0..self.minutes.len();
        }
        if self.minutes.len() < self.planned {
            return 0..0;
        }
        let mut scores = Vec::new();
        for (window, fault) in self.minutes.windows(self.window_length()).zip(&self.faults) {
            let is_valid = fault.is_none();
            scores.push(if is_valid { olympic_score(window, self.facts.dropped) } else { None });
        }
        let first = median(&scores);
        first..first + self.window_length()
    }
}

/// Of two in the middle it is the slower, so that the choice never flatters.
fn median(scores: &[Option<f64>]) -> usize {
    let score = |window: usize| scores[window].unwrap_or(f64::INFINITY);
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
    order[scores.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(planned: usize, times: &[Option<f64>]) -> Selection {
        let mut selection = Selection::new(planned, Facts::of("dlrm").unwrap());
        for &minutes in times {
            selection.push(minutes, None);
        }
        selection
    }

    #[test]
    fn the_median_counts_invalid_windows_as_slowest() {
        assert_eq!(median(&[Some(3.0), None, Some(1.0)]), 0);
        assert_eq!(median(&[Some(1.0), Some(2.0)]), 1);
    }

    #[test]
    fn spare_runs_can_outlast_early_failures() {
        let hopeless = [5, 6, 7].map(|runs| after(runs, &[None, None]).why_hopeless().is_some());
        assert_eq!(hopeless, [true, true, false]);
    }

    #[test]
    fn runs_are_chosen_as_they_come_unless_there_are_spares() {
        let times = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0].map(Some);
        assert_eq!(after(5, &times[..2]).chosen(), 0..2);
        assert_eq!(after(7, &times[..6]).chosen(), 0..0);
        assert_eq!(after(7, &times).chosen(), 1..6);
    }
}

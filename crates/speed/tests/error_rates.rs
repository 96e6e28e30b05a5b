//! The gate's error rates, over thousands of seeded simulations of a noisy machine.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use trainmark_speed::{PairedTest, Verdict};

const TRIES: usize = 2000;

/// How a run's speed varies, as shares of it.
#[derive(Clone, Copy, Debug)]
struct Noise {
    /// From run to run.
    scatter: f64,
    /// The step of a random walk, which the two runs of a pair mostly share.
    drift: f64,
    /// What each run loses to the one before it, as on a machine that heats up.
    trend: f64,
    /// The chance that a run is disturbed, and takes up to four times as long.
    outliers: f64,
}

const QUIET: Noise = Noise { scatter: 0.01, drift: 0.0, trend: 0.0, outliers: 0.0 };
const DRIFTING: Noise = Noise { scatter: 0.02, drift: 0.03, trend: 0.02, outliers: 0.0 };
const SPIKY: Noise = Noise { scatter: 0.02, drift: 0.0, trend: 0.0, outliers: 0.1 };
const NOISY: Noise = Noise { scatter: 0.04, drift: 0.02, trend: 0.005, outliers: 0.05 };
const MACHINES: [Noise; 4] = [QUIET, DRIFTING, SPIKY, NOISY];

struct Machine {
    noise: Noise,
    log_speed: f64,
    rng: StdRng,
}

impl Machine {
    fn run(&mut self, slowdown: f64) -> f64 {
        let Noise { scatter, drift, trend, outliers } = self.noise;
        self.log_speed += drift * self.rng.sample::<f64, _>(StandardNormal) - trend;
        let speed = (self.log_speed + scatter * self.rng.sample::<f64, _>(StandardNormal)).exp();
        let stall =
            if self.rng.random_bool(outliers) { self.rng.random_range(1.2..4.0) } else { 1.0 };
        speed / stall / (1.0 + slowdown)
    }
}

/// Runs pairs in the order AB, BA, AB and so on, and stops at the first verdict.
fn gate(noise: Noise, slowdown: f64, max_pairs: usize, seed: usize) -> PairedTest {
    let mut machine = Machine { noise, log_speed: 0.0, rng: StdRng::seed_from_u64(seed as u64) };
    let mut test = PairedTest::new("5%".parse().unwrap());
    while test.verdict() == Verdict::Undecided && test.pairs() < max_pairs {
        if test.pairs().is_multiple_of(2) {
            let a = machine.run(slowdown);
            test.add(a, machine.run(0.0));
        } else {
            let b = machine.run(0.0);
            test.add(machine.run(slowdown), b);
        }
    }
    test
}

/// The shares of the tries that end in `pass` and in `slower`.
fn rates(noise: Noise, slowdown: f64, max_pairs: usize) -> [f64; 2] {
    let verdicts: Vec<_> =
        (0..TRIES).map(|seed| gate(noise, slowdown, max_pairs, seed).verdict()).collect();
    [Verdict::Pass, Verdict::Slower].map(|wanted| {
        verdicts.iter().filter(|&&verdict| verdict == wanted).count() as f64 / TRIES as f64
    })
}

#[test]
fn identical_commands_pass_and_are_hardly_ever_called_slower() {
    for noise in MACHINES {
        let [pass, slower] = rates(noise, 0.0, 60);
        assert!(pass >= 0.85 && slower <= 0.002, "{noise:?}: {pass} pass, {slower} slower");
    }
}

#[test]
fn a_slowdown_of_15_percent_is_caught_and_hardly_ever_passes() {
    for noise in MACHINES {
        let [pass, slower] = rates(noise, 0.15, 60);
        assert!(slower >= 0.97 && pass <= 0.001, "{noise:?}: {pass} pass, {slower} slower");
    }
}

/// This is where a test that is asked again and again goes wrong.
#[test]
fn exactly_at_the_limit_each_answer_is_given_at_most_once_in_twenty_however_long_the_test() {
    for noise in MACHINES {
        let [pass, slower] = rates(noise, 0.05, 300);
        assert!(pass <= 0.05 && slower <= 0.05, "{noise:?}: {pass} pass, {slower} slower");
    }
}

#[test]
fn the_interval_holds_the_truth_at_the_early_stop_and_agrees_with_the_verdict() {
    let tries = 300;
    let mut hits = 0;
    for seed in 0..tries {
        let test = gate(NOISY, 0.15, 60, seed);
        let [low, high] = test.interval().unwrap();
        assert_eq!(test.limit().judge([low, high]), test.verdict());
        assert!((low..=high).contains(&test.ratio().unwrap()));
        hits += usize::from((low..=high).contains(&(1.0 / 1.15)));
    }
    assert!(hits as f64 >= 0.9 * tries as f64, "{hits}");
}

#[test]
fn an_undecided_test_foresees_about_how_long_it_will_take() {
    let mut errors = Vec::new();
    for seed in 0..300 {
        let early = gate(NOISY, 0.0, 10, seed);
        if let (Verdict::Undecided, Some(to_go)) = (early.verdict(), early.pairs_to_go()) {
            errors.push((10 + to_go) as f64 / gate(NOISY, 0.0, 1000, seed).pairs() as f64);
        }
    }
    errors.sort_by(f64::total_cmp);
    assert!((0.7..1.5).contains(&errors[errors.len() / 2]), "{errors:?}");
}

#[test]
fn five_pairs_are_never_enough() {
    let test = gate(QUIET, 9.0, 5, 0);
    assert_eq!((test.verdict(), test.interval()), (Verdict::Undecided, None));
    assert_eq!(gate(QUIET, 9.0, 6, 0).verdict(), Verdict::Slower);
}

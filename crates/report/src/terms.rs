//! MLPerf's terms and trainmark's, for someone who knows machine learning.

/// A term with what it means.
pub(crate) struct Term {
    /// The first is the heading, and all are recognised.
    pub names: &'static [&'static str],
    /// Sentences, one to a line.
    pub meaning: &'static str,
}

pub(crate) const TERMS: &[Term] = &[
    Term {
        names: &["time to train", "score"],
        meaning: "The time from the first touch of the data until the model reaches a fixed quality.
Building the model is not timed, but loading data and evaluating are.
One run's time depends on its seed, so the score is the olympic mean of several runs.",
    },
    Term {
        names: &["olympic mean", "olympic score", "olympic"],
        meaning: "The mean of the runs' times without the fastest and the slowest.
For unet3d, four are dropped at each end of forty.
A run that fails takes the place of a slowest one, so a set can afford as many failures as it drops.",
    },
    Term {
        names: &["RCP", "RCPs", "reference convergence point", "convergence check", "convergence"],
        meaning: "A reference convergence point: how much work the reference implementation needs to reach the target, at one batch size.
In the closed division, runs must not need significantly less, since that suggests an easier task and not a faster system.
From round 2.1, a set that needs a little less passes, but its score is scaled up to match.
`trainmark rcp show BENCH` lists the points.",
    },
    Term {
        names: &["division", "closed", "open", "closed division", "open division"],
        meaning: "How closely a run has to follow the reference implementation.
The closed division fixes the model, the optimiser and the target, so that times compare systems.
The open division allows any model and optimiser, so its times are ranked apart.",
    },
    Term {
        names: &["target", "quality", "metric"],
        meaning: "The quality on held-out data at which a run stops, such as an accuracy of 0.72.
`trainmark explain BENCH` names a benchmark's metric and target.",
    },
    Term {
        names: &["work", "work to converge"],
        meaning: "How much training a run needed to reach its target, in epochs, samples or tokens.
It depends on the seed and the hyperparameters, and hardly on the hardware.",
    },
    Term {
        names: &["throughput"],
        meaning: "Work over the whole time on the clock, evaluations included.
Time to train is work divided by throughput, and `trainmark compare` says which of the two differs.",
    },
    Term {
        names: &["set", "run folder"],
        meaning: "The runs of one benchmark on one system, each with its own seed and its own log.
A set has one score.",
    },
    Term {
        names: &["round", "ruleset"],
        meaning: "MLPerf Training publishes results about twice a year, in rounds such as v5.0.
Each round has its own benchmarks and rules, which trainmark calls a ruleset.
`trainmark rules` lists them.",
    },
    Term {
        names: &["package", "submission"],
        meaning: "One organisation's entry in a round: its sets under results/, with a description of each system under systems/.",
    },
    Term {
        names: &["MLLOG", "log"],
        meaning: "The format of a run's log: lines that start with `:::MLLOG`, each with one record in JSON.
Records give the settings, the start and the stop of the clock, and every evaluation.",
    },
    Term {
        names: &["preset", "mini", "reference"],
        meaning: "A named configuration of one of trainmark's benchmarks.
`reference` is the MLPerf task, and needs the official data.
`mini` is a small task that converges in seconds on built-in data, and is not an MLPerf result.",
    },
    Term {
        names: &["probe"],
        meaning: "A few timed updates at the reference's width, on generated inputs.
It shows how fast a machine is without training to a target, and is not an MLPerf result.",
    },
    Term {
        names: &["official verdict", "official", "audit"],
        meaning: "The official verdict is what MLCommons' own checker, mlperf-logging, answers.
trainmark's audit adds faults that it accepts, such as a clock that starts after training did.
A set has to pass both.",
    },
    Term {
        names: &["ledger", "campaign"],
        meaning: "A campaign is the runs that `trainmark trials` makes for one score.
Its ledger records the seeds and every attempt, so that it can be resumed and its results cannot be swapped.",
    },
    Term {
        names: &["preflight"],
        meaning: "The checks of settings, data, device and memory that trainmark makes before the clock starts.
`--dry-run` makes them and stops.",
    },
    Term {
        names: &["AUC"],
        meaning: "The area under the ROC curve, which is DLRM's measure of quality.
It is the chance that a random positive sample is scored above a random negative one, so guessing gives 0.5.",
    },
    Term {
        names: &["provisional"],
        meaning: "A score from fewer runs than the rules ask for.",
    },
    Term {
        names: &["accelerator-minutes"],
        meaning: "A score multiplied by the number of accelerators, which is what a run costs.",
    },
    Term {
        names: &["scaling efficiency", "scaling"],
        meaning: "The share of the ideal speed-up that a larger system achieves.
Four times the accelerators in half the time is 50%.
The baseline is the submitter's smallest system with the same accelerator, in the same round.",
    },
    Term {
        names: &["carried over"],
        meaning: "A result that was entered again in a later round with the same logs, so that nothing was measured anew.",
    },
    Term {
        names: &["weak scaling"],
        meaning: "In MLPerf HPC, the time to train many copies of a model side by side.
It is no time to train one model, and so is never ranked among those.",
    },
];

impl Term {
    /// Case, spaces and hyphens do not matter.
    pub fn named(name: &str) -> Option<&'static Self> {
        let letters = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
        TERMS.iter().find(|term| term.names.iter().any(|known| letters(known) == letters(name)))
    }
}

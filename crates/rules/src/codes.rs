//! Every kind of finding, with its stable code. `trainmark explain` and `trainmark rules` print this.

/// How serious a finding is, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Something is certainly wrong, so the check fails.
    Error,
    /// Something looks wrong, but may have an honest cause.
    Warning,
    /// Something is worth knowing.
    Note,
}

impl Level {
    /// As the output spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $level:ident $meaning:literal $remedy:literal)*) => {
        /// A kind of finding. New ones are added at the end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant),*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that the output shows, which never changes.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The usual level. A finding is milder where the log leaves room for doubt.
            pub fn level(self) -> Level {
                match self { $(Self::$variant => Level::$level),* }
            }

            /// What the finding says, in a sentence or two.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }

            /// What to do about it.
            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy),* }
            }
        }
    };
}

codes! {
    // How the log was captured.
    Unreadable "unreadable" Error
        "A file or folder could not be read to its end."
        "check the path, its permissions, and that a compressed file is whole"
    NoRecords "no-records" Error
        "The file holds no MLLOG record."
        "capture the trainer's standard output, from the rank that logs"
    CaptureWrapped "capture-wrapped" Error
        "The log is compressed or UTF-16, which the official tools cannot read. The run keeps its time."
        "submit the output of `trainmark clean`"
    CaptureTrailing "capture-trailing" Error
        "Colour codes or other text follow a record, so the official tools cannot parse it. The run keeps its time."
        "submit the output of `trainmark clean`"
    CaptureJoined "capture-joined" Error
        "Several records share a line, and the official tools read only the last. A warning if they pass the log anyway."
        "submit the output of `trainmark clean`"
    SeveralRuns "several-runs" Error
        "The file holds more than one run."
        "split it with `trainmark clean LOG --out DIR`"
    Truncated "truncated" Error
        "The log ends in the middle of a record."
        "find out why the job or its output stopped, and repeat the run"
    MalformedRecord "malformed-record" Error
        "A record is not a JSON object with `time_ms`, `key`, `value` and `metadata`."
        "write each record whole, in one call, from one process"

    // The official rules for one log.
    UnknownBenchmark "unknown-benchmark" Error
        "The round has no rules for this benchmark in this division."
        "correct `submission_benchmark`, name the round with --ruleset, or give your own benchmark with --define"
    RunIncomplete "run-incomplete" Error
        "The log has no `run_stop`."
        "find out why the run ended, and repeat it"
    KeyMissing "key-missing" Error
        "A key that the rules require is not logged."
        "log it; `trainmark rules --ruleset R BENCH` lists what a round requires"
    KeyConflict "key-conflict" Error
        "A key occurs more often than the rules allow, or with different values."
        "log it once, from one rank"
    KeyRepeated "key-repeated" Warning
        "A key that should occur once is repeated with the same value. The official checker fails it under --werror, and so does `check`."
        "log it from one rank only"
    ValueNotAllowed "value-not-allowed" Error
        "A value is not the one, or one of those, that the rules fix. Numbers are compared exactly, as 64-bit floats."
        "use an allowed value, and log it as a 64-bit float"
    ValueOutOfRange "value-out-of-range" Error
        "A value is outside the range that the rules allow."
        "use a value in the range, and log it as a number"
    ValueWrongForm "value-wrong-form" Error
        "A value is empty, or has the wrong type or length."
        "log it in the expected form"
    ValueOffFormula "value-off-formula" Error
        "A value does not follow the rules' formula. B is the global batch size."
        "use the formula's value, and log what it depends on first"
    MetadataMissing "metadata-missing" Error
        "A record lacks a metadata entry, or has one with a value that is not allowed."
        "add the entry where the record is logged"
    OutOfOrder "out-of-order" Error
        "A record stands in the wrong place in the file."
        "log it at the right moment; put a barrier before `init_stop` and `run_start`"
    InitTooLong "init-too-long" Error
        "Initialisation took longer than the rules leave off the clock."
        "shorten initialisation, or start the clock before the limit"
    SequenceBroken "sequence-broken" Error
        "Blocks, epochs and evaluations do not pair up, or are not numbered in order (round 0.6)."
        "stop each interval before starting the next, and count epochs from 1"
    TargetMissed "target-missed" Error
        "No evaluation reaches the quality target."
        "train longer or retune; a set tolerates only as many such runs as it drops"
    QualityNotANumber "quality-not-a-number" Error
        "An evaluation's value cannot be compared with the target, which crashes the official tools."
        "log the quality as a JSON number"
    TensorsMismatch "tensors-mismatch" Error
        "`weights_initialization` does not name each of the reference's tensors exactly once."
        "log the reference's names, from one rank"

    // The audit of one log: the official tools accept all of these.
    RunAborted "run-aborted" Error
        "`run_stop` does not have the status `success`, so the run has no time."
        "repeat the run; a set tolerates only as many such runs as it drops"
    TimeAmbiguous "time-ambiguous" Error
        "`run_start` or `run_stop` is logged at different times. A warning if they differ by under 1% of the run."
        "log the clock's start and stop once, from one rank"
    TimeImpossible "time-impossible" Error
        "The run does not stop after it starts, or one of its times is not a number."
        "take both times from one monotonic clock"
    StoppedEarly "stopped-early" Error
        "The clock stopped before the target was met. A warning where the rules allow evaluation off the clock, or for under 1% of the run."
        "stop the clock only after the passing evaluation"
    EvaluatedBeforeStart "evaluated-before-start" Error
        "An evaluation comes before `run_start`, so the data was touched off the clock."
        "start the clock before any data is read"
    QualityImpossible "quality-impossible" Error
        "A quality that is a fraction exceeds 1. A warning if the run does not rest on it."
        "log a fraction, not a percentage"
    QualityNotFinite "quality-not-finite" Warning
        "An evaluation is NaN or infinite."
        "check that training did not diverge"
    OpenQuality "open-quality" Warning
        "An open run stops short of the closed division's target, so their times do not compare."
        "state the quality reached beside the time"
    SettingInvalid "setting-invalid" Error
        "A hyperparameter, count or name is null, NaN, negative or of the wrong type. A warning where its meaning is still clear."
        "log the value that the run used"
    CacheNotCleared "cache-not-cleared" Warning
        "`cache_clear` says that caches were not cleared."
        "drop the page cache before each run, and keep the data on durable storage"
    IntervalUnpaired "interval-unpaired" Warning
        "The starts and stops of blocks, epochs or evaluations do not pair up."
        "log a stop for each start"
    RecordUnusual "record-unusual" Warning
        "A record has no `namespace`, or an `event_type` that does not suit its key."
        "write records as the official emitter does"
    Placeholder "placeholder" Warning
        "The organisation or platform is a placeholder."
        "log the real name"
    EvaluationCadence "evaluation-cadence" Warning
        "Evaluations are further apart or closer together than the closed division prescribes."
        "evaluate on the reference's schedule"
    SampleCount "sample-count" Warning
        "`eval_samples` or `train_samples` is not the size of the benchmark's data."
        "use the whole set, and log its size over all ranks"
    Irregular "irregular" Warning
        "trainmark logged that this run is not the task that it names. A closed run has other data or a typed seed; a mini run has other data, another model or another target."
        "use the task's own data and settings, and let trainmark draw the seed"
    NotMlperf "not-mlperf" Note
        "The run used one of trainmark's mini or probe presets, or a benchmark that its user defined."
        "never quote it as an MLPerf result"
    RulesetInferred "ruleset-inferred" Note
        "No ruleset was given, so it was taken from the path or the log."
        "name another with --ruleset"

    // A set of runs.
    RunCount "run-count" Error
        "A folder does not hold the number of `result_*.txt` files that the rules require."
        "make exactly the required runs, named result_<i>.txt"
    TooManyFailures "too-many-failures" Error
        "More runs failed than the score drops. A warning while they are few enough."
        "mend the causes given for each run, and repeat the whole set"
    WrongFolder "wrong-folder" Error
        "A folder is not named after the benchmark of its logs, or mixes benchmarks."
        "keep one benchmark's logs in a folder of that name"
    SettingsDiffer "settings-differ" Error
        "The runs of a set were not made with the same settings. A warning where they differ in their system, submitter or evaluation set."
        "repeat the set with one configuration"
    RunDuplicated "run-duplicated" Error
        "Two files of a set hold the same run, perhaps shifted in time. A warning where chance could explain it."
        "replace the copy with a run of its own"
    SeedMissing "seed-missing" Error
        "A closed run logs no seed that the official tools can read."
        "log `seed` as an integer, with `file` and `lineno` in the metadata"
    SeedReused "seed-reused" Error
        "Runs share a seed, so they are not independent. A warning outside the closed division."
        "draw a random seed for every run"
    RcpFailed "rcp-failed" Error
        "The set converges faster than the reference convergence points allow, or cannot be compared with them. A warning for a mini preset."
        "see `trainmark rcp show BENCH --batch N`; a bypass sends the result to review"
    RcpNeedsFlag "rcp-needs-flag" Note
        "These BERT logs give `epoch_num` as 1, so `train_samples` stands in."
        "give the official tools --rcp-bert-train-samples (rcp_checker: --bert_train_samples)"
    Bypass "bypass" Warning
        "A check is bypassed, or a bypass is written in a form that the official tools ignore."
        "`package_checker_params` works only with one option and no newline after it"
    Scaling "scaling" Warning
        "`scaling.json` is unreadable (an error), or is not the factor that the RCP test gives."
        "keep the file if it records a review's ruling; otherwise delete it"
    Power "power" Warning
        "A run's power logs are missing, misnumbered or unusable. The run then counts as failed."
        "give each run a folder power/<result name>/ with node_<i>.txt and sw_<i>.txt from 0"
    OtherSubmitter "other-submitter" Warning
        "The logs name another organisation than the system description does."
        "log the submitter as `submission_org`"

    // Systems, packages and repositories.
    SystemInvalid "system-invalid" Error
        "A system description is missing, is not JSON, lacks a field or has a value that is not allowed."
        "give each results folder a systems/<name>.json with all 33 fields"
    SystemSaved "system-saved" Error
        "A system description has a byte-order mark, or a number for a string, which crashes the official tools."
        "save it as plain UTF-8, with every value in quotes"
    DivisionMismatch "division-mismatch" Error
        "A system description's division is not that of its logs. Anything but `closed` skips the official seed and RCP checks."
        "write exactly `closed` or `open`"
    PackageLayout "package-layout" Error
        "A package has no results, or a folder that the official tools skip or crash on."
        "use ORG/results/SYSTEM/BENCHMARK/, with strong/ or weak/ above BENCHMARK in HPC"
    OfficialCrash "official-crash" Error
        "The official package checker crashes on a log that the rules would otherwise tolerate."
        "mend the error given for that log"
    RepoUnfriendly "repo-unfriendly" Error
        "A name starts with a dot or has a space, a file exceeds 50 MiB, or a link is broken."
        "rename or remove it"

    // How a run ends.
    StoppedLate "stopped-late" Error
        "The clock runs on after an evaluation has met the target. An error only if a run of your own benchmark then ends off its target."
        "stop at the first such evaluation; in a definition, check `at_least` or `at_most`"
    WorkNotGrowing "work-not-growing" Warning
        "The work that a definition names does not grow from one evaluation to the next."
        "log the total since the start of the run"
    Diverged "diverged" Error
        "The quality became NaN or infinite, or lost all its progress, and the target was never met."
        "lower the learning rate, lengthen the warm-up, or check the loss scaling"

    // How a log and its run begin.
    StartedLate "started-late" Error
        "Training began before the clock did. A warning where the log only shows time that is neither initialisation nor on the clock."
        "log `run_start` straight after `init_stop`, before any data is read"
    StartMissing "start-missing" Error
        "The file holds only the end of a run."
        "find the whole log; the first part may have been rotated away or cut off"
    OtherFormat "other-format" Error
        "The file is a log of another kind than the ruleset judges."
        "give a log of an MLPerf Training run, in the line format of its round"

    // Where runs come from.
    LedgerMismatch "ledger-mismatch" Error
        "The `result_*.txt` of a campaign's folder are not the runs that its ledger chose, so the set has no score."
        "restore the ledger; then delete the `result_*.txt` files, and repeat the `trials` command to write them again"
    SeedNotGiven "seed-not-given" Warning
        "A run of a campaign does not log the seed that `trials` gave it."
        "seed the trainer from `SEED` or `{seed}`, and log that number"
    LogsShared "logs-shared" Warning
        "The same runs are entered for two systems. A note if one entry adds power logs, or is carried over from another round."
        "enter each system with runs of its own"
    NestedRuns "nested-runs" Warning
        "Result logs lie in a folder inside a run folder, where the official tools do not look."
        "move them to a run folder of their own, or out of the submission"
}

impl Code {
    /// The code with this name, in upper or lower case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name().eq_ignore_ascii_case(name))
    }
}

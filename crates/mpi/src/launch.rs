//! Whether a launcher started this process, by the variables that launchers set.

use std::env;

/// If this is set, the process trains alone whatever a launcher's variables say.
pub const ALONE_VARIABLE: &str = "TRAINMARK_ALONE";

/// Where Open MPI's launcher, MPICH's and `srun` state the number of processes.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Where other launchers, such as `prterun`, `jsrun` and Cray's PALS, state just a process's rank.
const RANK_VARIABLES: [&str; 3] = ["PMIX_RANK", "PALS_RANKID", "PMI_RANK"];

/// What the environment says of the processes that were started along with this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// There are no others.
    Alone,
    /// There are several, and this variable gives their number.
    OfSize {
        /// The variable that says so.
        variable: &'static str,
        /// The number of processes.
        count: usize,
    },
    /// This variable gives this process's rank. Only MPI knows whether there are others.
    AsRank {
        /// The variable that says so.
        variable: &'static str,
        /// This process's rank.
        index: usize,
    },
}

impl Launch {
    /// What a launcher has said, even if the user has asked for a process alone.
    pub fn stated() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    /// What the process is to take as true.
    pub fn found() -> Self {
        let is_alone = env::var_os(ALONE_VARIABLE).is_some_and(|value| !value.is_empty());
        if is_alone { Self::Alone } else { Self::stated() }
    }

    fn from_variables(text: impl Fn(&str) -> Option<String>) -> Self {
        let number = |variable| Some((variable, text(variable)?.parse().ok()?));
        // torchrun has no MPI, but its processes must not each train alone either.
        let of_torchrun = text("TORCHELASTIC_RUN_ID").and_then(|_| number("WORLD_SIZE"));
        let of_torchrun = of_torchrun.filter(|&(_, count)| count > 1);
        match of_torchrun.or_else(|| SIZE_VARIABLES.into_iter().find_map(number)) {
            Some((_, 0 | 1)) => Self::Alone,
            Some((variable, count)) => Self::OfSize { variable, count },
            None => match RANK_VARIABLES.into_iter().find_map(number) {
                Some((variable, index)) => Self::AsRank { variable, index },
                None => Self::Alone,
            },
        }
    }
}

/// How many processes a launcher says that it started. If it gives only a rank, it is the fewest
/// that there can be.
pub fn launched_processes() -> usize {
    match Launch::found() {
        Launch::Alone => 1,
        Launch::OfSize { count, .. } => count,
        Launch::AsRank { index, .. } => index.saturating_add(1),
    }
}

#[test]
fn every_launcher_is_noticed() {
    let launch = |variables: &[(&str, &str)]| {
        Launch::from_variables(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        })
    };
    assert_eq!(launch(&[]), Launch::Alone);
    assert_eq!(launch(&[("WORLD_SIZE", "8")]), Launch::Alone);
    assert_eq!(launch(&[("SLURM_STEP_NUM_TASKS", "1"), ("PMIX_RANK", "0")]), Launch::Alone);
    assert_eq!(
        launch(&[("SLURM_STEP_NUM_TASKS", "8"), ("OMPI_COMM_WORLD_SIZE", "2")]),
        Launch::OfSize { variable: "OMPI_COMM_WORLD_SIZE", count: 2 }
    );
    assert_eq!(
        launch(&[("SLURM_STEP_NUM_TASKS", "1"), ("TORCHELASTIC_RUN_ID", "a"), ("WORLD_SIZE", "8")]),
        Launch::OfSize { variable: "WORLD_SIZE", count: 8 }
    );
    for variable in RANK_VARIABLES {
        assert_eq!(launch(&[(variable, "3")]), Launch::AsRank { variable, index: 3 });
    }
}

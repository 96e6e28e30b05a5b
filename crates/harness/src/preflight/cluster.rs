//! Where the ranks run, and whether they are about to do the same thing.

use std::collections::BTreeSet;

use procfs_core::process::Status;
use procfs_core::{CpuInfo, FromRead};
use trainmark_nn::Ranks;

use crate::refusal::{Refusal, RefusalKind, from_another_rank};
use crate::request::{Request, SeedChoice};

fn all_gather_text(ranks: &Ranks, own: &str) -> Result<Vec<String>, Refusal> {
    let texts = ranks.all_gather(own.as_bytes()).map_err(from_another_rank)?;
    Ok(texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
}

/// What this rank shares with the others.
pub(super) struct Placement {
    /// The machines of the whole job.
    pub nodes: usize,
    /// The ranks on this machine, this one included. They share its memory.
    pub ranks_on_node: usize,
    /// The place of this rank among those.
    pub local_rank: usize,
    /// The ranks that may run on the same cores, since the launcher did not bind them apart.
    pub ranks_on_cores: usize,
    /// The hardware threads on which any rank of this machine may run, where the system tells it.
    allowed_cores: usize,
}

/// Containers on one machine have host names of their own, but they share its kernel.
fn machine_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

/// The hardware threads on which this process may run.
fn own_cores() -> Vec<u32> {
    let status = Status::from_file("/proc/self/status").ok();
    let ranges = status.and_then(|status| status.cpus_allowed_list).unwrap_or_default();
    ranges.into_iter().flat_map(|(first, last)| first..=last).collect()
}

impl Placement {
    pub fn find(ranks: &Ranks) -> Result<Self, Refusal> {
        let host = machine_name();
        let cores = own_cores();
        let all_hosts = all_gather_text(ranks, &host)?;
        let all_cores = ranks.all_gather(&cores).map_err(from_another_rank)?;

        let on_node: Vec<usize> =
            (0..ranks.count()).filter(|&rank| all_hosts[rank] == host).collect();
        let distinct_hosts: BTreeSet<_> = all_hosts.iter().collect();
        let allowed: BTreeSet<_> = on_node.iter().flat_map(|&rank| &all_cores[rank]).collect();
        Ok(Self {
            allowed_cores: allowed.len(),
            nodes: distinct_hosts.len(),
            ranks_on_node: on_node.len(),
            local_rank: on_node.iter().filter(|&&rank| rank < ranks.index()).count(),
            ranks_on_cores: on_node.iter().filter(|&&rank| all_cores[rank] == cores).count(),
        })
    }

    /// A warning, if a launcher has bound the ranks to half of this machine or less.
    pub fn unused_cores(&self) -> Option<String> {
        let is_launched = self.nodes * self.ranks_on_node > 1;
        if !is_launched || self.allowed_cores == 0 {
            return None;
        }
        let all_cores = CpuInfo::from_file("/proc/cpuinfo").ok()?.num_cores();
        if 2 * self.allowed_cores > all_cores {
            return None;
        }
        Some(format!(
            "the ranks are bound to {} of this node's {all_cores} cores; give mpirun \
             --bind-to none, or srun --cpus-per-task",
            self.allowed_cores
        ))
    }
}

/// The seed of the first rank, so that all start from the same weights and see the same order.
pub(super) fn common_seed(request: &Request) -> Result<u64, Refusal> {
    let own = match request.seed {
        SeedChoice::Typed(seed) | SeedChoice::Drawn(seed) => seed,
        SeedChoice::Random => draw_seed()?,
    };
    let seeds = request.ranks.all_gather(&[own]).map_err(from_another_rank)?;
    Ok(seeds[0][0])
}

fn draw_seed() -> Result<u64, Refusal> {
    let seed = getrandom::u32().map_err(|error| {
        let cause = format!("cannot draw a seed: {error}");
        Refusal::unavailable(cause, "give --seed").with_source(error)
    })?;
    Ok(seed.into())
}

/// Refuses unless every rank has the facts of the first, and names the first that differs.
pub(super) fn require_agreement(ranks: &Ranks, facts: &[String]) -> Result<(), Refusal> {
    let all = all_gather_text(ranks, &facts.join("\n"))?;
    let first = &all[0];
    let Some(rank) = all.iter().position(|other| other != first) else { return Ok(()) };
    let mut pairs = first.lines().zip(all[rank].lines());
    let (expected, found) = pairs.find(|(expected, found)| expected != found).unwrap_or_default();
    Err(Refusal::of_kind(
        RefusalKind::Ranks,
        format!("the ranks differ: rank 0 has `{expected}`, and rank {rank} has `{found}`"),
        "give all ranks the same program, options, configuration and data",
    ))
}

//! Where the ranks run, and whether they are about to do the same thing.

use std::collections::BTreeSet;

use procfs_core::FromRead;
use procfs_core::process::Status;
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
}

impl Placement {
    pub fn find(ranks: &Ranks) -> Result<Self, Refusal> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let status = Status::from_file("/proc/self/status").ok();
        let cores = format!("{:?}", status.and_then(|status| status.cpus_allowed_list));
        let all_hosts = all_gather_text(ranks, &host)?;
        let all_cores = all_gather_text(ranks, &cores)?;

        let on_node: Vec<usize> =
            (0..ranks.count()).filter(|&rank| all_hosts[rank] == host).collect();
        let distinct_hosts: BTreeSet<_> = all_hosts.iter().collect();
        Ok(Self {
            nodes: distinct_hosts.len(),
            ranks_on_node: on_node.len(),
            local_rank: on_node.iter().filter(|&&rank| rank < ranks.index()).count(),
            ranks_on_cores: on_node.iter().filter(|&&rank| all_cores[rank] == cores).count(),
        })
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

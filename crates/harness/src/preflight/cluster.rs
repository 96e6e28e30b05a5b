//! Where the ranks run, and whether they are about to do the same thing.

use std::collections::BTreeSet;

use trainmark_nn::Ranks;

use crate::Refusal;

pub(super) fn from_another_rank(error: trainmark_nn::Error) -> Refusal {
    Refusal::new(error.to_string(), "mend that, and start all ranks again")
}

fn gather_text(ranks: &Ranks, own: &str) -> Result<Vec<String>, Refusal> {
    let texts = ranks.all_gather(own.as_bytes()).map_err(from_another_rank)?;
    Ok(texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
}

pub(super) struct Placement {
    pub nodes: usize,
    /// The ranks that share this one's memory, itself included.
    pub on_this_node: usize,
    /// Its place among those.
    pub index_on_node: usize,
    /// Those that share its processors too, since the launcher did not bind them.
    pub on_these_cores: usize,
}

impl Placement {
    pub fn find(ranks: &Ranks) -> Result<Self, Refusal> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cores =
            status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap_or_default();
        let nodes = gather_text(ranks, &rustix::system::uname().nodename().to_string_lossy())?;
        let places: Vec<_> = nodes.iter().zip(gather_text(ranks, cores)?).collect();
        let own = &places[ranks.index()];
        Ok(Self {
            nodes: BTreeSet::from_iter(&nodes).len(),
            on_this_node: nodes.iter().filter(|&node| node == own.0).count(),
            index_on_node: nodes[..ranks.index()].iter().filter(|&node| node == own.0).count(),
            on_these_cores: places.iter().filter(|&place| place == own).count(),
        })
    }
}

/// `facts` has a `key = value` on each line.
pub(super) fn require_agreement(ranks: &Ranks, facts: &str) -> Result<(), Refusal> {
    let all = gather_text(ranks, facts)?;
    let Some((rank, other)) = all.iter().enumerate().find(|(_, other)| **other != all[0]) else {
        return Ok(());
    };
    let (first, other) =
        all[0].lines().zip(other.lines()).find(|(a, b)| a != b).unwrap_or_default();
    Err(Refusal::new(
        format!("the ranks differ: rank 0 has `{first}`, and rank {rank} has `{other}`"),
        "give all ranks the same program, options, configuration and data",
    ))
}

//! Whether the results in a campaign's folder are the runs that its ledger chose.
//!
//! No log can show that it was picked from several attempts, or that all its times were scaled.
//! The ledger fixed the runs before they were made, and has the hash of each.

use std::collections::HashMap;

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::load::{Campaign, Chosen, LoadedRun, Origin, RunSet};

pub(super) fn check(set: &RunSet) -> Vec<Finding> {
    let Some(campaign) = &set.campaign else { return Vec::new() };
    match &campaign.chosen {
        Ok(chosen) => compare(set, campaign, chosen),
        Err(_) if set.runs.is_empty() => Vec::new(),
        Err(cause) => vec![mismatch(cause, campaign)],
    }
}

fn compare(set: &RunSet, campaign: &Campaign, chosen: &[Chosen]) -> Vec<Finding> {
    let mut unmatched: HashMap<&str, &Chosen> =
        chosen.iter().map(|chosen| (chosen.name.as_str(), chosen)).collect();
    let mut faults = Vec::new();
    let mut other_seeds = Vec::new();
    for (run, hash) in set.runs.iter().zip(&campaign.hashes) {
        let name = run.name();
        let plain_name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        let Some(expected) = unmatched.remove(plain_name) else {
            faults.push(format!("{name} is not one of the ledger's results"));
            continue;
        };
        match fault_in(run, hash.as_deref(), expected) {
            Some(fault) => faults.push(fault),
            None => other_seeds.extend(run.other_seed_than(expected.seed)),
        }
    }
    // A crash can come between an attempt's end and the copy of its log, so the last may be absent.
    // Logs that were named one by one need not be all of them.
    if set.place.origin != Origin::Loose {
        let before_last = &chosen[..chosen.len().saturating_sub(1)];
        for absent in before_last.iter().filter(|it| unmatched.contains_key(it.name.as_str())) {
            faults.push(format!("{} is missing", absent.name));
        }
    }

    let mut findings = Vec::new();
    if let Some(faults) = first_of(&faults) {
        findings.push(mismatch(&faults, campaign).warning_if(campaign.is_choice_in_doubt));
    }
    if let Some(message) = first_of(&other_seeds) {
        findings.push(Finding::new(Code::SeedNotGiven, message).key("seed"));
    }
    findings
}

/// The copy of a failed run may have been cut short, so it need only lack a time.
fn fault_in(run: &LoadedRun, hash: Option<&str>, expected: &Chosen) -> Option<String> {
    match &expected.failure {
        None if hash != Some(&expected.log_sha256) => {
            Some(format!("{} is not the log that the ledger records", run.name()))
        }
        Some(failure) if run.report.minutes().is_some() => {
            Some(format!("{} has a time, but the ledger records a failure ({failure})", run.name()))
        }
        _ => None,
    }
}

fn first_of(faults: &[String]) -> Option<String> {
    let (first, others) = faults.split_first()?;
    Some(match others.len() {
        0 => first.clone(),
        count => format!("{first}, and {count} more like it"),
    })
}

fn mismatch(cause: &str, campaign: &Campaign) -> Finding {
    let message = format!("these are not the runs that the ledger chose: {cause}");
    Finding::new(Code::LedgerMismatch, message).path(&campaign.ledger)
}

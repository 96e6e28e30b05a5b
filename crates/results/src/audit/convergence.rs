//! Whether a set converges no sooner than the reference allows.

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::load::RunSet;
use crate::rcp::{self, RcpOutcome, RcpReport};
use crate::run::NamedRun;
use crate::set::IRREGULARITY_KEY;
use crate::{BertWork, Options, official};

/// Tests the runs as they are. The report is returned where the official tools make one too.
pub(super) fn check_closed(
    set: &RunSet,
    official: &official::Verdict,
    options: &Options,
    findings: &mut Vec<Finding>,
) -> Option<RcpReport> {
    if !options.always_rcp && !set.facts().has_rcps {
        return None;
    }
    findings.extend_from_slice(&official.rcp_bypass.findings);
    let runs: Vec<_> = set.runs.iter().map(NamedRun::whole).collect();
    let mut report = rcp::test(&runs, set.ruleset, options);
    if !report.passes {
        report.passes = official.rcp_bypass.is_on && report.can_be_bypassed();
        findings.push(failure(&report).warning_if(report.passes));
    } else if !set.is_hidden_from_official_tools() {
        let as_seen = official.rcp(set, options);
        if !as_seen.passes {
            let message = format!(
                "as the official tools see the logs, the RCP test fails: {}",
                as_seen.explanation()
            );
            findings.push(Finding::new(Code::RcpFailed, message));
        }
    }
    if options.bert_work != BertWork::TrainSamples && rcp::logs_no_progress(&runs) {
        let message = "`epoch_num` is always 1, so the work is in `train_samples`; the official tools \
                       need --rcp-bert-train-samples (package_checker) or --bert_train_samples \
                       (rcp_checker)";
        findings.push(Finding::new(Code::RcpNeedsFlag, message));
    }
    (official.is_closed || options.always_rcp).then_some(report)
}

/// Tests a whole set of a mini preset. A miss is only a warning, since a test at 5% fails some
/// honest sets.
pub(super) fn advise(
    set: &RunSet,
    options: &Options,
    findings: &mut Vec<Finding>,
) -> Option<RcpReport> {
    let facts = set.facts();
    if set.ruleset.is_mlperf() || !facts.has_rcps || set.runs.len() < facts.runs {
        return None;
    }
    let runs: Vec<_> = set.runs.iter().map(NamedRun::whole).collect();
    let report = rcp::test(&runs, set.ruleset, options);
    // For another task a pass would mean nothing, whereas a miss shows that the task is easier.
    let is_other_task = set.logged(IRREGULARITY_KEY).is_some();
    if matches!(report.outcome, RcpOutcome::Untestable(_)) || (is_other_task && report.passes) {
        return None;
    }
    if !report.passes {
        findings.push(failure(&report).warning_if(true));
    }
    Some(report)
}

fn failure(report: &RcpReport) -> Finding {
    Finding::new(Code::RcpFailed, format!("the RCP test fails: {}", report.explanation()))
}

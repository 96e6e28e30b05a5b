//! The system description that some sets are entered with.

use trainmark_results::SetReport;
use trainmark_rules::{Code, Division, Ruleset};

use crate::recipe::own_version;
use crate::{Description, Error, Request};

/// Completes the request's description, or that of this machine. There is at least one set.
pub(crate) fn describe(
    request: &Request,
    sets: &[SetReport],
    ruleset: Option<&Ruleset>,
) -> Result<Description, Error> {
    let mut description =
        request.description.clone().unwrap_or_else(|| Description::detect(&sets[0].path));
    let division = choose_division(request, &description, sets)?;
    description.set("division", division.name());

    let mut defaults =
        vec![("submitter", request.organisation.clone()), ("system_name", request.system.clone())];
    if let Some(version) = own_version(&sets[0]) {
        defaults.push(("framework", format!("trainmark {version}")));
    }
    for (field, value) in defaults {
        if description.get(field).is_none() {
            description.set(field, &value);
        }
    }
    add_caveats(&mut description, sets);
    if let Some(wording) = ruleset.and_then(|ruleset| status_in_words_of(ruleset, &description)) {
        description.set("status", wording);
    }
    Ok(description)
}

fn choose_division(
    request: &Request,
    description: &Description,
    sets: &[SetReport],
) -> Result<Division, Error> {
    let described = described_division(description)?;
    let logged = sets.iter().filter_map(|set| set.division).min();
    let division = request.division.or(described).or(logged).unwrap_or(Division::Open);
    if division == Division::Closed {
        for set in sets {
            if let Some(reason) = bar_to_closed(set) {
                let path = set.path.display();
                let cause = format!("{path} cannot be entered in the closed division: {reason}");
                return Err(Error::new(cause, "give --division open"));
            }
        }
    }
    Ok(division)
}

pub(crate) fn described_division(description: &Description) -> Result<Option<Division>, Error> {
    let Some(name) = description.get("division") else { return Ok(None) };
    match Division::named(&name.trim().to_lowercase()) {
        Some(division) => Ok(Some(division)),
        None => {
            let cause = format!("the system description has the division {name:?}");
            Err(Error::new(cause, "write `closed` or `open`"))
        }
    }
}

/// Why the set may not be entered as closed.
fn bar_to_closed(set: &SetReport) -> Option<String> {
    if let Some(preset) = &set.non_mlperf_preset {
        return Some(format!("the {preset} preset is not an MLPerf benchmark"));
    }
    if set.division != Some(Division::Closed) {
        return Some("its logs are of the open division".to_owned());
    }
    let mut findings = set.runs.iter().flat_map(|run| &run.findings);
    Some(findings.find(|finding| finding.code == Code::Irregular)?.message.clone())
}

/// The official result table shows the notes, and nothing else there would tell a mini score from
/// a real one.
fn add_caveats(description: &mut Description, sets: &[SetReport]) {
    let mut notes = Vec::new();
    if sets.iter().any(|set| set.non_mlperf_preset.is_some()) {
        notes.push("trainmark mini presets: not an MLPerf result".to_owned());
    }
    for set in sets {
        if let Some(caveat) = set.caveat() {
            notes.push(format!("{}: {caveat}", set.benchmark));
        }
    }
    if !notes.is_empty() {
        notes.extend(description.get("sw_notes").map(str::to_owned));
        description.set("sw_notes", &notes.join(". "));
    }
}

/// Later rounds have their own words for a status, such as `Available on-premise`.
fn status_in_words_of<'a>(ruleset: &'a Ruleset, description: &Description) -> Option<&'a str> {
    let status = description.logged_status()?;
    let mut wordings = ruleset.availabilities.iter().map(String::as_str);
    wordings.find(|wording| wording.to_lowercase().replace('-', "").contains(status))
}

//! The options of `package_checker_params`.

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::load::RunSet;

/// Whether a check is switched off for a set.
pub(crate) struct Bypass {
    pub is_on: bool,
    /// One for each file that switches it off, or tries to.
    pub findings: Vec<Finding>,
}

impl Bypass {
    /// The official checker keeps each line's newline, so it knows only an option that ends the file.
    pub(super) fn of(set: &RunSet, option: &str, by_flag: bool) -> Self {
        let mut bypass = Self { is_on: by_flag, findings: Vec::new() };
        for file in &set.checker_params {
            let last_line = file.text.rsplit(['\n', '\r']).next();
            let message = if file.is_plain_utf8 && last_line == Some(option) {
                bypass.is_on = true;
                format!("`{option}` is in force")
            } else if file.text.contains(option) {
                format!(
                    "`{option}` has no effect: it must be the file's last line, with no newline"
                )
            } else {
                continue;
            };
            bypass.findings.push(Finding::new(Code::Bypass, message).path(&file.path));
        }
        bypass
    }
}

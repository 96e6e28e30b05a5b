//! What can be wrong with data files as a set, although each of them is sound.

mod series;
mod twins;

use std::path::PathBuf;

use crate::refusal::Refusal;

/// The most files that one sentence names.
const MAX_NAMED: usize = 5;

/// Gaps, twins, and evaluation data among the training data, in a sentence each.
///
/// A fault is an accident, and fails `data verify`. A remark is about something that a user may
/// well have meant, such as taking only the first few shards. A run is warned of both.
#[derive(Clone, Debug, Default)]
pub struct SetFaults {
    twins: Option<String>,
    faults: Vec<String>,
    remarks: Vec<String>,
    evaluates_on_training_set: bool,
}

impl SetFaults {
    /// Looks for files with equal contents, within each set and across the two.
    ///
    /// It reads 8 KiB of each file that shares its size with another, and reads a file whole only
    /// if those bytes are equal too.
    pub fn of_equal_files(train: &[PathBuf], eval: &[PathBuf]) -> Result<Self, Refusal> {
        let files = [train, eval].concat();
        let is_for_training = |index: usize| index < train.len();
        let mut twins = Vec::new();
        let mut leaks = Vec::new();
        let mut files_in_both_sets = 0;
        for group in twins::equal_groups(&files)? {
            let first = group[0];
            let last = group[group.len() - 1];
            let name = |index: usize| files[index].display();
            if is_for_training(first) == is_for_training(last) {
                let names = group.iter().map(|&index| name(index).to_string());
                twins.push(format!("({})", name_some(names, group.len())));
                continue;
            }
            files_in_both_sets += group.len();
            if files[first] == files[last] {
                leaks.push(format!("{} is in both sets", name(first)));
            } else {
                leaks.push(format!("{} equals {}", name(first), name(last)));
            }
        }

        let mut found = Self::default();
        if !twins.is_empty() {
            let groups = name_some(twins.iter().cloned(), twins.len());
            found.twins = Some(format!("these files are equal: {groups}"));
        }
        if !leaks.is_empty() {
            let leaks = name_some(leaks.iter().cloned(), leaks.len());
            if files_in_both_sets == files.len() {
                found.evaluates_on_training_set = true;
                found.add_remark(format!("the evaluation set is the training set: {leaks}"));
            } else {
                found.add_leak(&leaks);
            }
        }
        Ok(found)
    }

    /// Looks for missing numbers among names such as `part-00007-of-00500` or `day_7`.
    pub fn find_gaps(&mut self, files: &[PathBuf]) {
        for series in series::among(files) {
            if let Some(holes) = series.holes() {
                self.add_fault(format!("these files are missing: {holes}"));
            }
            if let Some(tail) = series.missing_tail() {
                self.add_remark(format!("the series of files ends early, without {tail}"));
            }
        }
    }

    /// Adds evaluation data that was found among the training data. `evidence` says where.
    pub fn add_leak(&mut self, evidence: &str) {
        if !self.evaluates_on_training_set {
            self.add_fault(format!("evaluation data is among the training data: {evidence}"));
        }
    }

    /// Makes equal files within one set a remark, for data in which they are to be expected.
    pub fn tolerate_twins(&mut self) {
        self.remarks.extend(self.twins.take());
    }

    /// Adds something that the user may have meant.
    pub fn add_remark(&mut self, remark: String) {
        self.remarks.push(remark);
    }

    fn add_fault(&mut self, fault: String) {
        self.faults.push(fault);
    }

    /// The faults, and then the remarks.
    pub fn sentences(self) -> Vec<String> {
        [Vec::from_iter(self.twins), self.faults, self.remarks].concat()
    }

    /// A summary of the data, followed by every sentence.
    pub fn appended_to(self, summary: String) -> String {
        [vec![summary], self.sentences()].concat().join("; ")
    }

    /// The answer of `data verify`: the summary and every sentence, as a refusal if one is a fault.
    pub fn verdict(self, summary: String) -> Result<String, Refusal> {
        let is_sound = self.twins.is_none() && self.faults.is_empty();
        let text = self.appended_to(summary);
        if is_sound {
            return Ok(text);
        }
        Err(Refusal::bad_data(text, "fetch the missing files again, and remove the copies"))
    }
}

/// Lists the first few of `count` names, and counts the rest.
fn name_some(names: impl Iterator<Item = String>, count: usize) -> String {
    let listed = names.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    if count > MAX_NAMED { format!("{listed} and {} more", count - MAX_NAMED) } else { listed }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on files with these one-letter contents, without the folder's path.
    fn verdict(train: &str, eval: &str) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let write = |prefix: &str, contents: &str| -> Vec<PathBuf> {
            let write_one = |(index, letter): (usize, char)| {
                let path = folder.path().join(format!("{prefix}{index}"));
                // The files differ only in their last byte, which the first look does not reach.
                std::fs::write(&path, format!("{}{letter}", " ".repeat(100_000))).unwrap();
                path
            };
            contents.chars().enumerate().map(write_one).collect()
        };
        let faults = SetFaults::of_equal_files(&write("t", train), &write("e", eval)).unwrap();
        let short = |text: String| text.replace(&format!("{}/", folder.path().display()), "");
        faults.verdict("read".to_owned()).map(short).map_err(|refusal| short(refusal.cause))
    }

    #[test]
    fn twins_and_leaks_are_faults_but_evaluating_on_the_training_set_is_a_remark() {
        assert_eq!(verdict("abc", "d").unwrap(), "read");
        assert_eq!(verdict("aba", "d").unwrap_err(), "read; these files are equal: (t0, t2)");
        assert_eq!(
            verdict("abc", "b").unwrap_err(),
            "read; evaluation data is among the training data: t1 equals e0"
        );
        assert_eq!(
            verdict("ab", "ba").unwrap(),
            "read; the evaluation set is the training set: t0 equals e1, t1 equals e0"
        );
    }

    fn gaps(names: &[&str]) -> Vec<String> {
        let mut found = SetFaults::default();
        found.find_gaps(&names.iter().map(PathBuf::from).collect::<Vec<_>>());
        found.sentences()
    }

    #[test]
    fn missing_numbers_are_named() {
        assert_eq!(
            gaps(&["part-00000-of-00003.hdf5", "part-00002-of-00003.hdf5"]),
            ["these files are missing: part-00001-of-00003.hdf5"]
        );
        assert_eq!(
            gaps(&["day_0", "day_1.gz", "day_4"]),
            ["these files are missing: day_2, day_3"]
        );
        assert_eq!(
            gaps(&["p_0_of_4000000000"]),
            ["the series of files ends early, without p_1_of_4000000000, p_2_of_4000000000, \
              p_3_of_4000000000, p_4_of_4000000000, p_5_of_4000000000 and 3999999994 more"]
        );
    }

    #[test]
    fn whole_series_have_no_gaps() {
        assert!(gaps(&["a-1-of-2", "a-2-of-2", "b/a-0-of-1", "day_9", "day_10"]).is_empty());
        // Only some of BERT's texts are long enough for a second shard.
        assert!(gaps(&["p-0-000", "p-0-001", "p-1-000", "p-2-000", "p-2-001"]).is_empty());
    }
}

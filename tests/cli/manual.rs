//! The manual: the commands of the README and the tutorial, their sample output, and all links.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Scratch;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// Runs one line of a page, and returns its output.
fn run_line(scratch: &Scratch, line: &str) -> String {
    let (command, comment) = line.split_once('#').unwrap_or((line, ""));
    let command = command.trim().replace("cargo run --release --", "trainmark");
    // Cargo cannot run inside its own test, so CI runs these as they stand.
    if command.starts_with("cargo ") {
        let scripts = read(".ci/run") + &read("scripts/check_install.sh");
        assert!(scripts.contains(&command), "nothing runs `{command}`");
        return String::new();
    }
    let status = i32::from(comment.trim() == "exits with 1");
    let ran = scratch.shell(&format!("export TRAINMARK_CACHE=cache; {command}")).exits(status);
    ran.out + &ran.err
}

/// Runs a page's commands in order. Numbers vary from run to run, and so do their units, but every
/// other word of a sample must be in the output of the commands before it.
fn follow(page: &str) {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(repository().join("examples"), scratch.path("examples")).unwrap();
    let page = read(page);
    let mut output = String::new();
    let mut samples = 0;
    for (language, text) in blocks(&page) {
        if language == "sh" {
            output = text.lines().map(|line| run_line(&scratch, line)).collect();
            continue;
        }
        samples += 1;
        for word in text.split(|letter: char| !letter.is_alphabetic()) {
            let is_unit = word.chars().count() <= 2 || word.ends_with("FLOP");
            assert!(is_unit || output.contains(word), "no {word:?} in:\n{output}");
        }
    }
    assert!(samples > 0);
}

#[test]
fn the_readme_works_as_it_says() {
    follow("README.md");
}

#[test]
fn the_tutorial_works_as_it_says() {
    follow("docs/tutorial.md");
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    headings.map(anchor_of).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut pages = vec![repository().join("README.md"), repository().join("CONTRIBUTING.md")];
    pages.extend(fs::read_dir(repository().join("docs")).unwrap().map(|file| file.unwrap().path()));
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    let mut broken = Vec::new();
    for page in &pages {
        for after_opening in read(page).split("](").skip(1) {
            let (link, _) = after_opening.split_once(')').unwrap();
            if link.starts_with("https://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&read(&target)).iter().any(|found| found == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

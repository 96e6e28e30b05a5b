//! Turns a ledger's command into a script that runs the package's copy of the code.
//!
//! The command named the code where it lay when the runs were made. The script gives the command a
//! working folder in which those relative paths hold again, and rewrites the paths that lead
//! into the code from elsewhere.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use trainmark_trials::Plan;

const SEED_PLACEHOLDER: &str = "{seed}";
/// A seed of 31 random bits, unless the caller gives one.
const DRAW_SEED: &str = r#"export SEED="${SEED:-$(($(od -An -N4 -tu4 /dev/urandom) / 2))}""#;

/// A word as the shell has to be given it.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

fn quoted_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

/// The lines of `run_and_time.sh`. The code of `source` lies in the folder `implementation`.
pub(crate) fn replay(plan: &Plan, source: Option<&Path>, implementation: &str) -> String {
    let mut lines = vec![DRAW_SEED.to_owned()];
    let places = source.and_then(|source| Places::new(plan, source));
    if let Some(places) = &places {
        lines.push(format!(r#"export CODE="$(cd "$(dirname "$0")/../{implementation}" && pwd)""#));
        lines.extend(places.working_folder(plan));
    }
    if let Some(before) = &plan.before {
        lines.push(format!("sh -c {}", shell_word(before, places.as_ref())));
    }
    let words: Vec<_> = plan.command.iter().map(|word| shell_word(word, places.as_ref())).collect();
    lines.push(format!("exec {}", words.join(" ")));
    lines.join("\n")
}

/// Quotes a word, with variables for the seed and for the folder of the code.
fn shell_word(word: &str, places: Option<&Places>) -> String {
    let with_seed = |text: &str| {
        let pieces = text.split(SEED_PLACEHOLDER);
        let quoted =
            pieces.map(|piece| if piece.is_empty() { String::new() } else { quoted(piece) });
        quoted.collect::<Vec<_>>().join(r#""$SEED""#)
    };
    let mut shell_word = String::new();
    let mut rest = word;
    while let Some((before, inside)) = places.and_then(|places| places.split_at_source(rest)) {
        shell_word += &with_seed(before);
        shell_word += r#""$CODE""#;
        rest = inside;
    }
    shell_word += &with_seed(rest);
    if shell_word.is_empty() { quoted("") } else { shell_word }
}

/// What may stand before or after a path within a word, as in `--config=a` or `sh -c 'a; b'`.
fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || "=:;,&|<>()'\"".contains(letter)
}

/// Where the runs were made, and where their code lay.
struct Places {
    directory: PathBuf,
    source: PathBuf,
}

impl Places {
    fn new(plan: &Plan, source: &Path) -> Option<Self> {
        let directory = Path::new(plan.directory.as_ref()?);
        let source = source.canonicalize().ok()?;
        // A campaign that has been moved is taken to have been run from here.
        let directory = directory.canonicalize().or_else(|_| std::env::current_dir()).ok()?;
        Some(Self { directory, source })
    }

    /// The commands that make the command's relative paths hold.
    fn working_folder(&self, plan: &Plan) -> Vec<String> {
        if let Ok(inside) = self.directory.strip_prefix(&self.source) {
            return vec![format!(r#"cd "$CODE"/{}"#, quoted_path(&Path::new(".").join(inside)))];
        }
        let Ok(relative) = self.source.strip_prefix(&self.directory) else { return Vec::new() };
        let mut others = self.entries_named_by(plan);
        if !relative.iter().next().is_some_and(|top| others.remove(Path::new(top))) {
            return Vec::new();
        }
        let mut lines = vec![
            "# The command expects the code, and its other files, in its working folder."
                .to_owned(),
            format!("ORIGIN=${{ORIGIN:-{}}}", quoted_path(&self.directory)),
            r#"cd "$(mktemp -d)""#.to_owned(),
        ];
        if let Some(parent) = relative.parent().filter(|parent| *parent != Path::new("")) {
            lines.push(format!("mkdir -p ./{}", quoted_path(parent)));
        }
        lines.push(format!(r#"ln -s "$CODE" ./{}"#, quoted_path(relative)));
        for name in others {
            lines.push(format!(r#"ln -s "$ORIGIN"/{} ."#, quoted_path(&name)));
        }
        lines
    }

    /// The entries of the working folder that the commands mention, also as a Python module.
    fn entries_named_by(&self, plan: &Plan) -> BTreeSet<PathBuf> {
        let mut named = BTreeSet::new();
        for word in plan.command.iter().chain(&plan.before) {
            for path in word.split(is_separator).chain([word.as_str()]) {
                let mut components = Path::new(path).components();
                let Some(Component::Normal(top)) = components.find(|it| *it != Component::CurDir)
                else {
                    continue;
                };
                let top = top.to_string_lossy();
                let package = top.split('.').next().unwrap_or_default();
                for name in [top.as_ref(), package] {
                    if !name.is_empty() && self.directory.join(name).exists() {
                        named.insert(PathBuf::from(name));
                    }
                }
            }
        }
        named
    }

    /// The text before and after the first path in a word that leads to the code from outside the
    /// working folder: one that is absolute, or begins with `..`.
    fn split_at_source<'a>(&self, word: &'a str) -> Option<(&'a str, &'a str)> {
        let after_separators = word.match_indices(is_separator).map(|(at, it)| at + it.len());
        for start in [0].into_iter().chain(after_separators) {
            let path = &word[start..];
            if !path.starts_with('/') && !path.starts_with("..") {
                continue;
            }
            let ends = path.match_indices(|letter| letter == '/' || is_separator(letter));
            for end in ends.map(|(at, _)| at).chain([path.len()]).filter(|&end| end > 0) {
                let folder = self.directory.join(&path[..end]).canonicalize();
                if folder.is_ok_and(|folder| folder == self.source) {
                    return Some((&word[..start], &path[end..]));
                }
            }
        }
        None
    }
}

//! Suggestions for a misspelt name.

/// Longer words are cut, since comparing takes quadratic time.
const MAX_WORD_CHARS: usize = 100;
/// The least Jaro-Winkler similarity that is worth a suggestion.
const MIN_SIMILARITY: f64 = 0.8;
/// The similarity of two words of which one contains the other.
const CONTAINED_SIMILARITY: f64 = 0.85;
/// A shorter word is part of too many others.
const MIN_CONTAINED_BYTES: usize = 4;

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(MAX_WORD_CHARS).flat_map(char::to_lowercase).collect();
    let mut nearest = None;
    let mut highest = MIN_SIMILARITY;
    for candidate in candidates {
        let similarity = similarity(&word, candidate);
        if similarity >= highest {
            highest = similarity;
            nearest = Some(candidate);
        }
    }
    nearest
}

fn similarity(word: &str, candidate: &str) -> f64 {
    let by_letters = strsim::jaro_winkler(word, &candidate.to_lowercase());
    let is_contained = candidate.contains(word) || word.contains(candidate);
    if is_contained && word.len() >= MIN_CONTAINED_BYTES {
        by_letters.max(CONTAINED_SIMILARITY)
    } else {
        by_letters
    }
}

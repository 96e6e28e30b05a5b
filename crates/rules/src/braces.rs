//! Brace expansion as in a shell, so that a family of names takes one line.

/// Expands `a{b,c}` and `a{0..2}`, nested to any depth. Unbalanced braces stay as they are.
pub(crate) fn expand(pattern: &str) -> Vec<String> {
    let Some(group) = Group::first_in(pattern) else {
        return vec![pattern.to_owned()];
    };
    let mut names = Vec::new();
    for alternative in group.alternatives {
        let choices = numbers_in_range(alternative).unwrap_or_else(|| vec![alternative.to_owned()]);
        for choice in choices {
            names.extend(expand(&format!("{}{choice}{}", group.before, group.after)));
        }
    }
    names
}

/// `0`, `1` and `2` for `0..2`.
fn numbers_in_range(range: &str) -> Option<Vec<String>> {
    let (first, last) = range.split_once("..")?;
    let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
    Some(numbers.map(|number| number.to_string()).collect())
}

/// A pair of braces, and the text around it.
struct Group<'a> {
    before: &'a str,
    alternatives: Vec<&'a str>,
    after: &'a str,
}

impl<'a> Group<'a> {
    fn first_in(pattern: &'a str) -> Option<Self> {
        let (before, rest) = pattern.split_once('{')?;
        let mut alternatives = Vec::new();
        let mut depth = 0;
        let mut start = 0;
        for (index, character) in rest.char_indices() {
            match character {
                ',' | '}' if depth == 0 => {
                    alternatives.push(&rest[start..index]);
                    start = index + 1;
                    if character == '}' {
                        return Some(Self { before, alternatives, after: &rest[start..] });
                    }
                }
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
        }
        None
    }
}

#[test]
fn expands_lists_ranges_and_nested_groups() {
    assert_eq!(expand("a{,_{1..2}}/{x,y}").join(" "), "a/x a/y a_1/x a_1/y a_2/x a_2/y");
}

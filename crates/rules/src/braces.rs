//! Brace expansion as in a shell, so that a family of names takes one line.

/// Expands `a{b,c}` and `a{0..2}`, nested to any depth. Unbalanced braces stay as they are.
pub(crate) fn expand(pattern: &str) -> Vec<String> {
    let Some((head, alternatives, tail)) = split_first_group(pattern) else {
        return vec![pattern.to_owned()];
    };
    let numbers = |range: &str| {
        let (first, last) = range.split_once("..")?;
        Some((first.parse::<u32>().ok()?..=last.parse().ok()?).map(|n| n.to_string()).collect())
    };
    (alternatives.into_iter())
        .flat_map(|choice| numbers(choice).unwrap_or_else(|| vec![choice.to_owned()]))
        .flat_map(|choice: String| expand(&format!("{head}{choice}{tail}")))
        .collect()
}

fn split_first_group(pattern: &str) -> Option<(&str, Vec<&str>, &str)> {
    let (head, rest) = pattern.split_once('{')?;
    let (mut depth, mut start, mut alternatives) = (0, 0, Vec::new());
    for (index, character) in rest.char_indices() {
        match character {
            ',' | '}' if depth == 0 => {
                alternatives.push(&rest[start..index]);
                start = index + 1;
                if character == '}' {
                    return Some((head, alternatives, &rest[start..]));
                }
            }
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[test]
fn expands_lists_ranges_and_nested_groups() {
    assert_eq!(expand("a{,_{1..2}}/{x,y}").join(" "), "a/x a/y a_1/x a_1/y a_2/x a_2/y");
}

use trainmark_rules::{Definition, Goal};

const SOUND: &str = r#"version = 1
name = "my_llm"
metric = "validation loss"
at_most = 2.5
runs = 5
work = "samples_count"
"#;

#[test]
fn a_definition_reads_back_from_its_own_text() {
    let definition = Definition::parse(SOUND).unwrap();
    assert_eq!(definition.name, "my_llm");
    assert_eq!(definition.goal, Goal::AtMost(2.5));
    assert_eq!(definition.runs, 5);
    assert_eq!(definition.work.as_deref(), Some("samples_count"));
    assert_eq!(definition.to_string(), SOUND);

    let awkward = SOUND.replace("validation loss", r#"\"top-1\" \\ é"#).replace("2.5", "1e-7");
    let definition = Definition::parse(&awkward).unwrap();
    assert_eq!(Definition::parse(&definition.to_string()).unwrap(), definition);
}

#[test]
fn line_endings_comments_and_spellings_of_numbers_change_nothing() {
    let expected = Definition::parse(SOUND).unwrap();
    for saved in [
        SOUND.replace('\n', "\r\n"),
        SOUND.replace('\n', "\r"),
        SOUND.replace('\n', "  # a comment\n\n"),
        SOUND.replace("version = 1\n", ""),
        SOUND.replace("2.5", "+2_5e-1"),
    ] {
        assert_eq!(Definition::parse(&saved).unwrap(), expected, "{saved}");
    }
}

#[test]
fn a_bad_definition_is_refused_with_its_line_and_cause() {
    for (from, to, line, cause) in [
        ("version = 1", "version = 2\nnew_key = 1", 1, "must be 1 for this release"),
        ("\"my_llm\"", "my_llm", 2, "with text in quotes"),
        ("my_llm", "BERT", 2, "no MLPerf benchmark has"),
        ("my_llm", "../up", 2, "start with a letter or digit"),
        ("my_llm", "all", 2, "whole suite"),
        ("validation loss", " ", 3, "1 to 100 characters"),
        ("validation loss", "pr\u{fffd}cision", 3, "saved as UTF-8"),
        ("at_most", "atmost", 4, "did you mean `at_most`?"),
        ("2.5", "\"2.5\"", 4, "`at_most` must be a finite number, but is \"2.5\""),
        ("2.5", "nan", 4, "a finite number"),
        ("2.5", "2.5\nat_least = 1", 4, "left out if there is an `at_least`"),
        ("at_most = 2.5\n", "", 5, "give `at_least` or `at_most`"),
        ("runs = 5", "runs = 0", 5, "from 1 to 1000"),
        ("runs = 5", "runs = 5.5", 5, "a whole number"),
        ("runs = 5", "runs = 5\nruns = 6", 6, "duplicate key"),
        ("runs = 5\n", "", 5, "without a `runs`"),
        ("samples_count", "lineno", 6, "a count"),
    ] {
        let error = Definition::parse(&SOUND.replace(from, to)).unwrap_err();
        assert!(error.line == line && error.cause.contains(cause), "{to}: {error}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = format!("{SOUND}x = {}", "[".repeat(100_000));
    assert_eq!(Definition::parse(&deep).unwrap_err().line, 7);
}

/// In MLPerf's rules, "at most 1" only rules out percentages.
#[test]
fn a_loss_of_at_most_one_is_a_goal() {
    let ruleset = Definition::parse(&SOUND.replace("2.5", "1")).unwrap().ruleset();
    let range = ruleset.rules(None, None, |_| None).target.unwrap().range;
    assert_eq!(range.goal(), Some(Goal::AtMost(1.0)));
}

#[test]
fn fewer_than_three_runs_are_all_counted() {
    for (runs, dropped) in [(1, 0), (2, 0), (3, 1), (40, 1)] {
        let text = SOUND.replace("runs = 5", &format!("runs = {runs}"));
        let facts = Definition::parse(&text).unwrap().ruleset().facts("my_llm").unwrap();
        assert_eq!((facts.runs, facts.dropped), (runs, dropped));
    }
}

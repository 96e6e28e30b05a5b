//! `probe --sweep`: one key, and the values that it takes in turn.

use std::str::FromStr;

use trainmark_harness::Request;
use trainmark_speed::SweepPoint;

use crate::console::CannotRun;

/// The one key that is an option, and no setting of the benchmark's.
const THREADS: &str = "threads";

#[derive(Clone, Debug)]
pub struct Sweep {
    pub points: Vec<SweepPoint>,
}

/// Takes `KEY=V,V…`. A comma inside brackets belongs to its list.
impl FromStr for Sweep {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected KEY=V,V…, such as threads=1,2,4";
        let (key, values) = text.split_once('=').ok_or(EXPECTED)?;
        let mut depth = 0;
        let is_separator = |character| {
            depth += i32::from(character == '[') - i32::from(character == ']');
            character == ',' && depth == 0
        };
        let mut points = Vec::new();
        for value in values.split(is_separator).map(str::trim) {
            let point = SweepPoint { key: key.trim().to_owned(), value: value.to_owned() };
            if point.key.is_empty() || value.is_empty() {
                return Err(EXPECTED);
            }
            if points.contains(&point) {
                return Err("a value is given twice");
            }
            points.push(point);
        }
        Ok(Self { points })
    }
}

/// Gives the request this point's value, over any other that it has.
pub fn apply(
    SweepPoint { key, value }: &SweepPoint,
    request: &mut Request,
) -> Result<(), CannotRun> {
    if key == THREADS {
        let threads = value
            .parse()
            .map_err(|_| CannotRun::new(format!("--sweep: {value:?} is no number of threads")))?;
        request.threads = Some(threads);
    } else {
        request.settings.push(format!("{key}={value}"));
    }
    Ok(())
}

#[test]
fn commas_separate_values_but_not_the_items_of_a_list() {
    let values = |text: &str| -> Option<Vec<String>> {
        Some(text.parse::<Sweep>().ok()?.points.into_iter().map(|point| point.value).collect())
    };
    assert_eq!(values("threads=1, 2").unwrap(), ["1", "2"]);
    assert_eq!(values("top_mlp=[8,4],[16]").unwrap(), ["[8,4]", "[16]"]);
    assert_eq!(["threads", "=1", "a=1,,2", "a=1,1"].map(values), [None, None, None, None]);
}

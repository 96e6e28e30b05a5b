//! The example that `explain` prints for each code, run as a user would run it.

use trainmark_rules::Code;

use crate::support::Scratch;

#[test]
fn every_example_gives_its_finding() {
    let mut silent = Vec::new();
    for code in Code::ALL {
        let scratch = Scratch::new();
        let explanation = scratch.run(&format!("explain {}", code.name())).exits(0).out;
        let (_, script) = explanation.split_once("empty folder:\n\n").unwrap();
        // Only the last command's output counts, and every one before it has to work.
        let (steps, last) = script.trim_end().rsplit_once('\n').unwrap();
        scratch.shell(&format!("set -e\n{steps}")).exits(0);
        let ran = scratch.shell(last);
        let output = ran.out + &ran.err;
        if !output.contains(&format!("[{}]", code.name())) {
            silent.push(format!("{}:\n{output}", code.name()));
        }
    }
    assert!(silent.is_empty(), "{}", silent.join("\n"));
}

//! What the commands write: to files on a full disk, and to a terminal.

use crate::samples::{RUNS, log, package};
use crate::support::Scratch;

/// Runs a command that can write no file of more than so many blocks.
fn on_a_full_disk(scratch: &Scratch, arguments: &str, blocks: u32) {
    let limited = format!("trap '' XFSZ; ulimit -f {blocks}; trainmark {arguments}");
    scratch.shell(&limited).exits(2).says("File too large");
}

fn names_in(scratch: &Scratch, folder: &str) -> String {
    scratch.shell(&format!("ls -A {folder}")).out
}

#[test]
fn a_full_disk_leaves_the_old_file_as_it_was() {
    let scratch = package(|_, log| log);
    for kind in ["csv", "xlsx", "html"] {
        let file = format!("out/scores.{kind}");
        scratch.write(&file, "precious");
        on_a_full_disk(&scratch, &format!("summarize Acme --{kind} {file}"), 0);
        assert_eq!(scratch.read(&file), "precious");
        scratch.run(&format!("summarize Acme --{kind} {file}")).exits(0);
        assert!(scratch.path(&file).metadata().unwrap().len() > 100);
    }
    assert_eq!(names_in(&scratch, "out"), "scores.csv\nscores.html\nscores.xlsx\n");
}

#[test]
fn a_full_disk_leaves_no_stub_in_the_way_of_a_retry() {
    let scratch = Scratch::new();
    let long_second_run = log(1) + &log(1).lines().last().unwrap().repeat(200);
    scratch.write("one.txt", log(0));
    scratch.write("two.txt", log(0) + &long_second_run);
    for (arguments, blocks) in [
        ("system --out out/system.json", 0),
        ("clean one.txt --out out/clean.txt", 1),
        ("clean two.txt --out out", 20),
    ] {
        scratch.shell("rm -rf out; mkdir out").exits(0);
        on_a_full_disk(&scratch, arguments, blocks);
        assert_eq!(names_in(&scratch, "out"), "", "{arguments}");
        scratch.run(arguments).exits(0);
    }
}

#[test]
fn a_link_and_standard_output_are_written_through() {
    let scratch = package(|_, log| log);
    scratch.shell("echo old > real.csv; chmod 640 real.csv; ln -s real.csv link.csv").exits(0);
    scratch.run("summarize Acme --csv link.csv").exits(0);
    assert!(scratch.path("link.csv").is_symlink() && scratch.read("real.csv").contains("Acme"));
    scratch.shell("ls -l real.csv").says("-rw-r-----");
    scratch.run("summarize Acme --csv /dev/stdout").exits(0).says("division,availability");
}

#[test]
fn no_name_can_steer_or_reverse_the_terminal() {
    const HOSTILE: &str = "a\u{202e}b\u{9b}c";
    let scratch = package(|_, log| log.replace("\"box\"", &format!("\"{HOSTILE}\"")));
    scratch.shell(&format!("cp -r {RUNS} {HOSTILE}")).exits(0);
    for arguments in [
        format!("check {HOSTILE}"),
        format!("check {HOSTILE} --json"),
        format!("summarize {HOSTILE} --json"),
        format!("summarize {HOSTILE} Acme"),
        format!("compare {HOSTILE} Acme"),
        format!("check absent-{HOSTILE}"),
        format!("check Acme --ruleset {HOSTILE}"),
        format!("system --org {HOSTILE}"),
    ] {
        let ran = scratch.run(&arguments);
        let output = ran.out + &ran.err;
        assert!(output.contains("202e") && !output.contains(['\u{202e}', '\u{9b}']), "{output}");
    }
    let path = &scratch.run(&format!("check {HOSTILE} --json")).json()["sets"][0]["path"];
    assert_eq!(path, HOSTILE);
}

/// The expected ids are those that trainmark 0.1.0 derived.
#[test]
fn private_ids_stay_what_they_are() {
    for (name, id) in [
        ("=box", "d5ef77a6cf5cf173"),
        ("it's \\\"富岳\\\"\\t\\\\ e\u{301}\u{200b}", "9fd278294e209e04"),
    ] {
        let scratch = package(|_, log| log);
        let description = scratch.read("Acme/systems/box.json").replace("=box", name);
        scratch.write("Acme/systems/box.json", description);
        scratch.run("result_summarizer Acme training 1.0.0 --generate_private_ids").exits(0);
        let written = scratch.read("Acme/results/box/privateid.json");
        assert!(written.contains(id), "{written}");
    }
}

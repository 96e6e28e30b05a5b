//! End-to-end tests. They share one binary, since linking is most of their cost.

mod audit;
mod campaigns;
mod comparing;
mod corpus;
#[cfg(feature = "train")]
mod data;
mod examples;
mod gate;
mod logs;
#[cfg(feature = "train")]
mod manual;
#[cfg(feature = "train")]
mod nvidia;
mod outputs;
mod own_benchmarks;
mod packaging;
#[cfg(feature = "train")]
mod probes;
mod released;
mod rounds;
mod samples;
mod sets;
mod support;
#[cfg(feature = "train")]
mod training;

#[test]
fn bash_completes_an_option() {
    let script = support::Scratch::new().run("completions bash").exits(0).out;
    let ask = "COMP_WORDS=(trainmark trials --sil); COMP_CWORD=2; _trainmark trainmark --sil trials; echo $COMPREPLY";
    let output =
        std::process::Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output();
    assert_eq!(output.unwrap().stdout, b"--silence-limit\n");
}

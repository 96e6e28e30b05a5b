fn main() -> std::process::ExitCode {
    trainmark::run_and_time()
}

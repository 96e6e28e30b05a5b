fn main() -> std::process::ExitCode {
    trainmark::trainmark()
}

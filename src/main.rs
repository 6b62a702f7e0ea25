fn main() -> std::process::ExitCode {
    agentfare::cli::main()
}

fn main() -> std::process::ExitCode {
    paraph::main()
}

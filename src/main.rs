fn main() -> std::process::ExitCode {
    steward_sandbox::helper().unwrap_or_else(steward::main)
}

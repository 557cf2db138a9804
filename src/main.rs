fn main() -> std::process::ExitCode {
    steward_sandbox::helper().or_else(steward_routine::helper).unwrap_or_else(steward::main)
}

//! What a command may use, and how it ends.

use std::time::Duration;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub memory: u64,
    pub processes: u64,
    /// For all that it can write to, with what was there before.
    pub disk: u64,
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// With 128 and the signal's number, if a signal ended it.
    Exited(i32),
    Stopped,
    Time,
    Memory,
    Processes,
    Disk,
    Output,
}

impl Ending {
    /// What went wrong, if anything did.
    pub fn trouble(self, limits: &Limits) -> Option<String> {
        let megabytes = |bytes: u64, what: &str| format!("{} MB of {what}", bytes >> 20);
        let limit = match self {
            Self::Exited(0) => return None,
            Self::Exited(code) => return Some(format!("the command exited with {code}")),
            Self::Stopped => return Some("the command was stopped".into()),
            Self::Time => format!("{} seconds", limits.time.as_secs_f32()),
            Self::Memory => megabytes(limits.memory, "memory"),
            Self::Processes => format!("{} processes", limits.processes),
            Self::Disk => megabytes(limits.disk, "disk; delete files before you write more"),
            Self::Output => megabytes(limits.output, "output"),
        };
        Some(format!("the command was ended at its limit of {limit}"))
    }
}

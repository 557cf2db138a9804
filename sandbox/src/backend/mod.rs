//! The programs that confine a command. Both are given the same [`Plan`].

mod bubblewrap;
mod gvisor;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

use serde::Deserialize;

use crate::watch::{Process, Usage};

const HOST_NAME: &str = "sandbox";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// Namespaces of this machine's kernel.
    #[serde(alias = "bwrap")]
    Bubblewrap,
    /// A kernel of its own, in user space.
    #[serde(alias = "runsc")]
    Gvisor,
}

/// A file or folder of this machine, and where a sandbox has it.
#[derive(Clone, Debug)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Mount {
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), writable: false }
    }

    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { writable: true, ..Self::read_only(source, target) }
    }
}

/// All that a sandbox holds. It has nothing else but `/proc`, `/dev` and a loopback of its own.
pub(crate) struct Plan {
    /// Later ones lie over earlier ones.
    pub mounts: Vec<Mount>,
    pub variables: BTreeMap<String, String>,
    pub args: Vec<String>,
    /// An empty folder for the back end's own files.
    pub scratch: PathBuf,
}

impl Backend {
    pub(crate) fn command(self, plan: &Plan) -> io::Result<Command> {
        match self {
            Self::Bubblewrap => Ok(bubblewrap::command(&installed("bwrap")?, plan)),
            Self::Gvisor => gvisor::command(&installed("runsc")?, plan),
        }
    }

    /// What a sandbox uses, given the processes beneath its command. Below `memory` it may be overstated.
    pub(crate) fn usage(self, processes: &[Process], memory: u64) -> Usage {
        match self {
            Self::Bubblewrap => bubblewrap::usage(processes, memory),
            Self::Gvisor => gvisor::usage(processes),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Gvisor => "gvisor",
        })
    }
}

fn installed(program: &str) -> io::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut found = std::env::split_paths(&path).map(|folder| folder.join(program));
    found
        .find(|file| Path::is_file(file))
        .ok_or_else(|| io::Error::other(format!("`{program}` is not installed")))
}

//! Bubblewrap, from version 0.8.

use std::path::Path;
use std::process::Command;

use rustix::process::geteuid;

use super::{HOST_NAME, Plan};
use crate::helper::shielding_devices;
use crate::watch::{Process, Usage};
use crate::{WORKSPACE, tethered};

pub fn command(program: &Path, plan: &Plan) -> Command {
    let mut command = if geteuid().is_root() { shielding_devices(program) } else { tethered(program) };
    command
        .args(["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"])
        .args(["--die-with-parent", "--new-session", "--as-pid-1", "--uid", "0", "--gid", "0"])
        .args(["--hostname", HOST_NAME, "--proc", "/proc", "--dev", "/dev", "--chdir", WORKSPACE]);
    for mount in &plan.mounts {
        command.arg(if mount.writable { "--bind" } else { "--ro-bind" }).args([&mount.source, &mount.target]);
    }
    for (name, value) in &plan.variables {
        command.args(["--setenv", name, value]);
    }
    // Two of these are memory that no limit would count, and parts of the third are the whole machine's.
    for folder in ["/", "/dev", "/proc"] {
        command.args(["--remount-ro", folder]);
    }
    command.arg("--").args(&plan.args);
    command
}

pub fn usage(processes: &[Process], limit: u64) -> Usage {
    let total = |file, fields: &[&str]| processes.iter().map(|it| it.sum(file, fields)).sum::<u64>();
    // The quick count takes the pages that a fork shares with its parent twice.
    let quick = total("status", &["RssAnon:", "RssShmem:", "VmSwap:"]) << 10;
    let exact = || total("smaps_rollup", &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]) << 10;
    let memory = if quick > limit { Some(exact()).filter(|it| *it > 0).unwrap_or(quick) } else { quick };
    Usage { memory, processes: processes.iter().map(|it| it.threads).sum() }
}

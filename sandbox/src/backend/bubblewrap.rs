//! Bubblewrap, from version 0.8.

use std::path::Path;
use std::process::Command;

use super::{HOST_NAME, Plan};
use crate::watch::{Process, Usage};
use crate::{WORKSPACE, tethered};

pub fn command(program: &Path, plan: &Plan) -> Command {
    let mut command = tethered(program);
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
    // These two are memory that no limit would count.
    command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--"]).args(&plan.args);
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

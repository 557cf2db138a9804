//! gVisor's `runsc`, with no privileges and no cgroup.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use serde_json::json;

use super::{HOST_NAME, Plan};
use crate::watch::{Process, Usage};
use crate::{WORKSPACE, tethered};

/// The processes that gVisor has for itself. Beyond them there is one for each in the sandbox.
const OWN_PROCESSES: u64 = 5;

pub fn command(program: &Path, plan: &Plan) -> io::Result<Command> {
    let root = plan.scratch.join("root");
    fs::create_dir(&root)?;
    let mounts = plan.mounts.iter().map(|mount| {
        let options = ["rbind", if mount.writable { "rw" } else { "ro" }];
        json!({ "type": "bind", "source": mount.source, "destination": mount.target, "options": options })
    });
    let variables: Vec<_> = plan.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let namespaces = ["pid", "network", "ipc", "uts", "mount"].map(|kind| json!({ "type": kind }));
    let bundle = json!({
        "ociVersion": "1.0.2",
        "hostname": HOST_NAME,
        "root": { "path": root, "readonly": true },
        "mounts": mounts.collect::<Vec<_>>(),
        "linux": { "namespaces": namespaces },
        "process": {
            "args": plan.args,
            "env": variables,
            "cwd": WORKSPACE,
            "user": { "uid": 0, "gid": 0 },
            "capabilities": {},
            "noNewPrivileges": true,
        },
    });
    fs::write(plan.scratch.join("config.json"), bundle.to_string())?;

    let mut command = tethered(program);
    command.args(["--rootless", "--ignore-cgroups", "--network=none", "--host-uds=open", "--root"]);
    command.arg(plan.scratch.join("state")).args(["run", "--bundle"]).arg(&plan.scratch);
    // The name is that of a socket, and so must be the only one of its kind on the machine.
    command.arg(plan.scratch.file_name().unwrap_or_default());
    Ok(command)
}

/// All of the sandbox's memory is one file, which its kernel holds open.
pub fn usage(processes: &[Process]) -> Usage {
    let is_memory = |link: &fs::DirEntry| {
        fs::read_link(link.path()).is_ok_and(|file| file.to_string_lossy().starts_with("/memfd:runsc-memory"))
    };
    let mut links = processes.iter().filter_map(|it| fs::read_dir(it.path("fd")).ok()).flatten().flatten();
    let memory = links.find(is_memory).and_then(|link| fs::metadata(link.path()).ok());
    let total = |fields: &[&str]| processes.iter().map(|it| it.sum("status", fields)).sum::<u64>() << 10;
    Usage {
        memory: total(&["RssAnon:"])
            + memory.map_or_else(|| total(&["RssShmem:"]), |file| file.blocks() * 512),
        processes: (processes.len() as u64).saturating_sub(OWN_PROCESSES),
    }
}

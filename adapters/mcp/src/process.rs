//! A server that runs as a child of this node.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use steward_api::Fault;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use crate::config::Settings;
use crate::setting::Setting;

/// Leads the server's process group, and ends it once its own input closes: when it is dropped, and also when
/// the node is killed. The server has a second to end by itself.
const WARDEN: &str = "trap '' TERM; read -r _; sleep 1; kill -TERM 0; sleep 2; kill -KILL 0";
const LONGEST_LINE: u64 = 8 << 10;
/// Why a server fails is in its first lines or its last. Those between are logged only for debugging.
const LINES_SHOWN: usize = 8;

pub struct Program {
    pub command: Setting,
    pub args: Vec<Setting>,
    pub env: Vec<(String, Setting)>,
    /// The node's own variables that it is given.
    pub inherit: Vec<String>,
    pub cwd: Setting,
    /// What `cwd` is relative to.
    pub home: PathBuf,
}

/// When it is dropped the server ends, with all that it started.
pub struct Process {
    _warden: Child,
}

impl Program {
    pub fn start(&self, settings: &Arc<Settings>) -> Result<(Process, (ChildStdout, ChildStdin)), Fault> {
        let (program, cwd) = (self.command.reveal()?, self.home.join(self.cwd.reveal()?));
        if !cwd.is_dir() {
            return Err(Fault::Refused(format!("its `cwd`, {}, is not a folder", cwd.display())));
        }
        let mut command = Command::new(&program);
        command.current_dir(cwd).env_clear();
        command.envs(self.inherit.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        for (name, value) in &self.env {
            command.env(name, value.reveal()?);
        }
        for arg in &self.args {
            command.arg(arg.reveal()?);
        }

        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        warden.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let warden =
            warden.spawn().map_err(|error| Fault::Refused(format!("cannot run /bin/sh: {error}")))?;
        command.process_group(warden.id().expect("nobody has waited for it").cast_signed());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| Fault::Refused(format!("cannot run `{program}`: {error}")))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let (pipes, stderr) = pipes.expect("all three are piped");
        tokio::spawn(log(stderr, settings.clone()));
        tokio::spawn(async move { child.wait().await });
        Ok((Process { _warden: warden }, pipes))
    }
}

async fn log(stderr: ChildStderr, settings: Arc<Settings>) {
    let (mut stderr, name, mut last) = (BufReader::new(stderr), &settings.name, VecDeque::new());
    let said = |line: &[u8]| settings.secrets.hide(String::from_utf8_lossy(line).trim_end());
    for number in 0.. {
        let mut line = Vec::new();
        if !matches!((&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut line).await, Ok(1..)) {
            break;
        } else if number < LINES_SHOWN {
            tracing::info!("MCP server {name} says: {}", said(&line));
        } else {
            tracing::debug!("MCP server {name} says: {}", said(&line));
            last.truncate(LINES_SHOWN - 1);
            last.push_front(line);
        }
    }
    last.iter().rev().for_each(|line| tracing::info!("MCP server {name} said last: {}", said(line)));
}

//! The two parts that this program plays when it is started by itself: the tether that ties a process to its
//! node, and the first process of a sandbox.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::thread;

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind, mount_change, mount_remount};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

const TETHER: &str = "--tether-to";
const SHIELD: &str = "--shield-devices-and-tether-to";
const INIT: &str = "--sandbox-init";
/// Where a sandbox has this program, and the proxy's socket if it has a network.
pub const PROGRAM: &str = "/run/steward";
pub const SOCKET: &str = "/run/proxy/socket";
/// Where commands find the proxy, on the sandbox's own loopback.
pub const PROXY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 31280);

/// Plays the part that the arguments name, if they name one. A program that makes sandboxes calls this first.
pub fn helper() -> Option<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let played = match &args[..] {
        [part, node, program, args @ ..] if part == TETHER => tether(node, program, args),
        [part, node, program, args @ ..] if part == SHIELD => shield_devices()
            .map_err(|error| {
                io::Error::other(format!("cannot keep devices from root ({error}); run as another user"))
            })
            .and_then(|()| tether(node, program, args)),
        [part, file_size, processes, program, args @ ..] if part == INIT => {
            init(file_size, processes, program, args)
        }
        _ => return None,
    };
    Some(played.unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(126)
    }))
}

/// A command with an empty environment, which is killed when the thread that starts it ends.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    playing(TETHER, program.as_ref())
}

/// As [`tethered`], for root. A sandbox is given the machine's own `/dev/null` and the like, whose owner could
/// change their mode for everyone. This command has them mounted read-only, which leaves them usable.
pub fn shielding_devices(program: impl AsRef<OsStr>) -> Command {
    playing(SHIELD, program.as_ref())
}

fn playing(part: &str, program: &OsStr) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.env_clear().process_group(0).arg(part).arg(std::process::id().to_string()).arg(program);
    command
}

/// What a sandbox starts, before the command itself.
pub fn init_args(file_size: u64, processes: u64) -> [String; 4] {
    [PROGRAM.into(), INIT.into(), file_size.to_string(), processes.to_string()]
}

fn tether(node: &OsStr, program: &OsStr, args: &[OsString]) -> io::Result<ExitCode> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Pid::from_raw(number(node)?) {
        return Err(io::Error::other("its node is gone"));
    }
    // Should the machine run out of memory, the kernel picks this before the node or the database.
    std::fs::write("/proc/self/oom_score_adj", "1000")?;
    Err(cannot_start(program, Command::new(program).args(args).exec()))
}

fn shield_devices() -> io::Result<()> {
    #[expect(deprecated, reason = "it is unsound only for the table of open files")]
    rustix::thread::unshare(UnshareFlags::NEWNS)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"] {
        mount_bind(device, device)?;
        mount_remount(
            device,
            MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NOEXEC,
            "",
        )?;
    }
    Ok(())
}

/// When this process ends, all others in the sandbox end with it.
fn init(file_size: &OsStr, processes: &OsStr, program: &OsStr, args: &[OsString]) -> io::Result<ExitCode> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    for (resource, most) in
        [(Resource::Fsize, number(file_size)?), (Resource::Nproc, number(processes)?), (Resource::Core, 0)]
    {
        let most = Some(process::getrlimit(resource).maximum.map_or(most, |inherited| inherited.min(most)));
        process::setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    // Under gVisor one of two streams that share a pipe starts out non-blocking, and fails when that is full.
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        fcntl_setfl(stream, fcntl_getfl(stream)? - OFlags::NONBLOCK)?;
    }
    if std::fs::exists(SOCKET)? {
        let listener = TcpListener::bind(PROXY)?;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // A client that cannot be served sees its connection close.
                let _ = thread::Builder::new().spawn(move || relay(&client));
            }
        });
    }
    let command = Command::new(program).args(args).spawn().map_err(|error| cannot_start(program, error))?;
    loop {
        if let Some((ended, status)) = process::wait(WaitOptions::empty())?
            && ended == Pid::from_child(&command)
        {
            let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            return Ok(ExitCode::from(code.unwrap_or(1) as u8));
        }
    }
}

fn relay(mut client: &TcpStream) -> io::Result<()> {
    let proxy = UnixStream::connect(SOCKET)?;
    thread::scope(|scope| {
        let mut proxy = &proxy;
        thread::Builder::new().spawn_scoped(scope, move || {
            let _ = io::copy(&mut client, &mut proxy);
            proxy.shutdown(Shutdown::Write)
        })?;
        let _ = io::copy(&mut proxy, &mut client);
        client.shutdown(Shutdown::Both)
    })
}

fn number<T: std::str::FromStr>(text: &OsStr) -> io::Result<T> {
    text.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

fn cannot_start(program: &OsStr, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", program.display()))
}

//! Git outside the sandbox: a bare repository that only the runtime writes to, and that talks to the remote.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use steward_api::{Fault, Remote};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::domain::text::cut;
use crate::workspace::site::make_private;

/// Where it keeps the base branch, and the branch or pull request that is worked on.
pub const BASE: &str = "refs/heads/base";
pub const WORK: &str = "refs/heads/work";

const LONGEST: Duration = Duration::from_secs(10 * 60);
/// More than any patch that is kept, so that one that is cut short here is not.
const MOST_OUTPUT: u64 = 2 * super::LARGEST_PATCH;
/// What it takes from the node's environment.
const INHERITED: [&str; 8] = [
    "PATH",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
];
const SETTINGS: [(&str, &str); 9] = [
    ("core.hooksPath", "/dev/null"),
    ("protocol.allow", "never"),
    ("protocol.https.allow", "always"),
    ("protocol.http.allow", "always"),
    // The token would follow.
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub struct Mirror {
    dir: PathBuf,
    remote: Remote,
    stop: CancellationToken,
}

struct Said {
    ok: bool,
    out: String,
    err: String,
}

impl Mirror {
    pub async fn open(dir: PathBuf, remote: Remote, stop: CancellationToken) -> Result<Self> {
        make_private(&dir)?;
        let mirror = Self { dir, remote, stop };
        mirror.git(&["init", "--quiet", "--bare", "--template="]).await?;
        Ok(mirror)
    }

    /// The commit that a branch of the remote is at, if it exists.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        let reference = format!("refs/heads/{branch}");
        let listed = self.ask_remote(&["ls-remote", &self.remote.url, &reference]).await?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, name)| *name == reference).map(|(commit, _)| commit.into()))
    }

    /// Fetches a reference of the remote as one of its own, and gives its commit.
    pub async fn fetch(&self, theirs: &str, ours: &str) -> Result<String> {
        self.ask_remote(&["fetch", "--quiet", "--no-tags", &self.remote.url, &format!("+{theirs}:{ours}")])
            .await?;
        self.git(&["rev-parse", ours]).await
    }

    /// Takes in a pack from a sandbox, which must be well formed and lack nothing that it refers to.
    pub async fn unpack(&self, pack: File) -> Result<()> {
        let said = self.run(&["index-pack", "--strict", "--stdin"], pack.into(), &self.stop).await?;
        if said.ok { Ok(()) } else { bail!("its commits are not well formed: {}", said.err) }
    }

    /// The text of a file at a reference, if there is one. A link is followed, but not out of the repository.
    pub async fn file(&self, reference: &str, path: &str) -> Result<Option<String>> {
        let mut name = tempfile::tempfile_in(&self.dir)?;
        writeln!(name, "{reference}:{path}").and_then(|()| name.rewind())?;
        let args = ["cat-file", "--batch=%(objecttype)", "--follow-symlinks"];
        Ok(self.run(&args, name.into(), &self.stop).await?.out.strip_prefix("blob\n").map(String::from))
    }

    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(self.run(&["merge-base", "--is-ancestor", ancestor, commit], Stdio::null(), &self.stop).await?.ok)
    }

    /// The remote takes it only if that loses nothing. Once it has left it is not stopped.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let args = ["push", "--porcelain", &self.remote.url, &format!("{commit}:refs/heads/{branch}")];
        let pushed = self.run(&args, Stdio::null(), &CancellationToken::new()).await;
        let said = pushed.map_err(|error| Fault::Unknown(format!("{error:#}")))?;
        let rejection = said.out.lines().find(|line| line.starts_with('!') && line.contains("rejected]"));
        match rejection.and_then(|line| line.rsplit('\t').next()) {
            _ if said.ok => Ok(()),
            Some(why) => bail!("the remote did not take it: {why}\n{}", said.err),
            None if is_refusal(&said.err) => bail!("the remote did not take it: {}", said.err),
            None => Err(Fault::Unknown(said.err).into()),
        }
    }

    /// Runs git on what is here, and gives what it printed.
    pub async fn git(&self, args: &[&str]) -> Result<String> {
        let said = self.run(args, Stdio::null(), &self.stop).await?;
        if said.ok { Ok(said.out) } else { bail!("git {} failed: {}", args[0], said.err) }
    }

    async fn ask_remote(&self, args: &[&str]) -> Result<String> {
        match self.run(args, Stdio::null(), &self.stop).await? {
            said if said.ok => Ok(said.out),
            said if is_refusal(&said.err) => bail!("git {} failed: {}", args[0], said.err),
            said => Err(Fault::retry(said.err).into()),
        }
    }

    /// The token is in git's environment, where other users cannot read it, and in no file.
    async fn run(&self, args: &[&str], input: Stdio, stop: &CancellationToken) -> Result<Said> {
        let mut command = Command::from(steward_sandbox::tethered("git"));
        let header = format!("Authorization: {}", self.remote.authorization);
        for (at, (key, value)) in SETTINGS.into_iter().chain([("http.extraHeader", &*header)]).enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{at}"), key).env(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        let mut child = command
            .env("GIT_CONFIG_COUNT", (SETTINGS.len() + 1).to_string())
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOC_LIMIT", "1g")])
            .envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("GIT_DIR", &self.dir)
            .current_dir(&self.dir)
            .args(args)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (out, err) = (text_of(child.stdout.take()), text_of(child.stderr.take()));
        let finished = tokio::time::timeout(LONGEST, async { tokio::try_join!(child.wait(), out, err) });
        let finished = stop.run_until_cancelled(finished).await.context("it was stopped")?;
        let (status, out, err) = finished.with_context(|| format!("git {} took too long", args[0]))??;
        Ok(Said { ok: status.success(), out, err: cut(&err, 2000) })
    }
}

async fn text_of(stream: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream).take(MOST_OUTPUT).read_to_end(&mut bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}

/// Whether the remote answered, and said no.
fn is_refusal(error: &str) -> bool {
    let signs = [
        "not found",
        "couldn't find remote ref",
        "could not read Username",
        "Authentication failed",
        "certificate",
    ];
    let statuses = ["error: 30", "error: 400", "error: 403", "error: 404", "error: 413", "error: 422"];
    signs.iter().chain(&statuses).any(|sign| error.contains(sign))
}

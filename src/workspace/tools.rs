//! The `workspace.*` and `git.*` tools.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{
    Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args,
};
use tokio_util::sync::CancellationToken;

use super::Errand;
use super::command::{RUN, RunArgs};
use super::files::{CollectArgs, EditArgs, ReadArgs, SearchArgs, WriteArgs};
use super::git::{self, CheckoutArgs, CommitArgs, PushArgs};
use super::site::Site;
use super::visit::Visit;
use crate::domain::action::ActionState;
use crate::domain::text::{block, revealed};

pub const RESET: &str = "workspace.reset";
/// The key of a result that says what went wrong. The rest of it is still worth reading.
pub const TROUBLE: &str = "trouble";
/// How often an action under way checks whether it was stopped.
const STOP_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Run,
    Read,
    Search,
    Write,
    Edit,
    Collect,
    Reset,
    Checkout,
    Commit,
    Push,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoArgs {}

impl Verb {
    pub const ALL: [Self; 10] = {
        use Verb::*;
        [Run, Read, Search, Write, Edit, Collect, Reset, Checkout, Commit, Push]
    };

    fn spec(self) -> Spec {
        use {Recovery::*, Risk::*};
        let spec = match self {
            Self::Run => Spec::new::<RunArgs>(
                RUN,
                "Run a shell command in a sandbox, in /workspace. Files there last; processes and /tmp end with \
                 the command. There is no network but for the hosts that you are allowed.",
                Sandbox,
                Fail,
            ),
            Self::Read => {
                Spec::new::<ReadArgs>("workspace.read", "Read a text file in your workspace.", Read, Safe)
            }
            Self::Search => {
                let description = "Find lines in the files of your workspace, or list the files.";
                Spec::new::<SearchArgs>("workspace.search", description, Read, Safe)
            }
            Self::Write => {
                let description = "Create or replace a file in your workspace.";
                Spec::new::<WriteArgs>("workspace.write", description, Sandbox, Safe)
            }
            Self::Edit => Spec::new::<EditArgs>(
                "workspace.edit",
                "Replace text in a file in your workspace.",
                Sandbox,
                Fail,
            ),
            Self::Collect => {
                let description = "Keep a file from your workspace as an artifact, which a reply can carry.";
                Spec::new::<CollectArgs>("workspace.collect", description, Read, Safe)
            }
            Self::Reset => Spec::new::<NoArgs>(RESET, "Delete everything in your workspace.", Sandbox, Safe),
            Self::Checkout => Spec::new::<CheckoutArgs>(
                "git.checkout",
                "Fetch a repository, a branch or a pull request into your workspace, or bring it up to date. \
                 Gives the repository's AGENTS.md. Commands can use git, but cannot fetch or push.",
                Sandbox,
                Safe,
            ),
            Self::Commit => {
                Spec::new::<CommitArgs>("git.commit", "Commit all changes in your workspace.", Sandbox, Fail)
            }
            Self::Push => Spec::new::<PushArgs>(
                "git.push",
                "Push your workspace's latest commit to a branch, other than the default one. It never forces.",
                Write,
                Safe,
            ),
        };
        // What a command may tell a host is ruled on by its allow-list.
        Spec { discloses: self == Self::Push, ..spec }
    }
}

#[derive(Clone)]
pub struct WorkspaceTool {
    verb: Verb,
    spec: Arc<Spec>,
    site: Arc<Site>,
    /// None where it only describes itself.
    errand: Option<Arc<Errand>>,
}

impl WorkspaceTool {
    pub fn new(verb: Verb, site: Arc<Site>) -> Self {
        Self { verb, spec: Arc::new(verb.spec()), site, errand: None }
    }

    pub fn on(&self, errand: Errand) -> Self {
        Self { errand: Some(Arc::new(errand)), ..self.clone() }
    }

    fn errand(&self) -> Result<Arc<Errand>, Fault> {
        self.errand.clone().ok_or_else(|| Fault::refused("only an agent's task has a workspace"))
    }

    /// Does the work of a visit in a task of its own, so that a caller who gives up stops it and does not drop it:
    /// the workspace stays locked until its sandbox is gone.
    async fn visiting<T: Send + 'static, Work: Future<Output = Result<T>> + Send>(
        &self,
        stop: CancellationToken,
        work: impl FnOnce(Visit) -> Work + Send + 'static,
    ) -> Result<T, Fault> {
        let (site, errand, _stops_with_this) = (self.site.clone(), self.errand()?, stop.clone().drop_guard());
        let visit = tokio::spawn(async { work(Visit::begin(site, errand, stop).await?).await });
        visit.await.map_err(|panic| Fault::Unknown(panic.to_string()))?.map_err(fault)
    }
}

#[async_trait]
impl Tool for WorkspaceTool {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(match self.verb {
            Verb::Checkout => vec![parse_args::<CheckoutArgs>(args)?.repo.0],
            Verb::Push => vec![parse_args::<PushArgs>(args)?.resource()],
            _ => Vec::new(),
        })
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let text = match self.verb {
            Verb::Push => {
                let args = parse_args(args)?;
                return self.visiting(CancellationToken::new(), async |it| it.preview_push(args).await).await;
            }
            Verb::Run => {
                let RunArgs { command, disclose } = parse_args(args)?;
                let reach =
                    if disclose { ", able to send what it holds to the hosts on its list" } else { "" };
                format!("Run a command in a sandbox{reach}\n\n{}", block(&revealed(&command)))
            }
            _ => format!(
                "Call `{}` in a sandbox\n\n{}",
                self.spec.name,
                block(&revealed(&format!("{args:#}")))
            ),
        };
        Ok(Preview { text, pin: None })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (verb, call, attempt, stop) =
            (self.verb, call.clone(), attempt.clone(), CancellationToken::new());
        tokio::spawn(stop.clone().run_until_cancelled_owned(stop_when_told(self.errand()?, stop.clone())));
        let work = async move |mut visit: Visit| {
            let done = perform(&mut visit, verb, &call, &attempt).await;
            let notes = visit.end(!done.as_ref().is_ok_and(|result| result.get(TROUBLE).is_none())).await?;
            match done {
                Ok(result) if notes.is_empty() => Ok(result),
                Ok(mut result) => {
                    result["notes"] = notes.into();
                    Ok(result)
                }
                Err(error) => match fault(error) {
                    Fault::Refused(why) if !notes.is_empty() => Ok(json!({ TROUBLE: why, "notes": notes })),
                    other => Err(other.into()),
                },
            }
        };
        self.visiting(stop, work).await.map(Receipt::from)
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        match self.verb {
            Verb::Push => {
                git::observe_push(&self.site, &*self.errand()?, parse_args(&call.args)?).await.map_err(fault)
            }
            _ => Ok(Seen::CannotTell),
        }
    }

    fn inverse(&self, call: &Call) -> Option<Inverse> {
        call.receipt.as_ref().filter(|_| self.verb == Verb::Push).and_then(git::undo_push)
    }
}

async fn perform(visit: &mut Visit, verb: Verb, call: &Call, attempt: &Attempt) -> Result<Value> {
    let args = &call.args;
    match verb {
        Verb::Run => visit.command(parse_args(args)?).await,
        Verb::Read => visit.read(parse_args(args)?),
        Verb::Search => visit.search(parse_args(args)?).await,
        Verb::Write => visit.write(parse_args(args)?).await,
        Verb::Edit => visit.edit(parse_args(args)?).await,
        Verb::Collect => visit.collect(parse_args(args)?).await,
        // The visit began with a new one.
        Verb::Reset => Ok(json!({ "files": 0 })),
        Verb::Checkout => visit.checkout(parse_args(args)?).await,
        Verb::Commit => visit.commit(parse_args(args)?).await,
        Verb::Push => visit.push(parse_args(args)?, call.pin.as_ref(), attempt).await,
    }
}

/// The word may come from any node: its task was stopped, or this node was taken for dead.
async fn stop_when_told(errand: Arc<Errand>, stop: CancellationToken) {
    loop {
        tokio::time::sleep(STOP_POLL).await;
        let look = async { errand.store.begin("workspace.watch").await?.action(errand.action.id).await };
        // If the database cannot say, the work is still worth finishing.
        if look.await.ok().flatten().is_some_and(|action| action.stopped || action.state != ActionState::Sent)
        {
            return stop.cancel();
        }
    }
}

fn fault(error: anyhow::Error) -> Fault {
    match error.downcast_ref::<Fault>() {
        Some(fault) => fault.clone(),
        None if error.is::<sqlx::Error>() => Fault::Unknown(format!("{error:#}")),
        None => Fault::Refused(format!("{error:#}")),
    }
}

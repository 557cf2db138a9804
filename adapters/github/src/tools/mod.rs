//! What agents can do on GitHub. Each tool is the type of its arguments.

mod alerts;
mod anchor;
mod branches;
mod checks;
mod code;
mod dispatch;
mod excerpt;
mod merge;
mod pin;
mod pulls;
mod read;
mod release;
mod review;
mod search;
mod sets;
mod state;
mod writing;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use steward_api::{
    Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args,
};

use crate::CHANNEL;
use crate::config::GitHub;
use crate::json::time;

/// How much earlier than a call GitHub may stamp its effect: its times are whole seconds, by its own clock.
const DRIFT: TimeDelta = TimeDelta::seconds(3);

pub fn all(github: &Arc<GitHub>) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<read::ReadIssue>(github),
        tool::<read::ReadPull>(github),
        tool::<code::ReadDiff>(github),
        tool::<code::ReadFile>(github),
        tool::<checks::ReadChecks>(github),
        tool::<checks::ReadLog>(github),
        tool::<alerts::ReadAlert>(github),
        tool::<release::ReadReleases>(github),
        tool::<search::Search>(github),
        tool::<writing::Comment>(github),
        tool::<writing::DeleteComment>(github),
        tool::<sets::Edit<sets::Labels>>(github),
        tool::<sets::Edit<sets::Assignees>>(github),
        tool::<sets::Edit<sets::Reviewers>>(github),
        tool::<writing::OpenIssue>(github),
        tool::<state::CloseIssue>(github),
        tool::<state::ReopenIssue>(github),
        tool::<pulls::OpenPull>(github),
        tool::<pulls::UpdatePull>(github),
        tool::<state::ClosePull>(github),
        tool::<state::ReopenPull>(github),
        tool::<review::Review>(github),
        tool::<review::Approve>(github),
        tool::<checks::WriteCheck>(github),
        tool::<branches::CreateBranch>(github),
        tool::<branches::DeleteBranch>(github),
        tool::<merge::Merge>(github),
        tool::<dispatch::Dispatch>(github),
        tool::<release::CreateRelease>(github),
    ]
}

/// [`Tool`], with its arguments read.
#[async_trait]
trait Operation: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const VERB: &str;
    const DESCRIPTION: &str;
    const RISK: Risk;
    /// Whether others come to read words from its arguments.
    const DISCLOSES: bool = !matches!(Self::RISK, Risk::Read);
    const RECOVERY: Recovery;
    const UNDOABLE: bool = false;
    /// A path that counts against the same rate limit as its requests.
    const QUOTA: &str = "/repos";

    /// Refuses arguments that can never work, so that nobody is asked to approve them.
    fn resource(&self) -> Result<String, Fault>;

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;

    /// This and `observe` are given as they are for a read.
    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("{} of {}", Self::VERB.replace('_', " the "), self.resource()?))
    }

    async fn observe(&self, _: &GitHub, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }

    fn inverse(&self, _receipt: &Value) -> Option<Inverse> {
        None
    }
}

struct Typed<O> {
    github: Arc<GitHub>,
    spec: Spec,
    operation: PhantomData<O>,
}

fn tool<O: Operation>(github: &Arc<GitHub>) -> Arc<dyn Tool> {
    let spec = Spec::new::<O>(&format!("{CHANNEL}.{}", O::VERB), O::DESCRIPTION, O::RISK, O::RECOVERY);
    let spec = Spec { discloses: O::DISCLOSES, undoable: O::UNDOABLE, ..spec };
    Arc::new(Typed::<O> { github: github.clone(), spec, operation: PhantomData })
}

fn checked<O: Operation>(args: &Value) -> Result<O, Fault> {
    let operation: O = parse_args(args)?;
    operation.resource()?;
    Ok(operation)
}

#[async_trait]
impl<O: Operation> Tool for Typed<O> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(vec![parse_args::<O>(args)?.resource()?])
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        checked::<O>(args)?.preview(&self.github).await
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        checked::<O>(&call.args)?.perform(&self.github, call, attempt).await
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        checked::<O>(&call.args)?.observe(&self.github, call).await
    }

    fn inverse(&self, call: &Call) -> Option<Inverse> {
        checked::<O>(&call.args).ok()?.inverse(call.receipt.as_ref()?)
    }

    fn allowance(&self) -> Option<u64> {
        self.github.client.allowance(O::QUOTA)
    }
}

/// A preview with nothing to pin.
fn plain(text: String) -> Result<Preview, Fault> {
    Ok(Preview { text, pin: None })
}

fn require(holds: bool, otherwise: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Refused(format!("invalid arguments: {otherwise}"))) }
}

fn check_title(title: &str) -> Result<(), Fault> {
    require((1..=256).contains(&title.trim().chars().count()), "`title` has 1 to 256 characters")
}

fn inverse<O: Operation>(args: Value) -> Option<Inverse> {
    Some(Inverse { tool: format!("{CHANNEL}.{}", O::VERB), args })
}

/// Whether what GitHub stamped so can be the call's doing.
fn is_since(call: &Call, stamp: &Value) -> bool {
    time(stamp).is_some_and(|time| time >= call.sent_at - DRIFT)
}

/// All of a text, set off so that none of it passes for the words of the request around it.
fn quoted(text: &str) -> String {
    text.split(['\n', '\r']).map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

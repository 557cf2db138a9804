//! What agents can do on GitHub. Each tool is the type of its arguments.

mod excerpt;
mod merge;
mod read;
mod search;
mod write;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args};

use crate::CHANNEL;
use crate::config::GitHub;

pub fn all(github: &Arc<GitHub>) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<read::ReadIssue>(github),
        tool::<read::ReadPull>(github),
        tool::<search::Search>(github),
        tool::<write::Comment>(github),
        tool::<write::Label>(github),
        tool::<write::OpenIssue>(github),
        tool::<write::CloseIssue>(github),
        tool::<merge::Merge>(github),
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

    /// Refuses arguments that can never work, so that nobody is asked to approve them.
    fn resource(&self) -> Result<String, Fault>;
    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault>;
    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;
    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault>;
}

struct Typed<O> {
    github: Arc<GitHub>,
    spec: Spec,
    operation: PhantomData<O>,
}

fn tool<O: Operation>(github: &Arc<GitHub>) -> Arc<dyn Tool> {
    let spec = Spec::new::<O>(&format!("{CHANNEL}.{}", O::VERB), O::DESCRIPTION, O::RISK, O::RECOVERY);
    let spec = Spec { discloses: O::DISCLOSES, ..spec };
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
}

/// A preview with nothing to pin.
fn plain(text: String) -> Result<Preview, Fault> {
    Ok(Preview { text, pin: None })
}

fn require(holds: bool, otherwise: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Refused(format!("invalid arguments: {otherwise}"))) }
}

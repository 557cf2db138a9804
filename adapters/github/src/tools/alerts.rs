//! Reading a security alert.

use std::num::NonZeroU64;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use steward_api::{Attempt, Audience, Call, Fault, Receipt, Recovery, Risk};

use super::Operation;
use crate::commits::Hands;
use crate::config::GitHub;
use crate::events::Scanner;
use crate::json::{text, trim};
use crate::name::Repo;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadAlert {
    repo: Repo,
    scanner: Scanner,
    number: NonZeroU64,
}

#[async_trait]
impl Operation for ReadAlert {
    const VERB: &str = "read_alert";
    const DESCRIPTION: &str = "Read a security alert. A leaked secret itself is never shown.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.scanner.resource(&self.repo, self.number.get()))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let path = format!("{}/{}", self.scanner.path(), self.number);
        let mut data = github.client.at(&self.repo).get(&path).await?;
        trim(&mut data);
        // A finding quotes the code that it was made in.
        let Hands { authors, traces } = match text(&data["most_recent_instance"]["commit_sha"]) {
            "" => Hands::default(),
            commit => github.hands_in(&self.repo, commit, None).await?,
        };
        Ok(Receipt { data, authors, audience: Audience::Team, traces })
    }
}

//! One tool of a server.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult};
use serde_json::Value;
use steward_api::{
    Account, Attempt, Audience, Author, Call, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Standing,
    Tool, Trust,
};

use crate::connection::Connection;
use crate::server::Line;
use crate::{CHANNEL, fault, result};

const LARGEST_ARGUMENTS: usize = 1 << 20;
/// How often a server may ask to be called again with the state that it handed back.
const MOST_ROUNDS: usize = 10;

pub struct Remote {
    pub spec: Spec,
    /// What its server calls it.
    pub own: String,
    pub line: Arc<Line>,
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Nothing is known of what its arguments mean, so it touches itself: the place `SERVER:TOOL`.
    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        if args.to_string().len() > LARGEST_ARGUMENTS {
            return Err(Fault::Refused(format!("the arguments are over {} MiB", LARGEST_ARGUMENTS >> 20)));
        }
        Ok(Vec::from_iter(self.spec.name.split_once('.').map(|(_, verb)| verb.into())))
    }

    /// It has none of the server's words, which could tell an approver anything.
    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let args = format!("{args:#}");
        let fence = "`".repeat(args.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
        Ok(Preview { text: format!("call `{}`\n\n{fence}json\n{args}\n{fence}", self.spec.name), pin: None })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let told = |why: String| format!("MCP server {}: {why}", self.line.settings.name);
        // The ledger tries a read again by itself.
        let is_last_try = self.spec.risk == Risk::Read && self.spec.recovery == Recovery::Never;
        self.call(&call.args, attempt).await.map_err(|fault| match fault {
            Fault::Retry { after, why } => Fault::Retry { after, why: told(why) },
            Fault::Unknown(why) if !is_last_try => Fault::Unknown(told(why)),
            Fault::Partial(why) => Fault::Partial(told(why)),
            other => Fault::Refused(told(other.to_string())),
        })
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}

impl Remote {
    async fn call(&self, args: &Value, attempt: &Attempt) -> Result<Receipt, Fault> {
        let settings = &*self.line.settings;
        let connection = self.line.connection(attempt).await?;
        attempt.depart()?;
        // A call that is dropped tells the server to give up.
        let outcome = tokio::time::timeout(settings.timeout, self.exchange(&connection, args)).await;
        let late = || format!("no answer came in {}", humantime::format_duration(settings.timeout));
        let result =
            outcome.unwrap_or_else(|_| Err(Fault::Unknown(late()))).inspect_err(|_| self.line.check())?;

        let is_error = result.is_error == Some(true);
        let mut data = result::data(result, &settings.secrets);
        if is_error && self.spec.risk > Risk::Read {
            let words = data["text"].as_str().map_or_else(|| data.to_string(), String::from);
            let words = crate::clip(words.trim(), fault::LONGEST_QUOTE);
            return Err(match self.spec.recovery {
                Recovery::Safe => Fault::Refused(format!("the tool reported an error: {words}")),
                _ => Fault::Partial(format!(
                    "the tool may have done some of its work, and reported an error: {words}"
                )),
            });
        } else if is_error {
            // Like a page that is not found, it is an answer, and so has an author and an audience.
            data["is_error"] = true.into();
        }
        let account =
            Account { channel: CHANNEL.into(), id: settings.name.clone(), name: settings.name.clone() };
        let standing = if settings.trust == Trust::Member { Standing::Member } else { Standing::Outsider };
        Ok(Receipt { authors: vec![Author { account, standing }], audience: Audience::Team, ..data.into() })
    }

    async fn exchange(&self, connection: &Connection, args: &Value) -> Result<CallToolResult, Fault> {
        let arguments = args.as_object().cloned().unwrap_or_default();
        let mut request = CallToolRequestParams::new(self.own.clone()).with_arguments(arguments);
        for round in 0..MOST_ROUNDS {
            let response = connection.peer.call_tool_once(request.clone()).await;
            match response.map_err(|error| fault::of_request(error, &self.line.settings)) {
                Ok(CallToolResponse::Complete(result)) => return Ok(result),
                Ok(CallToolResponse::InputRequired(more)) => {
                    if more.input_requests.is_some_and(|asked| !asked.is_empty()) {
                        return Err(Fault::refused(
                            "the tool asks for input during the call, which Steward never gives",
                        ));
                    }
                    request.request_state = Some(more.request_state.ok_or_else(unfinished)?);
                }
                Err(fault) if round == 0 => return Err(fault),
                Err(fault) => return Err(Fault::Unknown(fault.to_string())),
                Ok(_) => break,
            }
            tokio::time::sleep(std::time::Duration::from_millis(50 << round)).await;
        }
        Err(unfinished())
    }
}

fn unfinished() -> Fault {
    Fault::Unknown("it took the call and gave no result".into())
}

//! What the SDK's errors mean for the caller.
//!
//! These faults reach people's notices too, so they quote a server only if it is trusted. Other words go to the log.

use std::error::Error;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use steward_api::{Fault, Trust};

use crate::clip;
use crate::config::Settings;
use crate::connection::LARGEST_MESSAGE;

pub const LONGEST_QUOTE: usize = 2000;
/// With these a server turns a request away before it runs it.
const TURNED_AWAY: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];

/// Says what happened, with the server's words about it where they may be shown.
pub fn quoting(what: &str, words: &str, settings: &Settings) -> String {
    let (name, words) = (&settings.name, settings.secrets.hide(words));
    let words = clip(words.trim(), LONGEST_QUOTE);
    if settings.trust == Trust::Member {
        return format!("{what}: {words}");
    }
    tracing::warn!("MCP server {name}: {what}: {words:?}");
    format!("{what}; its words are a stranger's, and are in the node's log")
}

/// For a request that may have changed something.
pub fn of_request(error: ServiceError, settings: &Settings) -> Fault {
    match error {
        ServiceError::McpError(error) => {
            let why = quoting(&format!("it answered with error {}", error.code.0), &error.message, settings);
            if TURNED_AWAY.contains(&error.code) { Fault::Refused(why) } else { Fault::Unknown(why) }
        }
        ServiceError::TransportSend(error) => of_transport(&error),
        ServiceError::TransportClosed => Fault::Unknown("it went away before it answered".into()),
        ServiceError::ResponseTooLarge { .. } => too_large(),
        other => Fault::Unknown(quoting("its answer cannot be read", &other.to_string(), settings)),
    }
}

pub fn of_greeting(error: ClientInitializeError, settings: &Settings) -> Fault {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => of_greeting(*fallback, settings),
        ClientInitializeError::TransportError { error, .. } => of_transport(&error),
        ClientInitializeError::ConnectionClosed(_) => Fault::retry("it went away before it answered"),
        other => Fault::retry(quoting("it does not speak MCP as expected", &other.to_string(), settings)),
    }
}

fn of_transport(error: &DynamicTransportError) -> Fault {
    let Some(error) = error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() else {
        return Fault::Unknown("it went away before it answered".into());
    };
    let denied = || Fault::refused("it does not accept the credentials; check its `token` or `headers`");
    match error {
        StreamableHttpError::Client(error) if error.is_connect() => {
            Fault::retry(format!("cannot connect to it: {}", cause(error)))
        }
        StreamableHttpError::Client(error) => Fault::Unknown(format!("no answer came: {}", cause(error))),
        StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => denied(),
        StreamableHttpError::HttpStatus(answer) if answer.status == 429 => Fault::Retry {
            after: answer.retry_after.as_ref().and_then(|wait| wait.parse().ok()).map(Duration::from_secs),
            why: "it answered HTTP 429".into(),
        },
        StreamableHttpError::HttpStatus(answer) => {
            Fault::Unknown(format!("it answered HTTP {}", answer.status))
        }
        // The SDK has the status only as text, in front of the body.
        StreamableHttpError::UnexpectedServerResponse(text) => {
            match text.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse::<u16>().ok()) {
                Some(401 | 403) => denied(),
                Some(status @ 400..500) => Fault::Refused(format!("it answered HTTP {status}")),
                Some(status) => Fault::Unknown(format!("it answered HTTP {status}")),
                None => Fault::Unknown("its answer is not MCP".into()),
            }
        }
        StreamableHttpError::ReservedHeaderConflict(name) => {
            Fault::Refused(format!("the header `{name}` is the protocol's own; take it out of `headers`"))
        }
        StreamableHttpError::SessionExpired => Fault::Unknown("its session ended during the call".into()),
        StreamableHttpError::ResponseBodyTooLarge { .. } => too_large(),
        _ => Fault::Unknown("its answer broke off, or is not MCP".into()),
    }
}

fn too_large() -> Fault {
    Fault::Unknown(format!("its answer is over {} MiB", LARGEST_MESSAGE >> 20))
}

/// The innermost, which is without the URL.
fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(error.source(), |error| (*error).source());
    chain.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

//! What the SDK's errors mean for the caller.

use std::time::SystemTime;

use matrix_sdk::ruma::api::error::{ErrorKind, RetryAfter};
use matrix_sdk::{Error, HttpError};
use steward_api::Fault;

/// For a request that may have changed something.
pub fn of_write(error: impl Into<Error>) -> Fault {
    let error = error.into();
    let why = format!("Matrix: {error}");
    if let Some(ErrorKind::LimitExceeded(limit)) = error.client_api_error_kind() {
        let after = limit.retry_after.and_then(|after| match after {
            RetryAfter::Delay(delay) => Some(delay),
            RetryAfter::DateTime(time) => time.duration_since(SystemTime::now()).ok(),
        });
        return Fault::Retry { after, why };
    }
    let never_left = |http: &HttpError| matches!(http, HttpError::Reqwest(error) if error.is_connect());
    match (error.as_client_api_error().map(|answer| answer.status_code.as_u16()), &error) {
        // The listener meets the same 401, and logs in again.
        (Some(401 | 408 | 429), _) => Fault::retry(why),
        (Some(400..500), _) | (_, Error::WrongRoomState(_)) => Fault::Refused(why),
        (_, Error::Http(http)) if never_left(http) => Fault::retry(why),
        _ => Fault::Unknown(why),
    }
}

/// For a request that is safe to repeat.
pub fn of_read(error: impl Into<Error>) -> Fault {
    match of_write(error) {
        Fault::Unknown(why) => Fault::retry(why),
        fault => fault,
    }
}

/// Takes the homeserver's "no" for an answer.
pub fn optional<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>, Fault> {
    match result.map_err(of_read) {
        Err(Fault::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

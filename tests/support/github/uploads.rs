//! Files that people drop into comments. The emulator has none, so these are the stand-in's own.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::GitHub;
use super::front::{Arrived, Front};
use crate::support::unique;

const SIGNATURE: &str = "v=1&jwt=signed";

#[derive(Clone)]
pub enum Upload {
    File { media_type: String, bytes: Vec<u8>, private: bool },
    Redirect(String),
}

impl GitHub {
    /// Gives its URL. In a private repository a picture opens by its signed URL, and a file to a token.
    pub async fn upload(&self, name: &str, media_type: &str, bytes: &[u8]) -> String {
        let private = self.get("").await["private"] == true;
        self.keep(name, Upload::File { media_type: media_type.into(), bytes: bytes.into(), private })
    }

    /// An upload that GitHub answers with a redirect.
    pub fn upload_leading_to(&self, name: &str, url: &str) -> String {
        self.keep(name, Upload::Redirect(url.into()))
    }

    fn keep(&self, name: &str, upload: Upload) -> String {
        let path = format!("/user-attachments/files/{}/{name}", unique(""));
        self.front.notes().uploads.insert(path.clone(), upload);
        format!("{}{path}", self.front.origin)
    }
}

impl Front {
    /// The pictures of a body, as `body_html` has them.
    pub fn render(&self, body: &str) -> String {
        let notes = self.notes();
        let pictures = notes.uploads.keys().filter(|path| path.ends_with(".png") && body.contains(*path));
        pictures
            .map(|path| format!("<img src=\"{}{path}?{}\">", self.origin, SIGNATURE.replace('&', "&amp;")))
            .collect()
    }
}

pub async fn serve(State(front): State<Arc<Front>>, uri: Uri, headers: HeaderMap) -> Response {
    let token = headers.get("authorization").map(|it| it.to_str().unwrap().trim_start_matches("Bearer "));
    let mut notes = front.notes();
    let body = serde_json::json!({ "token": token.is_some() });
    notes.requests.push(Arrived { method: "GET".into(), path: uri.path().into(), body });
    let opens = match uri.path().ends_with(".png") {
        true => uri.query() == Some(SIGNATURE),
        false => token.is_some_and(|token| notes.installation_tokens.contains(token)),
    };
    match notes.uploads.get(uri.path()).cloned() {
        Some(Upload::File { media_type, bytes, private }) if opens || !private => {
            ([("content-type", media_type)], bytes).into_response()
        }
        Some(Upload::Redirect(url)) => Redirect::temporary(&url).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

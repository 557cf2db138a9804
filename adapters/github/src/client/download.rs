//! Follows the API to where it keeps a large file.

use std::time::Duration;

use http::Method;
use reqwest::redirect::Policy;
use steward_api::Fault;
use url::Url;

use super::{Remote, Request, cause, found};

const PATIENCE: Duration = Duration::from_secs(60);

impl Remote<'_> {
    /// The last `most` bytes of the file that a path redirects to, and how many came before them.
    /// The address is signed, so no credential goes there and no fault names it.
    pub async fn download_end(&self, path: &str, most: usize) -> Result<Option<(Vec<u8>, usize)>, Fault> {
        let request = Request { follows: true, ..self.request(Method::GET, path, None) };
        let Some(reply) = found(self.client.call(self.actor(), request).await)? else { return Ok(None) };
        let is_safe =
            |url: &Url| url.scheme() == "https" || url.origin().ascii_serialization() == self.client.origin;
        let url = reply.header("location").filter(|_| reply.status == 302).and_then(|it| Url::parse(it).ok());
        let url = url
            .filter(is_safe)
            .ok_or_else(|| Fault::refused("GitHub gave no secure address for the file"))?;

        let failed = |error: reqwest::Error| {
            Fault::retry(format!("the download failed: {}", cause(&error.without_url())))
        };
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).user_agent("steward");
        let mut response =
            http.timeout(PATIENCE).build().map_err(failed)?.get(url).send().await.map_err(failed)?;
        match response.status().as_u16() {
            200 => {}
            404 => return Ok(None),
            status => return Err(Fault::retry(format!("GitHub's storage answered {status}"))),
        }
        let (mut end, mut skipped) = (std::collections::VecDeque::new(), 0);
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            end.extend(&chunk[..]);
            skipped += end.drain(..end.len().saturating_sub(most)).len();
        }
        Ok(Some((end.into(), skipped)))
    }
}

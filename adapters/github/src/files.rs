//! Fetches what people upload with a comment, from GitHub's own addresses for uploads and from no others.

use std::time::Duration;

use http::{HeaderValue, header};
use percent_encoding::percent_decode_str;
use reqwest::redirect::Policy;
use steward_api::{Attachment, Audience, Author, Standing};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::client::cause;
use crate::config::GitHub;
use crate::events::Change;
use crate::markdown::{self, one_line};
use crate::name::Repo;
use crate::people::audience;

const MAX_FILES: usize = 20;
const MAX_REDIRECTS: usize = 3;
/// For all of a message's files. GitHub waits ten seconds for a webhook's answer.
const PATIENCE: Duration = Duration::from_secs(7);
const UNKNOWN_TYPE: &str = "application/octet-stream";

pub struct Files {
    /// Where people see the pages of this API's GitHub.
    web: Url,
    limit: usize,
    http: OnceCell<reqwest::Client>,
}

/// What opens the uploads of a private repository.
#[derive(Default)]
struct Access {
    /// The comment as GitHub renders it, in which each picture has a signed address.
    html: String,
    authorization: Option<HeaderValue>,
}

impl GitHub {
    /// Never fails: a file that cannot be had comes with the reason.
    pub async fn attachments(&self, change: &Change, author: &Author, body: &str) -> Vec<Attachment> {
        let (files, deadline) = (&self.files, Instant::now() + PATIENCE);
        let uploads = files.uploads(body, &change.repo);
        if uploads.is_empty() {
            return Vec::new();
        }
        let access = timeout_at(deadline, self.access(change, author)).await.unwrap_or_default();
        let (mut attachments, mut room) = (Vec::new(), files.limit);
        for url in uploads.iter().take(MAX_FILES) {
            let name = one_line(&percent_decode_str(last_segment(url)).decode_utf8_lossy())
                .replace(['/', '\\'], "_");
            let mut media_type = UNKNOWN_TYPE.to_owned();
            let download = async {
                let response = files.open(url, &change.repo, &access).await?;
                let declared = response.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
                media_type = one_line(declared.and_then(|it| it.split(';').next()).unwrap_or(UNKNOWN_TYPE));
                files.read(response, room).await
            };
            let content = timeout_at(deadline, download).await;
            let content = content.unwrap_or_else(|_| Err("GitHub did not send it in time".into()));
            room -= content.as_ref().map_or(0, Vec::len);
            attachments.push(Attachment { name, media_type, content: content.map(Into::into) });
        }
        attachments.extend((uploads.len() > MAX_FILES).then(|| Attachment {
            name: format!("{} more files", uploads.len() - MAX_FILES),
            media_type: UNKNOWN_TYPE.into(),
            content: Err(format!("only the first {MAX_FILES} files of a comment are fetched")),
        }));
        attachments
    }

    /// A link may name an upload of any repository. So Steward's access is lent only to members, and only
    /// where what it opens does not become public.
    async fn access(&self, change: &Change, author: &Author) -> Access {
        if audience(&change.payload["repository"]) == Audience::Public || author.standing != Standing::Member
        {
            return Access::default();
        }
        let remote = self.client.at(&change.repo);
        let html = remote.html(&change.path_of_writing()).await.unwrap_or_default();
        Access { html, authorization: remote.authorization().await.ok() }
    }
}

impl Files {
    pub fn new(web: Url, limit: usize) -> Self {
        Self { web, limit, http: OnceCell::new() }
    }

    fn uploads(&self, body: &str, repo: &Repo) -> Vec<Url> {
        let mut uploads = Vec::new();
        for url in markdown::links(body).into_iter().flat_map(Url::parse) {
            if self.is_upload(&url, repo) && !uploads.contains(&url) {
                uploads.push(url);
            }
        }
        uploads
    }

    fn is_upload(&self, url: &Url, repo: &Repo) -> bool {
        let folders =
            ["user-attachments", "storage/user", &format!("{repo}/assets"), &format!("{repo}/files")];
        let path = url.path().to_lowercase();
        let on_the_site = url.origin() == self.web.origin()
            && !path.contains("%2f")
            && folders.iter().any(|folder| path.starts_with(&format!("/{folder}/")));
        let pictures = ["user-images.githubusercontent.com", "private-user-images.githubusercontent.com"];
        on_the_site || self.is_github_com() && secure_host(url).is_some_and(|host| pictures.contains(&host))
    }

    /// Where GitHub may send a download on to.
    fn is_storage(&self, url: &Url) -> bool {
        secure_host(url).is_some_and(|host| {
            let is_bucket = host.starts_with("github-production-") && host.ends_with(".s3.amazonaws.com");
            host.ends_with(&format!(".{}", self.web.host_str().unwrap_or_default()))
                || self.is_github_com() && (is_bucket || host.ends_with(".githubusercontent.com"))
        })
    }

    fn is_github_com(&self) -> bool {
        self.web.host_str() == Some("github.com")
    }

    async fn open(&self, upload: &Url, repo: &Repo, access: &Access) -> Result<reqwest::Response, String> {
        let client = async || {
            reqwest::Client::builder().no_proxy().redirect(Policy::none()).user_agent("steward").build()
        };
        let http = self.http.get_or_try_init(client).await.map_err(failed)?;
        let rendered = access.html.split('"').flat_map(|link| Url::parse(&link.replace("&amp;", "&")));
        let mut signed = rendered.filter(|url| url.query().is_some() && self.is_upload(url, repo));
        let mut url = signed.find(|url| url.path().contains(last_segment(upload))).unwrap_or(upload.clone());
        for _ in 0..=MAX_REDIRECTS {
            let mut request = http.get(url.clone());
            if let Some(token) = &access.authorization
                && url == *upload
                && url.origin() == self.web.origin()
            {
                request = request.header(header::AUTHORIZATION, token);
            }
            let response = request.send().await.map_err(failed)?;
            let onward =
                response.headers().get(header::LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            url = match (response.status().as_u16(), onward) {
                (200, _) => return Ok(response),
                (300..=399, Some(onward)) if self.is_upload(&onward, repo) || self.is_storage(&onward) => {
                    onward
                }
                (300..=399, _) => {
                    return Err("GitHub pointed away from its uploads, perhaps to a login".into());
                }
                (status, _) => return Err(format!("GitHub answered {status}")),
            };
        }
        Err("GitHub redirected it too often".into())
    }

    async fn read(&self, mut response: reqwest::Response, room: usize) -> Result<Vec<u8>, String> {
        let (mut bytes, announced) = (Vec::new(), response.content_length().unwrap_or_default());
        while announced <= room as u64 && bytes.len() <= room {
            match response.chunk().await.map_err(failed)? {
                Some(chunk) => bytes.extend(chunk),
                None => return Ok(bytes),
            }
        }
        Err(format!("it does not fit in the limit of {} bytes for one message", self.limit))
    }
}

/// Without the address, which may be a signed one.
fn failed(error: reqwest::Error) -> String {
    format!("it could not be fetched: {}", cause(&error.without_url()))
}

fn secure_host(url: &Url) -> Option<&str> {
    url.host_str().filter(|_| url.scheme() == "https" && url.port().is_none())
}

fn last_segment(url: &Url) -> &str {
    url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_uploads_of_the_configured_github_count() {
        let (com, server) = ("https://api.github.com", "https://git.acme.test/api/v3");
        for (api, link, counts) in [
            (com, "https://github.com/user-attachments/assets/1f", true),
            (com, "https://github.com/Acme/API/files/7/log.txt", true),
            (com, "https://user-images.githubusercontent.com/1/2.png", true),
            (com, "https://github.com/acme/other/files/7/log.txt", false),
            (com, "https://github.com/user-attachments/../acme/api/raw/main/key", false),
            (com, "https://github.com.evil.test/user-attachments/assets/1f", false),
            (com, "https://raw.githubusercontent.com/acme/api/main/key", false),
            (com, "http://github.com/user-attachments/assets/1f", false),
            (server, "https://git.acme.test/storage/user/3/files/1f", true),
            (server, "https://user-images.githubusercontent.com/1/2.png", false),
        ] {
            let uploads = Files::new(crate::config::site_of(&api.parse().unwrap()), 0)
                .uploads(link, &"acme/api".parse().unwrap());
            assert_eq!(uploads.len(), usize::from(counts), "{link}");
        }
    }
}

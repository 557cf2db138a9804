//! Reading, paging and writing within one repository.

use std::collections::HashMap;
use std::sync::Mutex;

use http::{HeaderValue, Method, header};
use serde_json::{Value, json};
use steward_api::{Attempt, Fault};

use super::{Actor, Client, Failure, Reply, Request, found, lock};
use crate::json::{items, text, trim};
use crate::name::Repo;

const PAGE: usize = 100;
const MAX_PAGES: usize = 50;

#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub(super) client: &'a Client,
    pub repo: &'a Repo,
    cache: Option<&'a Cache>,
}

#[derive(Clone, Default)]
pub struct Listing {
    pub items: Vec<Value>,
    /// Whether there were more pages than are ever read.
    pub cut: bool,
}

/// Replies with their ETags, by target. Asking again costs no quota while nothing has changed.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<String, Kept>>);

struct Kept {
    reply: Reply,
    used: bool,
}

impl Cache {
    /// Drops what has not been asked for since the last sweep.
    pub fn sweep(&self) {
        lock(&self.0).retain(|_, kept| std::mem::take(&mut kept.used));
    }
}

impl Client {
    pub fn at<'a>(&'a self, repo: &'a Repo) -> Remote<'a> {
        Remote { client: self, repo, cache: None }
    }

    /// All of a list under the API's base.
    pub async fn list(&self, actor: Actor<'_>, path: &str) -> Result<Listing, Failure> {
        self.pages(actor, self.request(Method::GET, path, None), None, |_| true).await
    }

    async fn pages(
        &self,
        actor: Actor<'_>,
        mut request: Request<'_>,
        cache: Option<&Cache>,
        go_on_after: impl Fn(&Value) -> bool,
    ) -> Result<Listing, Failure> {
        let mut listing = Listing::default();
        for _ in 0..MAX_PAGES {
            let mut reply = self.read(actor, request, cache).await?;
            // Some lists come in an object, beside their count.
            let page = match reply.body.take() {
                Value::Object(fields) => fields.into_iter().map(|(_, field)| field).find(Value::is_array),
                page => Some(page),
            };
            let Some(Value::Array(page)) = page else {
                return Err(Fault::retry("GitHub answered with something other than a list").into());
            };
            let next = reply.next_page().filter(|_| page.last().is_some_and(&go_on_after));
            listing.items.extend(page);
            let Some(next) = next else { return Ok(listing) };
            request = Request::new(Method::GET, self.target_of(next)?, None);
        }
        Ok(Listing { cut: true, ..listing })
    }

    async fn read(
        &self,
        actor: Actor<'_>,
        request: Request<'_>,
        cache: Option<&Cache>,
    ) -> Result<Reply, Failure> {
        let Some(Cache(cache)) = cache else { return self.call(actor, request).await };
        let target = request.target.clone();
        // A full last page can gain a next one without changing, which a 304 would not show.
        let may_spill = |reply: &Reply| items(&reply.body).len() == PAGE && reply.next_page().is_none();
        let known = lock(cache).get(&target).map(|kept| kept.reply.clone()).filter(|it| !may_spill(it));
        let etag = known.as_ref().and_then(|reply| reply.headers.get(header::ETAG).cloned());
        let mut reply = self.call(actor, Request { etag, ..request }).await?;
        match known.filter(|_| reply.status == 304) {
            Some(mut known) => {
                known.headers.extend(reply.headers);
                reply = known;
            }
            None => trim(&mut reply.body),
        }
        lock(cache).insert(target, Kept { reply: reply.clone(), used: true });
        Ok(reply)
    }
}

impl<'a> Remote<'a> {
    /// Makes reads conditional. What they give is then [trimmed](trim).
    pub fn cached(self, cache: &'a Cache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Reads a path within the repository.
    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        Ok(self.client.read(self.actor(), self.request(Method::GET, path, None), self.cache).await?.body)
    }

    /// The `body` of what is at this path, as GitHub renders it.
    pub async fn html(&self, path: &str) -> Result<String, Failure> {
        let request =
            Request { accept: "application/vnd.github.html+json", ..self.request(Method::GET, path, None) };
        Ok(text(&self.client.call(self.actor(), request).await?.body["body_html"]).into())
    }

    /// The Authorization header for this repository.
    pub async fn authorization(&self) -> Result<HeaderValue, Failure> {
        Ok(self.client.bearer(self.actor()).await?.header)
    }

    /// The repository itself, under whatever name it has now.
    pub async fn locate(&self) -> Result<Reply, Failure> {
        let request = Request { follows: true, ..self.request(Method::GET, "", None) };
        let reply = self.client.read(self.actor(), request, self.cache).await?;
        let Some(moved) = reply.header("location").filter(|_| reply.status == 301) else { return Ok(reply) };
        let request = Request::new(Method::GET, self.client.target_of(moved)?, None);
        self.client.read(self.actor(), request, self.cache).await
    }

    /// An issue, or a pull request seen as one.
    pub async fn thread(&self, number: u64) -> Result<Value, Failure> {
        let issue = self.get(&format!("/issues/{number}")).await;
        // Pull requests are still there when issues are turned off.
        if matches!(issue, Err(Failure { refusal: Some(404 | 410), .. }))
            && let Some(mut pull) = found(self.get(&format!("/pulls/{number}")).await)?
        {
            pull["pull_request"] = json!({ "html_url": pull["html_url"], "merged_at": pull["merged_at"] });
            return Ok(pull);
        }
        issue
    }

    pub async fn list(&self, path: &str) -> Result<Listing, Failure> {
        self.list_while(path, |_| true).await
    }

    /// Reads pages for as long as each ends in an item that is `wanted`.
    pub async fn list_while(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Result<Listing, Failure> {
        let path = format!("{path}{}per_page={PAGE}", if path.contains('?') { '&' } else { '?' });
        self.client.pages(self.actor(), self.request(Method::GET, &path, None), self.cache, wanted).await
    }

    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        attempt: Option<&Attempt>,
    ) -> Result<Value, Failure> {
        let request = Request { writes: true, attempt, ..self.request(method, path, body) };
        Ok(self.client.call(self.actor(), request).await?.body)
    }

    /// Runs a GraphQL operation on the node `$id`, for what the REST API lacks.
    pub async fn graphql(
        &self,
        operation: &str,
        id: &str,
        attempt: Option<&Attempt>,
    ) -> Result<Value, Fault> {
        let target = format!("{}/graphql", self.client.root.trim_end_matches("/v3"));
        let body = json!({ "query": operation, "variables": { "id": id } });
        let writes = operation.starts_with("mutation");
        let request = Request { writes, attempt, ..Request::new(Method::POST, target, Some(body)) };
        let mut reply = self.client.call(self.actor(), request).await?;
        match items(&reply.body["errors"]).first().map(|error| text(&error["type"])) {
            None => Ok(reply.body["data"].take()),
            Some("RATE_LIMITED" | "SERVICE_UNAVAILABLE") => Err(Fault::retry(reply.complaint())),
            Some(_) => Err(Fault::Refused(reply.complaint())),
        }
    }

    pub(super) fn request<'r>(&self, method: Method, path: &str, body: Option<Value>) -> Request<'r> {
        self.client.request(method, &format!("/repos/{}{path}", self.repo), body)
    }

    pub(super) fn actor(&self) -> Actor<'a> {
        Actor::InstalledOn(self.repo)
    }
}

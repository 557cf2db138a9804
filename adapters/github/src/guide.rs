//! Registers an App from a manifest, which asks for no more than the definitions take.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use steward_api::{Fault, Guide, Interview, Needs, Question, Section, Trip};
use url::Url;

use crate::client::cause;
use crate::config::{api_of, base, github_com, site_of};
use crate::events::kinds;
use crate::json::text;
use crate::name::{escaped, is_login};
use crate::{CHANNEL, health, permissions};

const OWNER: Question =
    Question { flag: "github-owner", text: "The organisation or user that has the repositories" };
const ACCOUNT: Question = Question { flag: "github-account", text: "Your own login on GitHub" };
const API: Question = Question { flag: "github-url", text: "The API of GitHub Enterprise" };
const WEBHOOK: Question = Question {
    flag: "github-webhook",
    text: "The public URL of Steward's listener, for webhooks beside polling",
};
const LONGEST_APP_NAME: usize = 34;

pub struct Registration;

#[async_trait]
impl Guide for Registration {
    fn questions(&self) -> &'static [Question] {
        &[OWNER, ACCOUNT, API, WEBHOOK]
    }

    async fn lead(&self, interview: &mut dyn Interview, needs: &Needs) -> Result<Section, Fault> {
        let given = interview.given(&API, &|it| api_of(it).map(String::from).map_err(Into::into))?;
        let api = given.as_deref().map_or(Ok(github_com()), api_of).map_err(Fault::refused)?;
        let hook = interview.given(&WEBHOOK, &hook_url)?;
        let scoped = health::scoped(needs).next();
        let owner =
            interview.ask(&OWNER, scoped.as_deref().and_then(|it| it.split('/').next()), &login).await?;
        let account = interview.ask(&ACCOUNT, Some(""), &login).await?;

        let http =
            reqwest::Client::builder().user_agent("steward").timeout(Duration::from_secs(20)).no_proxy();
        let http = http.build().map_err(Fault::refused)?;
        let (status, user) = ask(http.get(beneath(&api, &format!("users/{owner}")))).await?;
        if status == StatusCode::NOT_FOUND {
            return Err(Fault::Refused(format!("GitHub has no organisation or user {owner}")));
        }
        // A private Enterprise Server shows nobody, and there an organisation is likelier.
        let settings = if user["type"] == "User" {
            "settings".into()
        } else {
            format!("organizations/{owner}/settings")
        };
        let site = site_of(&api);

        let least = permissions::least(needs);
        let asked = least.iter().map(|(permission, (access, reason))| {
            format!("\n  {}: {}, for {reason}", permissions::label(permission), access.as_str())
        });
        interview.say(&format!(
            "GitHub will offer to create an App for {owner}, with:{}",
            String::from_iter(asked)
        ));
        let permissions =
            BTreeMap::from_iter(least.iter().map(|(name, (access, _))| (*name, access.as_str())));
        let home = beneath(&site, &owner);
        let manifest = json!({
            "name": String::from_iter(format!("{}-{owner}", interview.name()).chars().take(LONGEST_APP_NAME)),
            "url": home,
            "public": false,
            "default_permissions": permissions,
            "default_events": if hook.is_some() { kinds::subscriptions(needs) } else { Default::default() },
            // A hook needs a URL even when it is off.
            "hook_attributes": { "url": hook.as_ref().unwrap_or(&home), "active": hook.is_some() },
        });
        let plan = |port, state: &str| {
            let mut manifest = manifest.clone();
            manifest["redirect_url"] = format!("http://127.0.0.1:{port}/").into();
            let url = beneath(&site, &format!("{settings}/apps/new?state={state}"));
            Trip { url, form: vec![("manifest", manifest.to_string())] }
        };
        let back = interview.browse(&plan).await?;
        let code =
            back.get("code").ok_or_else(|| Fault::refused("GitHub sent the browser back with no code"))?;

        let stranded = |why: String| {
            let apps = beneath(&site, &format!("{settings}/apps"));
            Fault::Refused(format!(
                "{why}. If the App is at {apps}, delete it, or generate a key for it there"
            ))
        };
        let converted =
            ask(http.post(beneath(&api, &format!("app-manifests/{}/conversions", escaped(code))))).await;
        let (status, app) = converted.map_err(|fault| stranded(fault.to_string()))?;
        let (Some(id), Some(key)) = (app["id"].as_u64(), app["pem"].as_str()) else {
            return Err(stranded(format!(
                "GitHub gave no key for the App: {status} {}",
                text(&app["message"])
            )));
        };

        let mut section =
            Section { account: Some(account).filter(|it| !it.is_empty()), ..Section::default() };
        section.table(CHANNEL).value("app_id", id, "every repository that it is installed on is polled");
        section.secret("private_key", &interview.keep("github-app.pem", key)?, "");
        if given.is_some() {
            section.string("url", api.as_str().trim_end_matches('/'), "");
        }
        if let Some(secret) = app["webhook_secret"].as_str().filter(|_| hook.is_some()) {
            section.secret("webhook_secret", &interview.keep("github-webhook-secret", secret)?, "");
            section.string("poll", "5m", "for what webhooks miss");
        }
        let page = text(&app["html_url"]);
        section.steps.push(format!("Install the App on your repositories: {page}/installations/new"));
        Ok(section)
    }
}

fn beneath(base: &Url, path: &str) -> String {
    format!("{}/{path}", base.as_str().trim_end_matches('/'))
}

/// There is no login yet, so this cannot take the client's road.
async fn ask(request: RequestBuilder) -> Result<(StatusCode, Value), Fault> {
    let sent = request.header("accept", "application/vnd.github+json").send().await;
    let response = sent.map_err(|error| Fault::retry(format!("cannot reach GitHub: {}", cause(&error))))?;
    Ok((response.status(), response.json().await.unwrap_or_default()))
}

fn login(given: &str) -> Result<String, String> {
    let login = given.trim_start_matches('@').to_ascii_lowercase();
    is_login(&login).then_some(login).ok_or_else(|| format!("`{given}` is not a login, such as acme"))
}

fn hook_url(given: &str) -> Result<String, String> {
    let path = format!("hooks/{CHANNEL}");
    let url = base(given.trim_end_matches('/').trim_end_matches(&path)).map(|url| beneath(&url, &path));
    url.ok_or_else(|| "write a URL such as https://steward.acme.example".into())
}

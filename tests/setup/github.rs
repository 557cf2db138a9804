//! GitHub's manifest flow. The test is the browser, and a web site stands in for GitHub.

use expect_test::expect;
use regex::Regex;
use serde_json::{Value, json};

use super::{read, run, settings};
use crate::support::github::GitHub;
use crate::support::terminal::Terminal;
use crate::support::web::Web;
use crate::support::world::http;
use crate::support::{assert_has, server};

const CONVERSION: &str = "/app-manifests/c0de/conversions";

/// Opens the page, and gives where its form goes and the manifest in it.
async fn form(terminal: &mut Terminal) -> (reqwest::Url, Value) {
    let page = http().get(terminal.link().await).send().await.unwrap().text().await.unwrap();
    let field = |name: &str| {
        let found = Regex::new(&format!("{name}=\"([^\"]*)\"")).unwrap().captures(&page).unwrap();
        found[1].replace("&quot;", "\"").replace("&amp;", "&")
    };
    (field("action").parse().unwrap(), serde_json::from_str(&field("name=manifest value")).unwrap())
}

async fn come_back(manifest: &Value, query: &str) -> u16 {
    let back = format!("{}?{query}", manifest["redirect_url"].as_str().unwrap());
    http().get(back).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_software_team_gets_an_app_that_can_sign_in() {
    let (site, github, folder) = (Web::start().await, GitHub::start().await, tempfile::tempdir().unwrap());
    let (folder, api) = (folder.path(), site.url("/api/v3"));
    let pem = std::fs::read_to_string(server("GITHUB_APP_KEY")).unwrap();
    site.shows("/api/v3/users/acme", 200, json!({ "type": "Organization" }));
    let app = json!({ "id": 1, "pem": pem, "webhook_secret": "hush", "html_url": "https://github.example/apps/steward-acme" });
    site.shows(&format!("/api/v3{CONVERSION}"), 201, app);
    let flags =
        format!("--github-url {api} --github-account @Dana-W --github-webhook https://steward.acme.example");
    let words =
        format!("init --starter software --repo https://github.example/{}.git {flags}", github.repo());
    let mut terminal = Terminal::unattended(folder, &words, &[("ANTHROPIC_API_KEY", "sk-test")]);

    let (action, mut manifest) = form(&mut terminal).await;
    assert_eq!(action.as_str().split('?').next().unwrap(), site.url("/organizations/acme/settings/apps/new"));
    assert_eq!(come_back(&manifest, "code=planted&state=guessed").await, 400);
    assert_eq!(come_back(&manifest, &format!("code=c0de&{}", action.query().unwrap())).await, 200);
    let (ok, shown) = terminal.end().await;
    assert!(ok, "{shown}");
    assert_eq!(site.requests(), ["GET /api/v3/users/acme".into(), format!("POST /api/v3{CONVERSION}")]);

    manifest.as_object_mut().unwrap().retain(|key, _| !["url", "redirect_url"].contains(&&**key));
    let steps = shown.split_once("Wrote").unwrap().1;
    expect![[r#"
        {
          "name": "steward-acme",
          "public": false,
          "default_permissions": {
            "actions": "write",
            "checks": "write",
            "contents": "write",
            "deployments": "read",
            "issues": "write",
            "metadata": "read",
            "pull_requests": "write",
            "secret_scanning_alerts": "read",
            "security_events": "read",
            "statuses": "read",
            "vulnerability_alerts": "read"
          },
          "default_events": [
            "check_run",
            "code_scanning_alert",
            "dependabot_alert",
            "deployment_status",
            "issue_comment",
            "issues",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
            "secret_scanning_alert"
          ],
          "hook_attributes": {
            "url": "https://steward.acme.example/hooks/github",
            "active": true
          }
        }
        [models.default]
        provider = "anthropic"
        model = "claude-sonnet-4-5"
        api_key = { env = "ANTHROPIC_API_KEY" }
        [github]
        app_id = 1   # every repository that it is installed on is polled
        private_key = { file = "secrets/github-app.pem" }
        url = "API"
        webhook_secret = { file = "secrets/github-webhook-secret" }
        poll = "5m"   # for what webhooks miss
        [webhooks.alerts]
        token = { env = "ALERTS_TOKEN" }
        Wrote steward.toml and 15 definitions in agents, with cases for `steward eval` in evals.
        Install the App on your repositories: https://github.example/apps/steward-acme/installations/new
        Set ALERTS_TOKEN to a secret of your choice, for the alerts that wake `sre`.
        owner.md stands for you, and holds every role until you share them out.
        Next: steward doctor
    "#]]
    .assert_eq(&format!("{manifest:#}\n{}Wrote{steps}", settings(folder).replace(&api, "API")));

    std::fs::write(folder.join("steward.toml"), read(folder, "steward.toml").replace(&api, &github.url()))
        .unwrap();
    let examined = run(folder, "doctor github").await.out;
    assert_has(&examined, "signed in as the App steward");
    assert_has(&examined, "owner is dana-w");
}

#[tokio::test]
async fn an_app_asks_for_no_more_than_its_agents_use_and_a_failure_loses_nothing() {
    let (site, folder) = (Web::start().await, tempfile::tempdir().unwrap());
    let (folder, api) = (folder.path(), site.url("/api/v3"));
    site.shows("/api/v3/users/nobody", 404, "{}");
    site.shows("/api/v3/users/dana", 200, json!({ "type": "User" }));
    site.shows(&format!("/api/v3{CONVERSION}"), 404, json!({ "message": "Not Found" }));
    let begun = run(folder, &format!("init --github-url {api} --github-owner nobody")).await;
    assert!(!begun.ok);
    assert_has(&begun.err, "github was not connected: GitHub has no organisation or user nobody");
    assert_has(&begun.out, "Connect github: steward connect github");

    let before = read(folder, "steward.toml");
    // A wildcard allows no critical tool, such as `dispatch_workflow`.
    let triage = "---\non: github.issues.opened\ngrants:\n  - allow: [github.read_issue, github.label, github.dis*]\n---\n";
    std::fs::write(folder.join("agents/triage.md"), triage).unwrap();
    let mut terminal =
        Terminal::unattended(folder, &format!("connect github --github-url {api} --github-owner dana"), &[]);
    let (action, manifest) = form(&mut terminal).await;
    assert_eq!(action.path(), "/settings/apps/new");
    assert_eq!(
        manifest["default_permissions"],
        json!({ "issues": "write", "metadata": "read", "pull_requests": "write" })
    );
    assert_eq!(
        (&manifest["hook_attributes"]["active"], &manifest["default_events"]),
        (&json!(false), &json!([]))
    );
    come_back(&manifest, &format!("code=c0de&{}", action.query().unwrap())).await;
    let (ok, shown) = terminal.end().await;
    assert!(!ok);
    assert_has(&shown, &format!("404 Not Found Not Found. If the App is at {}", site.url("/settings/apps")));
    assert_eq!(read(folder, "steward.toml"), before);
}

//! Turns a webhook payload, delivered or rebuilt by the poller, into an event.

mod alert;
mod change;
mod echo;
pub mod kinds;
pub mod log;
mod summary;

use serde_json::{Value, json};
use steward_api::{Audience, Author, Event, Fault, Message, Place, Standing, Trust, fresh};

pub use self::alert::Scanner;
pub use self::change::{Change, Family};
use crate::client::Failure;
use crate::config::GitHub;
use crate::json::{items, text};
use crate::people::audience;
use crate::voice::{Reference, Subject};
use crate::{CHANNEL, markdown};

/// How many of a push's commits, the newest, stay in its data.
const MAX_COMMITS: usize = 20;

/// `name` is what people call the bot, and `login` what GitHub does.
pub fn message(body: &str, name: &str, login: &str) -> Message {
    let body = markdown::unmarked(body);
    let mut handles: Vec<String> = Vec::new();
    for handle in [name, login, login.trim_end_matches("[bot]")].map(|handle| format!("@{handle}")) {
        if !handles.iter().any(|known| known.eq_ignore_ascii_case(&handle)) {
            handles.push(handle);
        }
    }
    Message { text: body.into(), fresh: fresh::of_markdown(body), handles, ..Message::default() }
}

/// Fails only if GitHub cannot say who is who or what belongs where, and so is worth trying again.
pub async fn event(github: &GitHub, change: Change) -> Result<Event, Fault> {
    let repo = &change.repo;
    let (author, (number, trust)) = match change.family {
        _ if change.has_author() => {
            (Some(sender(github, &change).await?), (change.thread()["number"].as_u64(), Trust::Stranger))
        }
        _ if change.is_run() => (None, pull_of_run(github, &change).await?),
        // A finding in a pull request may be in a fork's code, by a fork's rules.
        Family::Alert(_)
            if text(&change.subject()["most_recent_instance"]["ref"]).starts_with("refs/pull/") =>
        {
            (None, (None, Trust::Stranger))
        }
        _ => (None, (None, Trust::Member)),
    };
    // An event has one author, so a member's event must not carry a stranger's title.
    let opener = &change.thread()["user"];
    let quotable = opener["id"] == change.payload["sender"]["id"]
        || github.author(repo, opener).await?.standing != Standing::Outsider;
    let (resource, audience) = match change.family {
        Family::Alert(scanner) => (scanner.resource(repo, change.id()), Audience::Team),
        _ => (
            number.map_or_else(|| repo.to_string(), |it| repo.thread(it)),
            audience(&change.payload["repository"]),
        ),
    };
    let mut message = match change.writing() {
        Some(body) => Some(Message {
            edited: change.edited,
            reference: json!(reference(&change)),
            ..message(body, &github.name, &github.me().await?.login)
        }),
        None => None,
    };
    if let (Some(message), Some(author)) = (&mut message, &author)
        && author.standing != Standing::Own
        && mentions_the_bot(message)
    {
        message.attachments = github.attachments(&change, author, &message.text).await;
    }
    Ok(Event {
        key: change.key(),
        kind: match change.family {
            Family::Push => format!("{CHANNEL}.push"),
            _ => format!("{CHANNEL}.{}.{}", change.event, change.action()),
        },
        time: change.time(),
        place: Place::new(CHANNEL, &resource),
        audience,
        summary: summary::of(&change, &resource, quotable),
        resource,
        author,
        trust,
        message,
        invitation: None,
        echo: None,
        traces: echo::traces(&change, github.me().await?),
        data: data(change.payload),
    })
}

fn mentions_the_bot(message: &Message) -> bool {
    let words = message.fresh.split(|c: char| !c.is_alphanumeric() && !"@-_".contains(c));
    words
        .map(|word| word.trim_matches('_'))
        .any(|word| message.handles.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

async fn sender(github: &GitHub, change: &Change) -> Result<Author, Fault> {
    let mut author = github.author(&change.repo, &change.payload["sender"]).await?;
    if let Some(doubt) = change.doubt.as_ref().filter(|_| author.standing != Standing::Own) {
        author.standing = Standing::Unproven(doubt.clone());
    }
    Ok(author)
}

/// The one pull request that a run is for, if there is one. A fork chooses the names of its own runs, so
/// those count as a stranger's text.
async fn pull_of_run(github: &GitHub, change: &Change) -> Result<(Option<u64>, Trust), Fault> {
    let (run, here) = (change.subject(), &change.payload["repository"]["id"]);
    let is_for =
        |pull: &&Value| pull["base"]["repo"]["id"] == *here && pull["head"]["sha"] == run["head_sha"];
    let mut pulls: Vec<_> = items(&run["pull_requests"]).iter().filter(is_for).cloned().collect();
    if pulls.is_empty() {
        // GitHub does not name a pull request that comes from a fork.
        let remote = github.client.at(&change.repo);
        match remote.list_while("/pulls?state=open&sort=updated&direction=desc", |_| false).await {
            Err(Failure { refusal: Some(_), .. }) => {}
            open => pulls.extend(open?.items.iter().filter(is_for).cloned()),
        }
    }
    let is_ours = match (&pulls[..], run.get("head_repository")) {
        (_, Some(source)) => source["id"] == *here,
        ([], None) => run.get("check_suite").unwrap_or(run)["head_branch"].is_string(),
        (pulls, None) => pulls.iter().any(|pull| pull["head"]["repo"]["id"] == *here),
    };
    let number = if let [pull] = &pulls[..] { pull["number"].as_u64() } else { None };
    Ok((number, if is_ours { Trust::Member } else { Trust::Stranger }))
}

fn reference(change: &Change) -> Reference {
    let subject = change.subject();
    let number = |field: &str| subject[field].as_u64().unwrap_or_default();
    let subject = match change.family {
        Family::Comment => Subject::Comment(number("id")),
        Family::ReviewComment => Subject::ReviewComment(number("id")),
        Family::Review => Subject::Review(text(&subject["node_id"]).into()),
        _ => Subject::Thread(number("number")),
    };
    Reference { repo: change.repo.clone(), subject }
}

fn data(mut payload: Value) -> Value {
    if let Some(Value::Array(commits)) = payload.get_mut("commits") {
        commits.drain(..commits.len().saturating_sub(MAX_COMMITS));
    }
    payload
}

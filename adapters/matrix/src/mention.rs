//! Finds an author's own words, with Steward's name spelt as if they had typed it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use steward_api::fresh;

use crate::timeline::Item;

pub struct Names<'a> {
    pub name: &'a str,
    pub user: &'a str,
    /// The display name in the room.
    pub shown: Option<String>,
}

/// The body, without the quote that older clients put before a reply.
pub fn without_fallback<'a>(content: &'a Value, original: &Item) -> &'a str {
    static FALLBACK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^> (?:\* )?<@.*\n(?:>.*\n)*(?:\r?\n)?"));
    let body = content["body"].as_str().unwrap_or_default();
    let is_reply = original.content["m.relates_to"]["m.in_reply_to"].is_object();
    FALLBACK.find(body).filter(|_| is_reply).map_or(body, |quote| &body[quote.end()..])
}

impl Names<'_> {
    /// The user id comes first, since `@name` may be the start of it.
    pub fn handles(&self) -> Vec<String> {
        vec![self.user.into(), format!("@{}", self.name), format!("!{}", self.name)]
    }

    pub fn are_in(&self, fresh: &str) -> bool {
        let fresh = fresh.to_lowercase();
        self.handles().iter().any(|handle| fresh.contains(&handle.to_lowercase()))
    }

    pub fn fresh(&self, body: &str, content: &Value) -> String {
        static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[^\]\n]*\]\(([^)\s]+)\):?"));
        static USER: LazyLock<Regex> = LazyLock::new(|| pattern(r"@([^\s:@]+):[\w-]+(?:\.[\w-]+)+(?::\d+)?"));
        let handle = format!("@{}", self.name);
        // The same name on another server is somebody else.
        let body = USER.replace_all(body, |id: &Captures| {
            let is_namesake = id[1].eq_ignore_ascii_case(self.name) && !id[0].eq_ignore_ascii_case(self.user);
            id[0][usize::from(is_namesake)..].to_owned()
        });
        let linked = LINK.replace_all(&body, |link: &Captures| {
            if self.is_linked_by(&link[1]) { handle.clone() } else { link[0].to_owned() }
        });
        let pill = self.labels(content).iter().find_map(|label| around(&linked, label));
        match pill.filter(|_| linked == body) {
            Some((before, after)) => fresh::of_markdown(&format!("{before}{handle}{after}")),
            None => fresh::of_markdown(&linked),
        }
    }

    /// How a pill for Steward may read in the body, if the message has one.
    fn labels(&self, content: &Value) -> Vec<String> {
        static ANCHOR: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"<a [^>]*?href=["']([^"']+)[^>]*>([^<]+)</a>"#));
        let html = content["formatted_body"].as_str().unwrap_or_default();
        let html = html.rsplit_once("</mx-reply>").map_or(html, |(_, own)| own);
        let pills = ANCHOR.captures_iter(html).filter(|anchor| self.is_linked_by(&anchor[1]));
        let mut labels: Vec<_> = pills.take(5).map(|anchor| anchor[2].to_owned()).collect();
        let mentioned = content["m.mentions"]["user_ids"].as_array();
        if !labels.is_empty() || mentioned.is_some_and(|users| users.iter().any(|user| user == self.user)) {
            labels.extend(self.shown.clone().filter(|shown| !shown.trim().is_empty()));
        }
        labels
    }

    fn is_linked_by(&self, link: &str) -> bool {
        let uri = matrix_sdk::ruma::MatrixToUri::parse(link);
        uri.is_ok_and(
            |uri| matches!(uri.id(), matrix_sdk::ruma::matrix_uri::MatrixId::User(id) if id == self.user),
        )
    }
}

/// The text before and after the label, where that first stands by itself, without the colon that follows it.
fn around<'a>(text: &'a str, label: &str) -> Option<(&'a str, &'a str)> {
    text.match_indices(label).find_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + label.len()..]);
        let after = after.strip_prefix(':').unwrap_or(after);
        let joins = |c: char| c.is_ascii_alphanumeric() || "@!/-_".contains(c);
        let stands_alone = !before.ends_with(joins) && !after.starts_with(|c: char| c != '!' && joins(c));
        stands_alone.then_some((before, after))
    })
}

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

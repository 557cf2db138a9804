//! A chain of causes as it is shown: a list, a sequence diagram or a page.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use pulldown_cmark::{Event, Parser};
use serde::{Deserialize, Serialize};

use super::text::revealed;
use super::wording;

/// One thing that one party did to another. Its texts are Markdown, with other people's words in code spans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub at: DateTime<Utc>,
    pub kind: Kind,
    /// The event, task, action or approval.
    pub id: String,
    pub from: String,
    pub to: String,
    /// A few words for an arrow.
    pub label: String,
    pub text: String,
    pub facts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Event,
    Step,
    Action,
    /// An action that did not go well, or the runtime's objection.
    Trouble,
    Request,
    Response,
    Rest,
    Note,
}

/// The start and the end of a long chain, and how many moments lie between them.
fn ends(moments: &[Moment]) -> (&[Moment], usize, &[Moment]) {
    const FIRST: usize = 25;
    const LAST: usize = 55;
    let (first, rest) = moments.split_at(moments.len().min(FIRST));
    let between = rest.len().saturating_sub(LAST);
    (first, between, &rest[between..])
}

pub fn list(moments: &[Moment], zone: Tz) -> Vec<String> {
    let (first, between, last) = ends(moments);
    let mut before = String::new();
    let mut line = |moment: &Moment| {
        let time = wording::time(moment.at, zone);
        let opening = if time == before { String::new() } else { format!("{time}: ") };
        before = time;
        let facts: String = moment.facts.iter().map(|fact| format!("\n  - {fact}")).collect();
        format!("{opening}{}{facts}", moment.text)
    };
    let mut lines: Vec<_> = first.iter().map(&mut line).collect();
    lines.extend((between > 0).then(|| format!("{between} more, which `--html` and `--json` show")));
    lines.extend(last.iter().map(line));
    lines
}

/// Mermaid. Parties are numbered, and whatever is not plainly a word is an entity, so no text can be syntax.
pub fn diagram(moments: &[Moment]) -> String {
    const WIDEST: usize = 44;
    let words = |text: &str| -> String {
        let spelt = |c: char| match c.is_alphanumeric() || " .,-/()_?".contains(c) {
            true => c.to_string(),
            false => format!("#{};", u32::from(c)),
        };
        let text = revealed(&text.replace(char::is_whitespace, " "));
        text.chars().take(WIDEST).chain(text.chars().nth(WIDEST).map(|_| '…')).map(spelt).collect()
    };
    let (first, between, last) = ends(moments);
    let (mut parties, mut lines) = (Vec::<&str>::new(), Vec::new());
    for (position, moment) in first.iter().chain(last).enumerate() {
        let [from, to] = [&moment.from, &moment.to].map(|party| {
            parties.extend((!parties.contains(&party.as_str())).then_some(party.as_str()));
            parties.iter().position(|it| it == party).unwrap_or_default()
        });
        lines.extend(
            (between > 0 && position == first.len()).then(|| format!("Note over p0: {between} more")),
        );
        let label = words(&moment.label);
        lines.extend(match moment.kind {
            Kind::Step | Kind::Note => None,
            _ if from == to => Some(format!("Note over p{from}: {label}")),
            Kind::Trouble => Some(format!("p{from}-xp{to}: {label}")),
            Kind::Event | Kind::Response => Some(format!("p{from}-->>p{to}: {label}")),
            _ => Some(format!("p{from}->>p{to}: {label}")),
        });
    }
    let parties =
        parties.iter().enumerate().map(|(at, name)| format!("participant p{at} as {}", words(name)));
    ["sequenceDiagram".into()].into_iter().chain(parties).chain(lines).collect::<Vec<_>>().join("\n    ")
}

/// A page that loads and runs nothing.
pub fn page(title: &str, moments: &[Moment], zone: Tz) -> String {
    let item = |moment: &Moment| {
        let Moment { from, to, .. } = moment;
        let parties =
            if from == to { escaped(from) } else { format!("{} → {}", escaped(from), escaped(to)) };
        let facts: String = moment.facts.iter().map(|fact| format!("<li>{}</li>", inline(fact))).collect();
        format!(
            "<li class=\"{}\"><time datetime=\"{}\">{}</time><div><b>{parties}</b><p>{}</p><ul>{facts}</ul></div></li>\n",
            format!("{:?}", moment.kind).to_lowercase(),
            moment.at.to_rfc3339(),
            moment.at.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z"),
            inline(&moment.text),
        )
    };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{}</title>\n<style>\n{}</style>\n\
         <h1>{}</h1>\n<ol>\n{}</ol>\n</html>",
        escaped(&title.replace('`', "")),
        include_str!("timeline.css"),
        inline(title),
        moments.iter().map(item).collect::<String>()
    )
}

/// Of all Markdown, only code spans become markup.
fn inline(markdown: &str) -> String {
    let shown = |event| match event {
        Event::Code(text) => format!("<code>{}</code>", escaped(&text)),
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => escaped(&text),
        Event::SoftBreak | Event::HardBreak => " ".into(),
        _ => String::new(),
    };
    Parser::new(markdown).map(shown).collect()
}

fn escaped(text: &str) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, std::iter::once(Event::Text(revealed(text).into())));
    html
}

//! Reads what a message says, in Discord's dialect of Markdown.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serenity::all::{Message, MessageType, RoleId, UserId};
use steward_api::fresh::{self, OMITTED};

use crate::outbound::tag::untagged;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"<@[!&]?([0-9]+)>(\w?)"));
static CODE_OR_SPOILER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.+?```|(`[^`\n]+`)|\|\|.+?\|\|"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// What the bot goes by in one place.
pub struct Names<'a> {
    pub name: &'a str,
    pub me: UserId,
    /// The role that Discord made for it, which the mention picker offers under the same name.
    pub role: Option<RoleId>,
}

impl Names<'_> {
    pub fn handles(&self) -> Vec<String> {
        vec![format!("@{}", self.name), format!("!{}", self.name)]
    }

    /// The text with each mention of the bot as `@name`.
    pub fn spell(&self, text: &str) -> String {
        let spell = |mention: &Captures| match mention[1].parse::<u64>() {
            Ok(id) if self.me == id || self.role.is_some_and(|role| role == id) => {
                let gap = if mention[2].is_empty() { "" } else { " " };
                format!("@{}{gap}{}", self.name, &mention[2])
            }
            _ => mention[0].to_owned(),
        };
        MENTION.replace_all(&untagged(text), spell).into_owned()
    }
}

/// Whether somebody said it, rather than Discord noting a pin, a new member or the like.
pub fn is_speech(message: &Message) -> bool {
    use MessageType::{ChatInputCommand, ContextMenuCommand, InlineReply, Regular};
    matches!(message.kind, Regular | InlineReply | ChatInputCommand | ContextMenuCommand)
}

/// All that a model should read: the content, what it forwards, and the embeds that bots speak in.
pub fn readable(message: &Message, names: &Names) -> String {
    let mut passages = vec![names.spell(&message.content)];
    for forwarded in &message.message_snapshots {
        passages.push(format!("Forwarded:\n> {}", untagged(&forwarded.content).replace('\n', "\n> ")));
    }
    for embed in message.embeds.iter().filter(|embed| embed.kind.as_deref().is_none_or(|kind| kind == "rich"))
    {
        passages.extend([&embed.title, &embed.url, &embed.description].into_iter().flatten().cloned());
        passages.extend(embed.fields.iter().map(|field| format!("{}: {}", field.name, field.value)));
    }
    passages.extend(message.sticker_items.iter().map(|sticker| format!("(sticker: {})", sticker.name)));
    passages.join("\n").trim().into()
}

/// The author's own words. Unlike in CommonMark, a fence may stand anywhere in a line, indentation is
/// not code, `>` quotes one line only, and `>>>` all that follows.
pub fn fresh(text: &str) -> String {
    let mask = |found: &Captures| found.get(1).map_or(OMITTED, |inline| inline.as_str()).to_owned();
    let masked = CODE_OR_SPOILER.replace_all(text, mask);
    let lines = masked.lines().map(str::trim_start).take_while(|line| line.split(' ').next() != Some(">>>"));
    let ended = |line: &str| if line.starts_with("> ") { format!("{line}\n\n") } else { format!("{line}\n") };
    fresh::of_markdown(&lines.map(ended).collect::<String>())
}

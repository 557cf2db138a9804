//! What a subject line says beside its topic.

use std::sync::LazyLock;

use regex::Regex;
use steward_api::fresh::{HEDGES, Lexicon, RETRACTIONS, Words, fold, visible};

static CARD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\s*([a-z]-[0-9]+)(?:\s[^\[\]]*)?\]").expect("the pattern is valid"));

static FORWARD: Lexicon =
    Lexicon::new("fw, fwd, wg, tr, rv, enc, i, doorst, vb, vl, pd, пересл, 转发, 轉寄, 転送, 전달");
static REPLY: Lexicon =
    Lexicon::new("re, aw, sv, vs, antw, res, r, rif, odp, ynt, ответ, 回复, 答复, 回覆, 返信, 회신");
/// What gateways add to a subject.
static TAGS: Lexicon =
    Lexicon::new("external, extern, externe, externo, ext, email, sender, secure, spam, 外部邮件, 外部");

pub(super) struct Subject {
    folded: String,
}

impl Subject {
    pub fn new(typed: &str) -> Self {
        Self { folded: fold(&visible(typed)) }
    }

    pub fn card(&self) -> Option<String> {
        let mut cards = CARD.captures_iter(&self.folded).map(|card| card[1].to_uppercase());
        cards.next().filter(|first| cards.all(|card| card == *first))
    }

    pub fn words(&self) -> Words {
        TAGS.remove(&Words::of(&self.folded))
    }

    /// What stands before the first colon, where software puts `Automatic reply`. Empty after a plain `Re:`.
    pub fn prefix(&self) -> Option<Words> {
        let prefix = TAGS.remove(&Words::of(self.folded.split_once(':')?.0));
        let added = prefix.iter().filter(|word| !REPLY.covers(&Words::of(word)));
        Some(Words::of(&added.collect::<Vec<_>>().join(" ")))
    }

    /// What follows the card, or else stands in brackets at the end.
    pub fn suffix(&self) -> Words {
        let card = CARD.find_iter(&self.folded).last().map(|card| card.end());
        let bracket = || self.folded.rfind(['(', '[']).filter(|_| self.folded.ends_with([')', ']']));
        TAGS.remove(&Words::of(card.or_else(bracket).map_or("", |start| &self.folded[start..])))
    }

    pub fn forwards(&self) -> bool {
        self.prefix().is_some_and(|prefix| FORWARD.covers(&prefix))
    }

    /// Whether a person's client has marked it as a reply or a forward.
    pub fn responds(&self) -> bool {
        self.forwards() || self.prefix().is_some_and(|prefix| prefix.is_empty())
    }

    /// What the sender has added to the subject of a request, which may be a condition.
    pub fn remark(&self) -> Option<String> {
        self.card()?;
        let prefix = self.prefix().filter(|prefix| HEDGES.is_in(prefix) || RETRACTIONS.is_in(prefix));
        prefix
            .or(Some(self.suffix()))
            .filter(|added| !added.is_empty())
            .map(|added| added.as_str().to_owned())
    }
}

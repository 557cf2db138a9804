//! Authority: which tools, on what, under what condition.

use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use steward_api::{OneOrMany, one_or_many};

use super::condition::Condition;
use super::id::GrantId;
use super::pattern::Pattern;
use super::units::{Hours, Rate, Span};
use super::written;

/// What a grant's condition can use.
pub const VARIABLES: [&str; 3] = ["args", "requester", "task"];

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Grant {
    pub id: GrantId,
    /// An actor or a role.
    pub holder: String,
    /// The grant that it was given out of. It is good only while that one would allow the action too.
    pub parent: Option<GrantId>,
    #[sqlx(json)]
    pub rule: Rule,
    /// Where the holder's definition states it.
    pub line: Option<i32>,
    /// Who gave it at run time. It is good only while they could do the same.
    pub giver: Option<String>,
    /// Who made it, if it is a standing approval of its parent's ask.
    pub approvers: Vec<String>,
    pub expires_at: Option<DateTime<Utc>>,
    /// A stated grant that is revoked allows nothing, and restricts no less than before.
    pub revoked: bool,
}

impl Grant {
    /// One that a definition states.
    pub fn stated(id: GrantId, holder: &str, line: usize, rule: &Rule) -> Self {
        let (holder, line) = (holder.into(), i32::try_from(line).ok());
        Self {
            id,
            holder,
            parent: None,
            rule: rule.clone(),
            line,
            giver: None,
            approvers: Vec::new(),
            expires_at: None,
            revoked: false,
        }
    }

    /// Whether anything can still come of it, if only an ask.
    pub fn is_live(&self) -> bool {
        !self.revoked || self.rule.otherwise == Some(Effect::Ask)
    }

    pub fn is_standing(&self) -> bool {
        !self.approvers.is_empty()
    }

    pub fn ends_at(&self) -> Option<DateTime<Utc>> {
        let day_after = self.rule.until.and_then(|last_day| last_day.succ_opt());
        self.expires_at.or(day_after.map(|day| day.and_time(NaiveTime::MIN).and_utc()))
    }

    /// Such as `G-4 (release.md:12)`.
    pub fn cite(&self) -> String {
        match self.line {
            // It has been read from a file, and has no id of its own.
            Some(line) if self.id.0 < 0 => format!("{}.md:{line}", self.holder),
            Some(line) => format!("{} ({}.md:{line})", self.id, self.holder),
            None => self.id.to_string(),
        }
    }
}

/// In rising order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Allow,
    Ask,
    #[default]
    Deny,
}

/// What a grant says. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub effect: Effect,
    pub tools: Vec<Pattern>,
    pub scope: Vec<Pattern>,
    pub condition: Option<Condition>,
    pub limit: Option<Rate>,
    /// What the limit adds up. Without it, it counts uses.
    pub sum: Option<Condition>,
    /// In the zone of the actor.
    pub hours: Option<Hours>,
    /// What holds when the condition, the limit or the hours do not.
    pub otherwise: Option<Effect>,
    /// The last day on which it holds, in UTC.
    pub until: Option<NaiveDate>,
    /// Who is asked. Empty means the manager.
    pub of: Vec<String>,
    pub quorum: usize,
    pub within: Option<Span>,
    pub exclude_requester: bool,
    pub remind: Option<Span>,
    /// Who is asked too once `within` has passed.
    pub escalate_to: Vec<String>,
    pub tainted_ok: bool,
    pub disclose_ok: bool,
    /// The model that reviews each call first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_check: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |patterns: &[Pattern]| patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(", ");
        let mut words = vec![self.effect.to_string(), list(&self.tools)];
        words.extend((!self.scope.is_empty()).then(|| format!("on {}", list(&self.scope))));
        words.extend(self.condition.iter().map(|condition| format!("if {condition}")));
        words.extend(self.limit.map(|limit| format!("limit {limit}")));
        words.extend(self.sum.iter().map(|sum| format!("of {sum}")));
        words.extend(self.hours.map(|hours| format!("during {hours}")));
        words.extend(self.otherwise.map(|effect| format!("otherwise {effect}")));
        words.extend((!self.of.is_empty()).then(|| format!("of {}", self.of.join(", "))));
        words.extend(self.cross_check.iter().map(|model| format!("cross-checked by {model}")));
        words.extend(self.until.map(|day| format!("until {day}")));
        f.write_str(&words.join(" "))
    }
}

/// A grant as a definition writes it.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Keys")]
#[schemars(!try_from, with = "Keys")]
pub struct WrittenRule(pub Rule);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Waived {
    Ok,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a grant such as `allow: github.comment`")]
struct Keys {
    /// Tools that may be used. A grant has exactly one of `allow`, `ask` and `deny`.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    allow: Vec<Pattern>,
    /// Tools that need approval.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    ask: Vec<Pattern>,
    /// Tools that may not be used.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    deny: Vec<Pattern>,
    /// The resources that it covers. By default, all.
    #[serde(deserialize_with = "scope")]
    #[schemars(with = "OneOrMany<Pattern>")]
    scope: Vec<Pattern>,
    /// Over `args`, `requester` and `task`.
    #[serde(rename = "if", deserialize_with = "written::parsed")]
    condition: Option<Condition>,
    /// Over a sliding period, and for each actor. Denied, cancelled and failed actions do not count. An `ask`
    /// that is used up denies.
    #[serde(deserialize_with = "written::parsed")]
    limit: Option<Rate>,
    /// On an `allow`: what holds when `if`, `limit` or `hours` does not. Without it, the grant just does not
    /// apply.
    #[serde(deserialize_with = "written::word")]
    #[schemars(with = "Option<String>", extend("enum" = ["ask", "deny"]))]
    otherwise: Option<Effect>,
    /// Its last day, in UTC.
    #[serde(deserialize_with = "written::date")]
    #[schemars(with = "Option<String>")]
    until: Option<NaiveDate>,
    /// The people, roles or agents who are asked. By default, the manager.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    of: Vec<String>,
    /// How many of them must approve. A person counts once, however many accounts they have. By default, 1.
    quorum: Option<std::num::NonZeroUsize>,
    /// When a request expires. The agent can tell that from a denial. By default, never.
    within: Option<Span>,
    /// On an `allow`: a task that has read a stranger's words need not ask.
    #[serde(deserialize_with = "written::word")]
    tainted: Option<Waived>,
    /// On an `allow`: showing something to a wider audience needs no asking.
    #[serde(deserialize_with = "written::word")]
    disclose: Option<Waived>,
    /// The amount that `limit` adds up, in place of uses.
    #[serde(deserialize_with = "written::parsed")]
    sum: Option<Condition>,
    /// The part of the day in which it holds, in the actor's zone.
    #[serde(deserialize_with = "written::parsed")]
    hours: Option<Hours>,
    /// Whoever asked for the work does not count among those who approve.
    exclude_requester: bool,
    /// How often to ask again those who have not answered, up to ten times. By default, never.
    remind: Option<Span>,
    /// Who is asked too, in place of expiring. The request then has `within` once more.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    escalate_to: Vec<String>,
    /// A model that reviews each call first.
    #[serde(deserialize_with = "written::name")]
    cross_check: Option<String>,
}

/// A scope that was left blank must not come to mean everything.
pub fn scope<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Pattern>, D::Error> {
    let blank = || serde::de::Error::custom("`scope` is empty; name something, or leave it out to cover all");
    Some(one_or_many(from)?).filter(|scope| !scope.is_empty()).ok_or_else(blank)
}

impl TryFrom<Keys> for WrittenRule {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let stated = [(Effect::Allow, keys.allow), (Effect::Ask, keys.ask), (Effect::Deny, keys.deny)];
        let mut stated = stated.into_iter().filter(|(_, tools)| !tools.is_empty());
        let (Some((effect, tools)), None) = (stated.next(), stated.next()) else {
            return Err("a grant needs exactly one of `allow`, `ask` and `deny`; start each with `- `".into());
        };
        for condition in keys.condition.iter().chain(&keys.sum) {
            condition.uses_only(&VARIABLES)?;
        }
        let bounded = keys.condition.is_some() || keys.limit.is_some() || keys.hours.is_some();
        let says_who = !keys.of.is_empty()
            || keys.quorum.is_some()
            || keys.within.is_some()
            || keys.exclude_requester
            || keys.remind.is_some();
        let mistakes = [
            (keys.otherwise == Some(Effect::Allow), "`otherwise` is `ask` or `deny`"),
            (
                keys.otherwise.is_some() && (effect != Effect::Allow || !bounded),
                "`otherwise` belongs on an `allow` that has an `if`, a `limit` or `hours`",
            ),
            (keys.limit.is_some() && effect == Effect::Deny, "a `deny` cannot have a `limit`"),
            (keys.cross_check.is_some() && effect == Effect::Deny, "a `deny` cannot have a `cross_check`"),
            (keys.sum.is_some() && keys.limit.is_none(), "`sum` needs a `limit`, such as `500/day`"),
            (!keys.escalate_to.is_empty() && keys.within.is_none(), "`escalate_to` needs `within`"),
            (
                (keys.tainted.is_some() || keys.disclose.is_some()) && effect != Effect::Allow,
                "`tainted` and `disclose` belong on an `allow`",
            ),
            (
                says_who && effect != Effect::Ask && keys.otherwise != Some(Effect::Ask),
                "`of`, `quorum`, `within` and the like belong on an `ask`, or beside `otherwise: ask`",
            ),
        ];
        if let Some((_, fix)) = mistakes.iter().find(|(made, _)| *made) {
            return Err(fix.to_string());
        }
        Ok(Self(Rule {
            effect,
            tools,
            scope: keys.scope,
            condition: keys.condition,
            limit: keys.limit,
            otherwise: keys.otherwise,
            until: keys.until,
            of: keys.of,
            quorum: keys.quorum.map_or(1, usize::from),
            within: keys.within,
            tainted_ok: keys.tainted.is_some(),
            disclose_ok: keys.disclose.is_some(),
            sum: keys.sum,
            hours: keys.hours,
            exclude_requester: keys.exclude_requester,
            remind: keys.remind,
            escalate_to: keys.escalate_to,
            cross_check: keys.cross_check,
        }))
    }
}

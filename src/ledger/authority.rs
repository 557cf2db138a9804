//! Giving authority at run time, and taking it back.
//!
//! A gift is checked here so that a useless one is refused at once. What it is worth is decided by the gate,
//! for each action, against what its giver holds by then.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;
use steward_api::Risk;

use super::{Ledger, Notice};
use crate::domain::action::Done;
use crate::domain::command::Gift;
use crate::domain::condition::Condition;
use crate::domain::definition::Kind;
use crate::domain::grant::{Effect, Grant, Rule, VARIABLES};
use crate::domain::id::GrantId;
use crate::domain::mistake::unknown;
use crate::domain::pattern::{Pattern, in_scope};
use crate::domain::team::ADMIN;
use crate::domain::text::code;
use crate::domain::{gate, when, wording};
use crate::store::{Job, JobKind, Tx};

/// How long before its end a grant's manager hears, unless that is more than a quarter of its life.
const WARNING: TimeDelta = TimeDelta::days(3);
const MOST_GIVEN: usize = 200;

impl Ledger {
    pub(super) async fn give(&self, tx: &mut Tx, giver: &str, gift: Gift) -> Result<Done> {
        let (held, theirs) = (tx.grants(giver).await?, tx.grants(&gift.to.to_lowercase()).await?);
        if theirs.iter().filter(|grant| grant.giver.is_some()).count() >= MOST_GIVEN {
            return Ok(Err(format!("{} has been given {MOST_GIVEN} grants already.", gift.to)));
        }
        let mut grant = match self.draft(tx, giver, &held, gift) {
            Ok(grant) => grant,
            Err(why) => return Ok(Err(why)),
        };
        tx.insert_grant(&mut grant).await?;
        let mut text = format!("{} gives {}: {}", grant.id, grant.holder, code(&grant.rule.to_string()));
        text.extend(grant.parent.map(|parent| format!(", within what {parent} allows {giver}")));
        text.extend(grant.expires_at.map(|at| format!(", until {}", wording::time(at, tx.team.zone(giver)))));
        let unlisted = grant.rule.tools.iter().find_map(|tool| self.unlisted(tool));
        text.extend(
            unlisted.map(|it| format!(". The name is unchecked, since {it} has not listed its tools here")),
        );
        Ok(Ok((text + ".", json!({ "grant": grant.id, "parent": grant.parent, "ends_at": grant.ends_at() }))))
    }

    fn draft(&self, tx: &Tx, giver: &str, held: &[Grant], gift: Gift) -> Result<Grant, String> {
        let (team, to) = (&tx.team, gift.to.to_lowercase());
        if team.get(&to).is_none() || team.is_retired(&to) || team.titles(giver).any(|title| title == to) {
            let others = team.actors().map(|actor| actor.name.as_str()).filter(|other| *other != to);
            return Err(unknown("other actor", &to, others));
        }
        let tool: Pattern = self.tools.spec(&gift.tool).map_or(gift.tool, |spec| spec.name).parse()?;
        let scope = gift.scope.iter().flat_map(|scope| scope.split(',')).map(|scope| scope.trim().parse());
        let condition: Option<Condition> = gift.condition.as_deref().map(str::parse).transpose()?;
        condition.iter().try_for_each(|condition| condition.uses_only(&VARIABLES))?;
        // A bare date is the grant's last day, as in a definition.
        let last_day = gift
            .until
            .as_deref()
            .and_then(|until| when::date(until).ok())
            .filter(|day| *day >= tx.now.date_naive());
        let rule = Rule {
            until: last_day,
            effect: Effect::Allow,
            tools: vec![tool.clone()],
            scope: scope.collect::<Result<_, _>>()?,
            limit: gift.limit.as_deref().map(str::parse).transpose()?,
            hours: gift.hours.as_deref().map(str::parse).transpose()?,
            condition,
            ..Rule::default()
        };

        let names = self.tools.names();
        let specs: Vec<_> = names.iter().filter_map(|name| self.tools.spec(name)).collect();
        let mut tools: Vec<(&str, Risk)> = specs
            .iter()
            .filter(|it| gate::names(&rule, &it.name, it.risk))
            .map(|it| (&*it.name, it.risk))
            .collect();
        // Should it turn out to be critical, the gate holds it to that.
        tools.extend(self.unlisted(&tool).map(|_| (tool.as_str(), Risk::Write)));
        if tools.is_empty() {
            return Err(unknown("tool", tool.as_str(), names.iter().map(String::as_str)));
        }
        let covers = |grant: &&Grant| {
            let (theirs, is_live) = (&grant.rule, grant.ends_at().is_none_or(|end| end > tx.now));
            let in_their_scope = rule.scope.iter().all(|scope| in_scope(&theirs.scope, scope.as_str()));
            is_live
                && !grant.revoked
                && !grant.is_standing()
                && theirs.effect != Effect::Deny
                && in_their_scope
                && tools.iter().all(|(tool, risk)| gate::names(theirs, tool, *risk))
        };
        let parent = held
            .iter()
            .filter(covers)
            .min_by_key(|grant| grant.rule.effect)
            .filter(|_| !team.is_admin(giver));
        if parent.is_none() && !team.is_admin(giver) {
            return Err(format!(
                "{giver} holds no grant that covers {}, and nobody gives what they do not hold.",
                code(&rule.to_string())
            ));
        }
        let (tainted_ok, disclose_ok) =
            parent.map_or((false, false), |it| (it.rule.tainted_ok, it.rule.disclose_ok));
        // Left out, the scope is the giver's own.
        let scope =
            parent.filter(|_| rule.scope.is_empty()).map_or(&rule.scope, |parent| &parent.rule.scope).clone();
        Ok(Grant {
            parent: parent.map(|parent| parent.id),
            line: None,
            giver: Some(giver.into()),
            expires_at: gift
                .until
                .filter(|_| last_day.is_none())
                .map(|until| when::once(&until, tx.now, team.zone(giver)))
                .transpose()?,
            ..Grant::stated(GrantId(0), &to, 0, &Rule { scope, tainted_ok, disclose_ok, ..rule })
        })
    }

    /// The server whose tools it names, if this process has had no list from it.
    fn unlisted<'a>(&self, tool: &'a Pattern) -> Option<&'a str> {
        let (family, _) = tool.as_str().split_once('.').filter(|(_, verb)| !verb.is_empty())?;
        let is_listed = self.tools.names().iter().any(|name| name.split('.').next() == Some(family));
        (self.tools.learnt_families().contains(family) && !is_listed).then_some(family)
    }

    pub(super) async fn revoke(&self, tx: &mut Tx, id: GrantId) -> Result<Done> {
        let Some(grant) = tx.grant(id).await? else {
            return Ok(Err(format!("There is no grant {id}, or it has ended.")));
        };
        if grant.rule.effect == Effect::Deny {
            return Ok(Err(format!(
                "{} restricts, so revoking it could allow more. Change it in its file.",
                grant.cite()
            )));
        }
        let mut ended = tx.end_grants(Some(id), None).await?;
        ended.sort();
        let names: Vec<_> = ended.iter().map(ToString::to_string).collect();
        Ok(Ok((format!("Revoked {}.", names.join(", ")), json!({ "revoked": ended }))))
    }

    /// Ends what a person or an agent whose definition is gone had been given, had given, and had linked.
    pub async fn see_off(&self, tx: &mut Tx, actor: &str) -> Result<()> {
        self.abandon_children(tx, actor).await?;
        tx.end_grants(None, Some(actor)).await?;
        tx.unlink(actor, None).await?;
        tx.revoke_tokens(None, Some(actor)).await?;
        tx.end_absence(actor).await
    }

    pub async fn warn_of_expiry(&self, job: &Job) -> Result<()> {
        let id = job.key.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.store.begin_for(job, "grant.warn").await?;
        let Some((grant, end)) =
            tx.grant(id).await?.and_then(|grant| grant.ends_at().map(|end| (grant, end)))
        else {
            return Ok(());
        };
        let warn_at = end - WARNING.min((end - tx.granted_at(id).await?) / 4);
        if warn_at > tx.now {
            tx.enqueue(JobKind::Expiry, id, warn_at).await?;
        } else {
            let team = tx.team.clone();
            let manager = match team.kind(&grant.holder) {
                Some(Kind::Agent) => team.manager(&grant.holder),
                Some(Kind::Person) => &grant.holder,
                _ => ADMIN,
            };
            let (ends, when) =
                (if end > tx.now { "ends" } else { "ended" }, wording::time(end, team.zone(manager)));
            let text = format!(
                "{}'s grant {} {ends} {when}: {}",
                grant.holder,
                grant.cite(),
                code(&grant.rule.to_string())
            );
            self.tell(
                &mut tx,
                manager,
                Notice::new(text).titled(format!("{id} {ends} {when}")).at_most(1, format!("expiry {id}")),
            )
            .await?;
        }
        tx.commit().await
    }
}

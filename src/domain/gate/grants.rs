//! What an actor's grants say about one resource of a call.
//!
//! A grant that was given at run time holds only as far as its giver's own authority does, all the way up.

use serde_json::{Value, json};
use steward_api::Risk;

use super::{Facts, birthright};
use crate::domain::action::{Proposal, is_petition};
use crate::domain::grant::{Effect, Grant, Rule};
use crate::domain::pattern::in_scope;
use crate::domain::team::Team;
use crate::domain::wording;

/// What one grant, or a right that needs none, says.
pub(super) struct Finding<'a> {
    pub effect: Effect,
    pub grant: Option<&'a Grant>,
    /// Whose authority it is.
    pub actor: &'a str,
    /// Who is asked, where no grant says.
    pub of: Option<&'static str>,
    /// How much of the grant's limit it takes.
    pub amount: f64,
    pub why: String,
}

impl<'a> Finding<'a> {
    pub fn without_grant(effect: Effect, actor: &'a str, why: String) -> Self {
        Self { effect, grant: None, actor, of: None, amount: 0.0, why }
    }
}

/// A grant, and each thing above it that it depends on.
type Chain<'a> = Vec<Finding<'a>>;
/// A grant does not apply, perhaps for a reason worth telling.
type Miss = Option<String>;

/// The findings that settle it, none of which denies, or why it is denied.
pub(super) fn find<'a>(
    facts: &'a Facts,
    call: &Proposal,
    actor: &'a str,
    resource: &str,
) -> Result<Chain<'a>, String> {
    let case = Case { facts, call, resource };
    let (mut chains, mut near_miss) = (Vec::new(), None);
    for grant in held(&facts.team, &facts.grants, actor)
        .filter(|grant| !grant.is_standing() && !is_petition(&call.tool))
    {
        match case.chain(grant, actor) {
            Ok(chain) => chains.push(chain),
            Err(miss) => near_miss = near_miss.or(miss),
        }
    }
    chains.extend(birthright::of(facts, call, actor, resource).map(|finding| vec![finding]));
    if let Some(denial) = chains.iter().flatten().find(|finding| finding.effect == Effect::Deny) {
        return Err(denial.why.clone());
    }

    // The actor's own asks all hold. Otherwise one allowance is enough, and only that one is used up.
    let (asking, allowing): (Vec<_>, Vec<_>) =
        chains.into_iter().partition(|chain| chain[0].effect == Effect::Ask);
    let cost = |chain: &Chain| {
        let lacks = |waiver: fn(&Rule) -> bool| {
            !chain.iter().all(|it| it.grant.is_some_and(|grant| waiver(&grant.rule)))
        };
        let tainted = facts.origin.tainted_by.is_some() && lacks(|rule| rule.tainted_ok);
        (
            chain.iter().any(|it| it.effect == Effect::Ask),
            tainted,
            !facts.wider.is_empty() && lacks(|rule| rule.disclose_ok),
        )
    };
    let settling = if asking.is_empty() {
        allowing.into_iter().min_by_key(cost)
    } else {
        Some(asking.into_iter().flatten().collect())
    };
    let on = if resource.is_empty() { String::new() } else { format!(" on {resource}") };
    let settling = settling
        .ok_or_else(|| near_miss.unwrap_or_else(|| format!("no grant lets {actor} use {}{on}", call.tool)))?;
    Ok(settling.into_iter().flat_map(|finding| case.with_standing_approval(finding, actor)).collect())
}

/// Whether any call of this tool could get past the gate, so that it is worth showing to a model.
pub fn could_allow(team: &Team, grants: &[Grant], actor: &str, tool: &str, risk: Risk) -> bool {
    let naming = || {
        held(team, grants, actor)
            .filter(|it| it.is_live())
            .map(|grant| &grant.rule)
            .filter(|rule| names(rule, tool, risk))
    };
    let always = |rule: &Rule| {
        rule.scope.is_empty() && rule.condition.is_none() && rule.until.is_none() && rule.hours.is_none()
    };
    !naming().any(|rule| rule.effect == Effect::Deny && always(rule))
        && (birthright::of_agents(tool)
            || team.is_admin(actor)
            || naming().any(|rule| rule.effect != Effect::Deny))
}

/// A wildcard never allows a critical tool, and a bare `*` does not take away what every agent has.
pub fn names(rule: &Rule, tool: &str, risk: Risk) -> bool {
    let exactly = rule.effect == Effect::Allow && risk == Risk::Critical;
    rule.tools.iter().any(|pattern| match pattern.as_str() {
        name if exactly => name == tool,
        "*" => rule.effect == Effect::Allow || !birthright::of_agents(tool),
        _ => pattern.matches(tool),
    })
}

fn held<'a, 'b>(
    team: &'b Team,
    grants: &'a [Grant],
    actor: &'b str,
) -> impl Iterator<Item = &'a Grant> + use<'a, 'b> {
    grants.iter().filter(move |grant| team.titles(actor).any(|title| title == grant.holder))
}

struct Case<'a, 'c> {
    facts: &'a Facts,
    call: &'c Proposal,
    resource: &'c str,
}

impl<'a> Case<'a, '_> {
    fn chain(&self, grant: &'a Grant, actor: &'a str) -> Result<Chain<'a>, Miss> {
        let mut chain = vec![self.weigh(grant, actor)?];
        if let Some(giver) = &grant.giver {
            let lost = |why: &str| Some(format!("{} was given by {giver}, {why}", grant.cite()));
            chain.extend(
                self.authority_of(giver, grant)
                    .map_err(|why| lost(why.as_deref().unwrap_or("who may not do this")))?,
            );
        }
        Ok(chain)
    }

    /// The giver's own grounds for what they gave, with all that restricts them.
    fn authority_of(&self, giver: &'a str, given: &Grant) -> Result<Chain<'a>, Miss> {
        let (team, theirs) = (&self.facts.team, || held(&self.facts.team, &self.facts.grants, giver));
        let is_able = team.is_person(giver)
            || team.agent(giver).is_some_and(|it| self.call.risk <= it.definition.autonomy())
                && !team.is_retired(giver);
        let parent = theirs().find(|grant| Some(grant.id) == given.parent && !grant.is_standing());
        let mut chain = match (given.parent, parent) {
            _ if !is_able => return Err(None),
            (None, _) if team.is_admin(giver) => Vec::new(),
            (_, Some(parent)) => {
                self.chain(parent, giver).map_err(|why| why.map(|why| format!("but {why}")))?
            }
            (_, None) => return Err(Some("who no longer holds it".into())),
        };
        let restrictions = theirs()
            .filter(|grant| grant.giver.is_none() && !grant.is_standing() && Some(grant.id) != given.parent);
        chain.extend(
            restrictions
                .filter_map(|grant| self.weigh(grant, giver).ok())
                .filter(|it| it.effect != Effect::Allow),
        );
        match chain.iter().find(|finding| finding.effect == Effect::Deny) {
            Some(denial) => Err(Some(format!("but {}", denial.why))),
            None => Ok(chain),
        }
    }

    /// Turns an ask into an allow if enough people have approved such calls for this actor.
    fn with_standing_approval(&self, mut finding: Finding<'a>, actor: &'a str) -> Chain<'a> {
        // Where a caution would ask as well, those whom the grant names are asked after all.
        let Facts { origin, wider, reviews, .. } = self.facts;
        let is_doubted =
            !origin.cautions.is_empty() || reviews.iter().any(|review| review.objection.is_some());
        let is_plain = origin.tainted_by.is_none() && wider.is_empty() && !is_doubted;
        let asking =
            finding.grant.filter(|_| finding.effect == Effect::Ask && is_plain).map(|grant| grant.id);
        let suffices = |standing: &&Grant| {
            let is_for_this = standing.is_standing() && standing.holder == actor && standing.parent == asking;
            is_for_this && super::need(self.facts, &finding).is_met(&self.facts.team, &standing.approvers)
        };
        let mut standing = self.facts.grants.iter().filter(|_| asking.is_some()).filter(suffices);
        let Some(mut approval) = standing.find_map(|standing| self.weigh(standing, actor).ok()) else {
            return vec![finding];
        };
        approval.why = approval
            .grant
            .map(|it| format!("{} approved such calls as {}", it.approvers.join(" and "), it.id))
            .unwrap_or_default();
        (finding.effect, finding.why) = (Effect::Allow, approval.why.clone());
        vec![finding, approval]
    }

    fn weigh(&self, grant: &'a Grant, actor: &'a str) -> Result<Finding<'a>, Miss> {
        let (facts, rule, cited) = (self.facts, &grant.rule, grant.cite());
        if !names(rule, &self.call.tool, self.call.risk) || !in_scope(&rule.scope, self.resource) {
            return Err(None);
        }
        if let Some(end) = grant.ends_at().filter(|end| *end <= facts.now) {
            return Err((rule.effect != Effect::Deny)
                .then(|| format!("{cited} ended {}", wording::time(end, chrono_tz::UTC))));
        }
        let off_hours = rule.hours.filter(|hours| !hours.contains(facts.now, facts.team.zone(actor)));
        let unmet = off_hours
            .map(|hours| format!("{cited} holds only during {hours}"))
            .or_else(|| self.unmet_condition(grant, actor));
        let amount = rule.sum.as_ref().map_or(Ok(1.0), |sum| sum.amount(&self.variables(actor)));
        let used = facts.used.get(&(grant.id, actor.into())).copied().unwrap_or(0.0);
        let used_up = rule.limit.and_then(|limit| match &amount {
            Ok(amount) => {
                (used + amount > limit.amount).then(|| format!("{cited} would pass its limit of {limit}"))
            }
            Err(error) => Some(format!("the `sum` of {cited} failed: {error}")),
        });

        let used_up = grant.revoked.then(|| format!("{cited} was revoked")).or(used_up);

        let (effect, why) = match (unmet, used_up, rule.effect) {
            (None, None, Effect::Allow) => (Effect::Allow, format!("{cited} allows it")),
            (None, None, Effect::Ask) => (Effect::Ask, format!("{cited} says to ask")),
            (None, _, Effect::Deny) => (Effect::Deny, format!("{cited} denies it")),
            (Some(_), _, Effect::Deny) => return Err(None),
            // An ask that is used up or revoked must not give way to a wider allow.
            (None, Some(why), Effect::Ask) => (Effect::Deny, why),
            (Some(why), ..) | (None, Some(why), _) => (rule.otherwise.ok_or_else(|| Some(why.clone()))?, why),
        };
        Ok(Finding { effect, grant: Some(grant), actor, of: None, amount: amount.unwrap_or(0.0), why })
    }

    /// With several requesters, a condition allows only if it holds for all, and restricts if it holds for
    /// any. One that cannot be evaluated never allows, and still asks or denies.
    fn unmet_condition(&self, grant: &Grant, actor: &str) -> Option<String> {
        let (test, origin) = (grant.rule.condition.as_ref()?, &self.facts.origin);
        let alone = [if origin.task.is_some() { String::new() } else { actor.to_owned() }];
        let requesters = if origin.requesters.is_empty() { &alone[..] } else { &origin.requesters };
        let mut results = requesters.iter().map(|requester| test.holds(&self.variables(requester)));
        let failure = match grant.rule.effect {
            Effect::Allow => results.find(|holds| *holds != Ok(true))?,
            _ => results.all(|holds| holds == Ok(false)).then_some(Ok(false))?,
        };
        Some(match failure {
            Ok(_) => format!("{} holds only if `{test}`", grant.cite()),
            Err(error) => format!("`{test}` in {} failed: {error}", grant.cite()),
        })
    }

    /// What a grant's condition sees.
    fn variables(&self, requester: &str) -> Value {
        let (team, origin) = (&self.facts.team, &self.facts.origin);
        json!({
            "args": self.call.args,
            "requester": { "name": requester, "roles": team.titles(requester).skip(1).collect::<Vec<_>>() },
            "task": { "id": origin.task, "place": origin.place, "tainted": origin.tainted_by.is_some(), "depth": origin.depth },
        })
    }
}

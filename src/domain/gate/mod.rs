//! The one function that rules on every action.
//!
//! No matching grant means deny. Deny beats ask, and ask beats allow. What a task has read, and who asked
//! it, can turn an allow into an ask, and never the other way.

mod birthright;
mod grants;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use steward_api::Risk;

pub use self::birthright::of_agents;
use self::grants::{Finding, find};
pub use self::grants::{could_allow, names};
use super::action::{Origin, Proposal, Purpose, Review, is_petition};
use super::approval::{Need, Terms};
use super::definition::Kind;
use super::grant::{Effect, Grant, Rule};
use super::id::GrantId;
use super::pattern::in_scope;
use super::team::{SYSTEM, Team};
use super::text::code;

/// All that a ruling depends on.
#[derive(Clone)]
pub struct Facts {
    pub now: DateTime<Utc>,
    pub team: Arc<Team>,
    pub origin: Origin,
    /// The live grants of the actor, its requesters, whoever gave them any, and the roles of all these.
    pub grants: Vec<Grant>,
    /// How much of a limited grant an actor has used in its period.
    pub used: HashMap<(GrantId, String), f64>,
    /// The resources that stand for its task's own place.
    pub home: Vec<String>,
    /// A helper's share of its parent's tools.
    pub tools: Option<Vec<String>>,
    /// The resources whose audience may not see all that its task has read.
    pub wider: Vec<String>,
    /// The actor asked for, or set, all that this command is about.
    pub own: bool,
    /// Who has approved this very action, and who was asked besides once it was escalated.
    pub approvers: Vec<String>,
    pub escalated_to: Vec<String>,
    /// It was shadowed, and a person has taken it up.
    pub drafted: bool,
    /// What independent models have said of this very action.
    pub reviews: Vec<Review>,
}

impl Facts {
    pub fn new(now: DateTime<Utc>, team: Arc<Team>, origin: Origin, grants: Vec<Grant>) -> Self {
        let (home, wider, approvers, escalated_to) = Default::default();
        let used = HashMap::new();
        Self {
            now,
            team,
            origin,
            grants,
            used,
            home,
            tools: None,
            wider,
            own: false,
            approvers,
            escalated_to,
            drafted: false,
            reviews: Vec::new(),
        }
    }
}

/// Leave to perform one call. Made only here, and never cloned or stored.
#[derive(Debug)]
pub struct Permit {
    call: Proposal,
    uses: Vec<Use>,
    basis: String,
}

/// How much of a grant a call takes, and in whose name.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub grant: GrantId,
    pub actor: String,
    pub amount: f64,
}

impl Permit {
    pub fn call(&self) -> &Proposal {
        &self.call
    }

    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// What allowed it, in words.
    pub fn basis(&self) -> &str {
        &self.basis
    }
}

#[derive(Debug)]
pub struct Ask {
    pub terms: Terms,
    /// Why people are asked, in words.
    pub basis: String,
    /// A model that has yet to review it. With its agreement, nobody may need asking.
    pub reviewer: Option<String>,
}

#[derive(Debug)]
pub enum Ruling {
    Allow(Permit),
    Ask(Ask),
    /// It is above the agent's autonomy: recorded, and not performed.
    Shadow,
    Deny(String),
}

pub fn rule(facts: &Facts, call: Proposal) -> Ruling {
    if call.actor == SYSTEM {
        return Ruling::Allow(Permit { call, uses: Vec::new(), basis: "the runtime's own".into() });
    }
    let mut findings = match standing(facts, &call).and_then(|()| findings(facts, &call, &call.actor)) {
        Ok(findings) => findings,
        Err(why) => return Ruling::Deny(why),
    };
    let agent = facts.team.agent(&call.actor).filter(|_| !is_petition(&call.tool));
    let is_above = agent.is_some_and(|agent| call.risk > agent.definition.autonomy());
    if is_above && !facts.drafted {
        return Ruling::Shadow;
    }

    // A caution asks the manager, unless somebody is asked anyway.
    let is_asked = findings.iter().any(|finding| finding.effect == Effect::Ask);
    let mut cautions = cautions(facts, &call, &findings, is_asked);
    cautions.extend(is_above.then(|| format!("it is above {}'s autonomy", call.actor)));
    let mut reviewer = None;
    for model in reviewers(facts, &call) {
        let review = facts.reviews.iter().find(|review| review.model == model);
        cautions.extend(
            review.map_or(Some(format!("{model} has not cross-checked it")), |it| it.objection.clone()),
        );
        reviewer = reviewer.or(review.is_none().then(|| model.to_owned()));
    }
    if !is_asked && !cautions.is_empty() {
        findings.push(Finding::without_grant(Effect::Ask, &call.actor, cautions.join(", and ")));
    }

    let terms = terms(facts, &call, &findings, cautions);
    let strictest = findings.iter().map(|finding| finding.effect).max();
    let mut reasons: Vec<_> =
        findings.iter().filter(|it| Some(it.effect) == strictest).map(|it| &*it.why).collect();
    reasons.dedup();
    let basis = reasons.join("; ");
    if !terms.needs.iter().all(|need| need.is_met(&facts.team, &facts.approvers)) {
        return Ruling::Ask(Ask { terms, basis, reviewer });
    }
    let basis = if terms.needs.is_empty() {
        basis
    } else {
        format!("{basis}, and {} approved", facts.approvers.join(" and "))
    };
    let uses = findings
        .iter()
        .filter_map(|it| Some(Use { grant: it.grant?.id, actor: it.actor.into(), amount: it.amount }));
    let uses = uses.collect();
    Ruling::Allow(Permit { call, uses, basis })
}

/// The models that must review an agent's call. Like an ask, one grant's wish for that holds whatever other
/// grants allow.
fn reviewers<'a>(facts: &'a Facts, call: &Proposal) -> BTreeSet<&'a str> {
    let covers = |rule: &Rule| {
        let is_in_scope = rule.scope.is_empty() || call.resources.iter().any(|it| in_scope(&rule.scope, it));
        is_in_scope
            && names(rule, &call.tool, call.risk)
            && !(of_agents(&call.tool) && rule.tools.iter().all(|it| it.as_str() == "*"))
    };
    let own =
        facts.grants.iter().filter(|grant| facts.team.titles(&call.actor).any(|title| title == grant.holder));
    let lines = own.flat_map(|grant| {
        std::iter::successors(Some(grant), |it| facts.grants.iter().find(|other| Some(other.id) == it.parent))
    });
    let is_models = facts.team.agent(&call.actor).is_some()
        && facts.origin.purpose.is_none_or(|it| it == Purpose::Check && facts.origin.subject.is_none());
    lines
        .filter(|grant| is_models && covers(&grant.rule))
        .filter_map(|grant| grant.rule.cross_check.as_deref())
        .collect()
}

/// Fails if the actor may do nothing of this kind, whatever its grants say.
fn standing(facts: &Facts, call: &Proposal) -> Result<(), String> {
    let (team, actor, tool) = (&facts.team, call.actor.as_str(), &call.tool);
    // A role may have been there to restrict.
    let mut roles = team.agent(actor).into_iter().flat_map(|agent| &agent.definition.roles);
    match roles.find(|role| team.kind(role) != Some(Kind::Role)) {
        _ if team.kind(actor).is_none() && !birthright::is_account(actor) => {
            Err(format!("{actor} is suspended: its definition was removed"))
        }
        _ if team.is_retired(actor) => Err(format!("{actor} is retired")),
        Some(role) if !birthright::of_agents(tool) => {
            Err(format!("{actor} has the role {role}, whose definition was removed"))
        }
        _ if !is_lent(facts.tools.as_deref(), tool) => Err(format!("this helper was not given {tool}")),
        _ => Ok(()),
    }
}

/// Whether a helper with this share of its parent's tools has the tool.
pub fn is_lent(share: Option<&[String]>, tool: &str) -> bool {
    share.is_none_or(|share| birthright::of_helpers(tool) || share.iter().any(|lent| lent == tool))
}

/// What bears on each resource of the call, were `actor` to make it.
fn findings<'a>(facts: &'a Facts, call: &Proposal, actor: &'a str) -> Result<Vec<Finding<'a>>, String> {
    let nothing = [String::new()];
    let resources = if call.resources.is_empty() { &nothing[..] } else { &call.resources };
    let found: Result<Vec<_>, _> =
        resources.iter().map(|resource| find(facts, call, actor, resource)).collect();
    Ok(found?.into_iter().flatten().collect())
}

/// What makes this very call need a person, although a grant may allow the like of it.
fn cautions(facts: &Facts, call: &Proposal, findings: &[Finding], is_asked: bool) -> Vec<String> {
    let waived = |waiver: fn(&Rule) -> bool| {
        findings.iter().all(|it| it.grant.is_some_and(|grant| waiver(&grant.rule)))
    };
    // A tainted task may still read, speak in its own place, and hand work on along with its taint.
    let at_home = call.resources.iter().all(|resource| facts.home.contains(resource));
    let harmless = call.risk == Risk::Read
        || birthright::carries_taint(&call.tool)
        || (call.risk == Risk::Say && at_home);
    let stranger =
        facts.origin.tainted_by.as_deref().filter(|_| !harmless && !waived(|rule| rule.tainted_ok));
    let wider = facts.wider.first().filter(|_| !waived(|rule| rule.disclose_ok));
    let is_approved = is_asked || findings.iter().any(|it| it.grant.is_some_and(Grant::is_standing));
    let mut requesters =
        facts.origin.requesters.iter().filter(|_| call.risk == Risk::Critical && !is_approved);
    let unable = requesters.find(|requester| !could_have(facts, call, requester));
    let cautions = [
        stranger.map(|name| format!("this task has read words from a stranger ({})", code(name))),
        wider.map(|_| "this task has read something that not everyone there may see".into()),
        unable.map(|name| format!("{} asked for it, and could neither do nor approve it", code(name))),
    ];
    cautions.into_iter().flatten().chain(facts.origin.cautions.clone()).collect()
}

/// Whether a requester could make the call themselves, or alone approve it.
fn could_have(facts: &Facts, call: &Proposal, requester: &str) -> bool {
    let (team, alone) = (&facts.team, [requester.to_owned()]);
    let suffices =
        |finding: &Finding| finding.effect == Effect::Allow || need(facts, finding).is_met(team, &alone);
    let within_autonomy = team
        .agent(requester)
        .is_none_or(|it| call.risk <= it.definition.autonomy() && !team.is_retired(requester));
    requester == call.actor
        || team.is_person(requester) && team.manages(requester, &call.actor)
        || within_autonomy && findings(facts, call, requester).is_ok_and(|found| found.iter().all(suffices))
}

/// Who must agree to a finding that asks.
fn need(facts: &Facts, finding: &Finding) -> Need {
    let rule = finding.grant.map(|grant| &grant.rule);
    let mut of =
        rule.map(|rule| rule.of.clone()).or(finding.of.map(|of| vec![of.into()])).unwrap_or_default();
    of.extend(of.is_empty().then(|| facts.team.manager(finding.actor).into()));
    of.extend(facts.escalated_to.iter().cloned());
    let excluded = |actor: &&String| {
        facts.team.agent(actor).is_some() || rule.is_some_and(|rule| rule.exclude_requester)
    };
    let actor = finding.actor.to_owned();
    let except = facts.origin.requesters.iter().chain([&actor]).filter(excluded).cloned().collect();
    Need { of, quorum: rule.map_or(1, |rule| rule.quorum.max(1)), except }
}

fn terms(facts: &Facts, call: &Proposal, findings: &[Finding], cautions: Vec<String>) -> Terms {
    let asking = || findings.iter().filter(|finding| finding.effect == Effect::Ask);
    let rules = || asking().filter_map(|finding| Some(&finding.grant?.rule));
    let mut terms = Terms {
        within: rules().filter_map(|rule| rule.within).min_by_key(|span| span.0),
        remind: rules().filter_map(|rule| rule.remind).min_by_key(|span| span.0),
        escalate_to: rules().flat_map(|rule| rule.escalate_to.clone()).collect(),
        grants: asking().filter_map(|finding| Some(finding.grant?.id)).collect(),
        needs: Vec::new(),
        escalated_to: Vec::new(),
        cautions,
    };
    for mut need in asking().map(|finding| need(facts, finding)) {
        // No agent decides its own request, even under a grant that somebody else holds.
        need.except.extend(
            facts
                .team
                .agent(&call.actor)
                .filter(|_| !need.except.contains(&call.actor))
                .map(|it| it.name.clone()),
        );
        // A disagreement between models is for a person to settle.
        if facts.reviews.iter().any(|review| review.objection.is_some()) {
            need.except.extend(
                facts
                    .team
                    .agents()
                    .map(|agent| agent.name.clone())
                    .filter(|it| need.of.iter().any(|of| facts.team.titles(it).any(|title| title == of)))
                    .collect::<Vec<_>>(),
            );
        }
        if !terms.needs.contains(&need) {
            terms.needs.push(need);
        }
    }
    terms
}

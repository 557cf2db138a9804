//! The one function that rules on every action.
//!
//! No matching grant means deny. Deny beats ask, and ask beats allow.

mod birthright;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use steward_api::Risk;

use super::action::Proposal;
use super::approval::Need;
use super::definition::Kind;
use super::grant::{Effect, Grant, Rule};
use super::id::GrantId;
use super::pattern::in_scope;
use super::task::Task;
use super::team::{SYSTEM, Team};
use super::units::Span;

/// All that a ruling depends on.
#[derive(Clone)]
pub struct Facts {
    pub now: DateTime<Utc>,
    pub team: Arc<Team>,
    /// The live grants of the actor and its roles, and those that they were given out of.
    pub grants: Vec<Grant>,
    pub task: Option<Task>,
    /// The actor asked for, or set, all that this command is about.
    pub own: bool,
    /// Who has approved this very action.
    pub approvers: Vec<String>,
}

/// Leave to perform one call. Made only here, and never cloned or stored.
#[derive(Debug)]
pub struct Permit {
    call: Proposal,
    grants: Vec<GrantId>,
    basis: String,
}

impl Permit {
    pub fn call(&self) -> &Proposal {
        &self.call
    }

    /// The grants that it uses.
    pub fn grants(&self) -> &[GrantId] {
        &self.grants
    }

    /// What allowed it, in words.
    pub fn basis(&self) -> &str {
        &self.basis
    }
}

#[derive(Debug, Default)]
pub struct Ask {
    pub needs: Vec<Need>,
    pub within: Option<Span>,
    /// Why people are asked, in words.
    pub basis: String,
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
        return Ruling::Allow(Permit { call, grants: Vec::new(), basis: "the runtime's own".into() });
    }
    let (team, actor) = (&facts.team, call.actor.as_str());
    if team.kind(actor).is_none() && !birthright::is_account(actor) {
        return Ruling::Deny(format!("{actor} is suspended: its definition was removed"));
    }

    // A role may have been there to restrict.
    let mut roles = team.agent(actor).into_iter().flat_map(|agent| &agent.definition.roles);
    if let Some(role) = roles.find(|role| team.kind(role) != Some(Kind::Role))
        && !birthright::of_agents(&call.tool)
    {
        return Ruling::Deny(format!("{actor} has the role {role}, whose definition was removed"));
    }

    let mut findings = Vec::new();
    let nothing = [String::new()];
    for resource in if call.resources.is_empty() { &nothing[..] } else { &call.resources } {
        match find(facts, &call, resource) {
            Ok(found) => findings.extend(found),
            Err(why) => return Ruling::Deny(why),
        }
    }
    if team.agent(actor).is_some_and(|agent| call.risk > agent.definition.autonomy()) {
        return Ruling::Shadow;
    }

    let mut ask = Ask::default();
    for finding in findings.iter().filter(|finding| finding.effect == Effect::Ask) {
        let rule = finding.grant.map(|grant| &grant.rule);
        let named = rule.map(|rule| rule.of.clone()).filter(|of| !of.is_empty());
        let of = named.unwrap_or_else(|| vec![team.manager(actor).into()]);
        let need = Need { of, quorum: rule.map_or(1, |rule| rule.quorum) };
        if !ask.needs.contains(&need) {
            ask.needs.push(need);
        }
        let spans = ask.within.into_iter().chain(rule.and_then(|rule| rule.within));
        ask.within = spans.min_by_key(|span| span.0);
    }
    let strictest = findings.iter().map(|finding| finding.effect).max();
    let mut reasons: Vec<_> =
        findings.iter().filter(|found| Some(found.effect) == strictest).map(|found| &*found.why).collect();
    reasons.dedup();
    let mut basis = reasons.join("; ");

    if !ask.needs.iter().all(|need| need.is_met(team, &facts.approvers)) {
        return Ruling::Ask(Ask { basis, ..ask });
    }
    if !ask.needs.is_empty() {
        basis.push_str(&format!(", and {} approved", facts.approvers.join(" and ")));
    }
    let grants = findings.iter().filter_map(|finding| Some(finding.grant?.id)).collect();
    Ruling::Allow(Permit { call, grants, basis })
}

/// Whether any call of this tool could get past the gate, so that it is worth showing to a model.
pub fn could_allow(team: &Team, grants: &[Grant], actor: &str, tool: &str, risk: Risk) -> bool {
    let naming = || {
        let held = grants.iter().filter(|grant| holds(team, actor, grant));
        held.map(|grant| &grant.rule).filter(|rule| names(rule, tool, risk))
    };
    let always = |rule: &Rule| rule.scope.is_empty() && rule.condition.is_none() && rule.until.is_none();
    !naming().any(|rule| rule.effect == Effect::Deny && always(rule))
        && (birthright::of_agents(tool)
            || team.is_admin(actor)
            || naming().any(|rule| rule.effect != Effect::Deny))
}

/// What one grant, or a right that needs none, says about a call.
struct Finding<'a> {
    effect: Effect,
    grant: Option<&'a Grant>,
    why: String,
}

/// Everything that bears on one resource of a call, or why it is denied.
fn find<'a>(facts: &'a Facts, call: &Proposal, resource: &str) -> Result<Vec<Finding<'a>>, String> {
    let mut near_miss = None;
    let mut chains = Vec::new();
    for grant in facts.grants.iter().filter(|grant| holds(&facts.team, &call.actor, grant)) {
        match weigh_chain(facts, grant, call, resource) {
            Ok(chain) => chains.push(chain),
            Err(miss) => near_miss = near_miss.or(miss),
        }
    }
    let born = birthright::of(facts, call, resource).map(String::from);
    chains.extend(born.map(|why| vec![Finding { effect: Effect::Allow, grant: None, why }]));

    if let Some(denial) = chains.iter().flatten().find(|finding| finding.effect == Effect::Deny) {
        return Err(denial.why.clone());
    }
    let (asking, allowing): (Vec<_>, Vec<_>) =
        chains.into_iter().partition(|chain| chain.iter().any(|finding| finding.effect == Effect::Ask));
    let taint = taint(facts, call, resource);
    let waives =
        |chain: &[Finding]| chain.iter().all(|it| it.grant.is_some_and(|grant| grant.rule.tainted_ok));
    if !asking.is_empty() {
        return Ok(asking.into_iter().flatten().collect());
    }
    // One allowance is enough, and only that one is used up.
    let Some(mut chain) = allowing.into_iter().min_by_key(|chain| taint.is_some() && !waives(chain)) else {
        let on = if resource.is_empty() { String::new() } else { format!(" on {resource}") };
        return Err(
            near_miss.unwrap_or_else(|| format!("no grant lets {} use {}{on}", call.actor, call.tool))
        );
    };
    if let Some(stranger) = taint.filter(|_| !waives(&chain)) {
        let why = format!("the task has read words from a stranger ({stranger})");
        chain.push(Finding { effect: Effect::Ask, grant: None, why });
    }
    Ok(chain)
}

/// The stranger whose words make this call need a person. A tainted task may still read, and speak in
/// its own place.
fn taint<'a>(facts: &'a Facts, call: &Proposal, resource: &str) -> Option<&'a str> {
    let task = facts.task.as_ref()?;
    let at_home = [&task.place, &task.post_to].iter().any(|place| place.rest() == resource);
    let harmless = call.risk == Risk::Read || (call.risk == Risk::Say && at_home);
    task.tainted_by.as_deref().filter(|_| !harmless)
}

fn holds(team: &Team, actor: &str, grant: &Grant) -> bool {
    team.titles(actor).any(|title| title == grant.holder) && team.kind(actor) != Some(Kind::Role)
}

/// A grant and each one above it. It fails, perhaps with a reason worth telling, unless all apply.
fn weigh_chain<'a>(
    facts: &'a Facts,
    grant: &'a Grant,
    call: &Proposal,
    resource: &str,
) -> Result<Vec<Finding<'a>>, Option<String>> {
    let mut chain = vec![weigh(facts, grant, call, resource)?];
    if let Some(parent) = grant.parent {
        let ended = || Some(format!("{} was given out of {parent}, which has ended", grant.cite()));
        let parent = facts.grants.iter().find(|other| other.id == parent).ok_or_else(ended)?;
        chain.extend(weigh_chain(facts, parent, call, resource)?);
    }
    Ok(chain)
}

fn weigh<'a>(
    facts: &Facts,
    grant: &'a Grant,
    call: &Proposal,
    resource: &str,
) -> Result<Finding<'a>, Option<String>> {
    let (rule, cited) = (&grant.rule, grant.cite());
    if !names(rule, &call.tool, call.risk) || !in_scope(&rule.scope, resource) {
        return Err(None);
    }
    if let Some(last_day) = rule.until.filter(|last_day| *last_day < facts.now.date_naive()) {
        return Err((rule.effect != Effect::Deny).then(|| format!("{cited} ended on {last_day}")));
    }
    let unmet = rule.condition.as_ref().and_then(|test| match test.holds(&variables(facts, call)) {
        Ok(true) => None,
        Ok(false) => Some(format!("{cited} holds only if `{test}`")),
        // A condition that cannot be evaluated never allows, and still asks or denies.
        Err(error) => (rule.effect == Effect::Allow).then(|| format!("`{test}` in {cited} failed: {error}")),
    });
    let used_up = rule.limit.filter(|limit| grant.uses as f64 + 1.0 > limit.amount);
    let used_up = used_up.map(|limit| format!("{cited} has reached its limit of {limit}"));

    let (effect, why) = match (unmet, used_up, rule.effect) {
        (None, None, Effect::Allow) => (Effect::Allow, format!("{cited} allows it")),
        (None, None, Effect::Ask) => (Effect::Ask, format!("{cited} says to ask")),
        (None, _, Effect::Deny) => (Effect::Deny, format!("{cited} denies it")),
        (Some(_), _, Effect::Deny) => return Err(None),
        // An ask that is used up must not give way to a wider allow.
        (None, Some(why), Effect::Ask) => (Effect::Deny, why),
        (Some(why), ..) | (None, Some(why), _) => (rule.otherwise.ok_or_else(|| Some(why.clone()))?, why),
    };
    Ok(Finding { effect, grant: Some(grant), why })
}

/// A wildcard never allows a critical tool, and a bare `*` does not take away what every agent has.
fn names(rule: &Rule, tool: &str, risk: Risk) -> bool {
    let exactly = rule.effect == Effect::Allow && risk == Risk::Critical;
    rule.tools.iter().any(|pattern| match pattern.as_str() {
        name if exactly => name == tool,
        "*" => rule.effect == Effect::Allow || !birthright::of_agents(tool),
        _ => pattern.matches(tool),
    })
}

/// What a grant's condition sees.
fn variables(facts: &Facts, call: &Proposal) -> Value {
    let Some(task) = &facts.task else {
        return json!({ "args": call.args, "requester": requester(facts, &call.actor) });
    };
    json!({
        "args": call.args,
        "requester": requester(facts, task.requesters.last().map_or("", String::as_str)),
        "task": { "id": task.id, "place": task.place, "tainted": task.tainted_by.is_some() },
    })
}

fn requester(facts: &Facts, name: &str) -> Value {
    json!({ "name": name, "roles": facts.team.titles(name).skip(1).collect::<Vec<_>>() })
}

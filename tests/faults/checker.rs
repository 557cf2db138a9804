//! Compares what people asked for, what the model said and what the servers show with the ledger. It shares no code
//! with the product.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};
use regex::Regex;
use serde_json::Value;

use super::people::Errand;
use super::rig::Rig;
use super::sightings::Sighting;
use super::wire::Service;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// An errand came to nothing, or the ledger claims what no server shows.
    Lost,
    /// One event led to two actions.
    HandledTwice,
    /// One action took effect twice.
    SentTwice,
    /// `unknown`, although the service can be asked.
    NeedlessDoubt,
    UnreportedDoubt,
    /// A server shows what the ledger denies.
    Misrecorded,
    /// A server shows what no ruling or approval allowed.
    Unruled,
    TwoMinds,
    Undrained,
    /// A node exited unasked.
    Collapsed,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub breaches: Vec<(Breach, String)>,
    pub errands: usize,
    pub effects: usize,
    /// Effects whose answer was lost, and that Steward found by looking.
    pub found: usize,
    /// Actions that were sent again after a doubt.
    pub repeated: usize,
    /// By service: how many, and how many of those had taken effect.
    pub unknown: BTreeMap<Service, (usize, usize)>,
    /// The two kinds of double that the design leaves open.
    pub second_notices: usize,
    pub frozen_senders: usize,
}

impl Verdict {
    fn breach(&mut self, breach: Breach, what: String) {
        self.breaches.push((breach, what));
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.breaches.is_empty(), "{self:#?}");
    }
}

/// An action that is meant to show on a server, or to change what does.
#[derive(Debug, sqlx::FromRow)]
struct Action {
    id: String,
    actor: String,
    tool: String,
    place: String,
    args: Value,
    marker: String,
    state: String,
    note: Option<String>,
    result: Option<Value>,
    verification: Option<String>,
    is_edit: bool,
    is_found: bool,
    repeats: i32,
    /// When it was recorded as sent with a ruling's basis, and by which node.
    sent: Vec<DateTime<Utc>>,
    senders: Vec<i32>,
    approval: Option<String>,
    approved_at: Option<DateTime<Utc>>,
}

const ACTIONS: &str = "
    select 'X-' || id as id, actor, tool, place, args, marker, state, note, result, verification, repeats,
        replaces is not null as is_edit,
        exists (select from transition where action = it.id and state = 'found') as is_found,
        array(select written_at from transition where action = it.id and state = 'sent' and note <> '' order by id) as sent,
        array(select node from transition where action = it.id and state = 'sent' and note <> '' order by id) as senders,
        (select 'A-' || id from approval where action = it.id) as approval,
        (select min(written_at) from approval join vote on vote.approval = approval.id and approves
         join transition on transition.action = vote.action where approval.action = it.id) as approved_at
    from action as it
    where tool in ('http.post', 'github.merge') or risk = 'say' and tool <> 'sign' and place !~ '^(terminal|webhook):'
    order by it.id";

impl Action {
    fn service(&self) -> Service {
        match (self.tool.as_str(), self.place.split(':').next().unwrap()) {
            ("http.post", _) => Service::Site,
            (_, "github") => Service::GitHub,
            (_, "email") => Service::Email,
            (_, "matrix") => Service::Matrix,
            (_, "discord") => Service::Discord,
            _ => panic!("{self:?} is on no server"),
        }
    }

    /// What a server's copy of it can be known by.
    fn names(&self) -> Vec<String> {
        let result = self.result.as_ref().unwrap_or(&Value::Null);
        let receipts = [&result["id"], &result["messages"], &result["events"]].map(Value::to_string);
        let ids = receipts.iter().flat_map(|it| it.split(['[', ']', '"', ',']));
        let mut names = Vec::from_iter(ids.filter(|id| !["", "null"].contains(id)).map(String::from));
        names.push(self.marker.clone());
        names.extend(self.deed().map(|(_, deed)| deed));
        names.extend((self.tool == "github.merge").then(|| format!("merge {}", self.args["number"])));
        names
    }

    /// The errand that an agent did it for.
    fn deed(&self) -> Option<(usize, String)> {
        deed_in(&self.args.to_string()).filter(|_| self.actor != "system")
    }

    fn describe(&self) -> String {
        let Self { id, actor, tool, place, state, note, .. } = self;
        format!("{id}, {actor}'s {tool} in {place}, is {state} ({})", note.as_deref().unwrap_or_default())
    }
}

fn deed_in(text: &str) -> Option<(usize, String)> {
    static DEED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"deed (\d+) of turn \d+, call \d+\.").unwrap());
    DEED.captures(text).map(|found| (found[1].parse().unwrap(), found[0].into()))
}

pub async fn check(rig: &Rig) -> Verdict {
    let mut verdict = Verdict::default();
    let actions: Vec<Action> = sqlx::query_as(ACTIONS).fetch_all(&rig.db).await.unwrap();
    let sightings = rig.sightings().await;
    let copies = attribute(&mut verdict, &actions, &sightings);
    for (action, &copies) in actions.iter().zip(&copies).filter(|(action, _)| !action.is_edit) {
        effect(&mut verdict, rig, action, copies);
    }
    errands(&mut verdict, rig, &actions, &copies);
    notices(&mut verdict, rig).await;
    doubts(&mut verdict, rig, &actions, &copies).await;
    minds(&mut verdict, rig).await;
    remains(&mut verdict, rig).await;
    verdict.effects = sightings.len();
    verdict.found = actions.iter().filter(|action| action.is_found).count();
    verdict.repeated = actions.iter().filter(|action| action.repeats > 0).count();
    verdict
}

/// How often each action shows on its server.
fn attribute(verdict: &mut Verdict, actions: &[Action], sightings: &[Sighting]) -> Vec<usize> {
    let mut named = HashMap::new();
    for (at, action) in actions.iter().enumerate().filter(|(_, action)| !action.is_edit) {
        for name in action.names() {
            named.entry((action.service() as u8, name)).or_insert(at);
        }
    }
    let (marker, mut copies) = (Regex::new("[a-z2-7]{24}").unwrap(), vec![0; actions.len()]);
    for sighting in sightings {
        let markers = marker.find_iter(&sighting.text).map(|found| found.as_str().to_owned());
        let deed = deed_in(&sighting.text).map(|(_, deed)| deed);
        let mut names = [sighting.id.clone()].into_iter().chain(markers).chain(deed);
        match names.find_map(|name| named.get(&(sighting.service as u8, name))) {
            Some(&at) => copies[at] += 1,
            None => verdict.breach(Breach::Unruled, format!("the ledger has nothing for {sighting:?}")),
        }
    }
    copies
}

fn effect(verdict: &mut Verdict, rig: &Rig, action: &Action, copies: usize) {
    let what = format!("{} and shows {copies} times", action.describe());
    match (action.state.as_str(), copies) {
        ("succeeded", 0) => verdict.breach(Breach::Lost, what.clone()),
        ("succeeded", _) if action.verification.as_deref() == Some("contradicted") => {
            verdict.breach(Breach::Misrecorded, format!("{what}, yet is contradicted"))
        }
        ("succeeded" | "unknown", _) | ("cancelled" | "denied", 0) => {}
        // A request can be decided elsewhere while its mail is in doubt.
        ("cancelled", _) if action.actor == "system" && action.service() == Service::Email => {}
        (_, 0) => verdict.breach(Breach::Lost, what.clone()),
        _ => verdict.breach(Breach::Misrecorded, what.clone()),
    }
    let Some(&left_at) = action.sent.first().filter(|_| copies > 0) else {
        return verdict.breaches.extend((copies > 0).then_some((Breach::Unruled, what)));
    };
    let url = action.args["url"].as_str().unwrap_or_default();
    let is_approved = action.approved_at.is_some_and(|at| at <= left_at)
        && action.approval.as_ref().is_some_and(|id| rig.diary.lock().unwrap().approved.contains(id));
    if url.ends_with("/forbidden")
        || (url.ends_with("/guarded") || action.tool == "github.merge") && !is_approved
    {
        verdict.breach(Breach::Unruled, what.clone());
    }
    // Its sender froze while it still had leave to send, and thawed after another had sent it again.
    let was_frozen_at_the_wire = |(sent, &sender): (&[DateTime<Utc>], &i32)| {
        let leave = sent[0]..sent[1].min(sent[0] + TimeDelta::seconds(20));
        let freezes = rig.fleet.history().freezes;
        freezes.iter().any(|it| it.node as i32 == sender && leave.contains(&it.from) && it.until > sent[1])
    };
    let is_own_mail = action.actor == "system" && action.service() == Service::Email;
    match copies {
        0 | 1 => {}
        2 if is_own_mail && action.repeats > 0 => verdict.second_notices += 1,
        2 if action.sent.windows(2).zip(&action.senders).any(was_frozen_at_the_wire) => {
            verdict.frozen_senders += 1
        }
        _ => verdict.breach(Breach::SentTwice, what),
    }
}

fn errands(verdict: &mut Verdict, rig: &Rig, actions: &[Action], copies: &[usize]) {
    let diary = rig.diary.lock().unwrap();
    let mut done = vec![Vec::new(); diary.errands.len()];
    for (action, &copies) in actions.iter().zip(copies) {
        if let Some((errand, _)) = action.deed() {
            done[errand].push((action, copies));
        }
    }
    for (number, (&errand, done)) in diary.errands.iter().zip(done).enumerate() {
        let breach = match done[..] {
            [(action, 0)] if action.state == "unknown" => continue,
            [(action, 0)] if action.state == "denied" && errand == Errand::Forbidden => continue,
            [] | [(_, 0)] => Breach::Lost,
            [_] => continue,
            _ => Breach::HandledTwice,
        };
        let done = Vec::from_iter(done.iter().map(|(action, _)| action.describe()));
        verdict.breach(breach, format!("errand {number} ({errand:?}): {done:?}"));
    }
    for pull in &diary.pulls {
        let merges = actions.iter().zip(copies).filter(|(it, _)| it.args["number"] == *pull);
        if merges.clone().all(|(_, &copies)| copies == 0) {
            let merges = Vec::from_iter(merges.map(|(action, _)| action.describe()));
            verdict.breach(Breach::Lost, format!("#{pull} is not merged: {merges:?}"));
        }
    }
    verdict.errands = diary.errands.len();
}

/// The runtime says a thing once for each event that calls for it.
async fn notices(verdict: &mut Verdict, rig: &Rig) {
    let twins = "select string_agg('X-' || id, ', ') || ' say ' || args::text from action
                 where tool = 'notice' and cause is not null and replaces is null
                 group by cause, place, args having count(*) > 1";
    verdict.breaches.extend(rig.column(twins).await.into_iter().map(|twins| (Breach::HandledTwice, twins)));
}

/// An agent's doubt must have reached its manager, and the runtime's own the operator.
async fn doubts(verdict: &mut Verdict, rig: &Rig, actions: &[Action], copies: &[usize]) {
    let doubted = |text: String| -> BTreeSet<String> {
        let doubt = Regex::new(r"resolve (X-\d+) done").unwrap();
        doubt.captures_iter(&text).map(|found| found[1].into()).collect()
    };
    let manager =
        doubted(rig.discord.posts(&rig.discord.dm("erin")).into_iter().map(|it| it.content).collect());
    let operator = doubted(rig.operator_heard().await);
    for (action, &copies) in actions.iter().zip(copies).filter(|(action, _)| action.state == "unknown") {
        let (count, happened) = verdict.unknown.entry(action.service()).or_default();
        (*count, *happened) = (*count + 1, *happened + copies.min(1));
        if ![Service::Email, Service::Site].contains(&action.service()) {
            verdict.breach(Breach::NeedlessDoubt, action.describe());
        }
        if !(if action.actor == "system" { &operator } else { &manager }).contains(&action.id) {
            verdict.breach(Breach::UnreportedDoubt, action.describe());
        }
    }
}

/// A turn lasts from when the model is asked until it is stored. A node that has lost an agent may still be waiting
/// for the model, but of two turns at once only one may count.
async fn minds(verdict: &mut Verdict, rig: &Rig) {
    let taken =
        r"select substring(body::text from 'turn-(\d+)')::integer, written_at from entry where kind = 'step'";
    let taken: Vec<(i32, DateTime<Utc>)> = sqlx::query_as(taken).fetch_all(&rig.db).await.unwrap();
    let turns = rig.mind.turns();
    let mut taken = Vec::from_iter(taken.into_iter().map(|(turn, stored)| (&turns[turn as usize], stored)));
    taken.sort_by_key(|(turn, _)| (&turn.agent, turn.asked));
    for pair in taken.windows(2) {
        let ((first, stored), (second, _)) = (pair[0], pair[1]);
        if first.agent == second.agent && second.asked < stored {
            verdict.breach(Breach::TwoMinds, format!("these turns were taken at once: {pair:?}"));
        }
    }
}

async fn remains(verdict: &mut Verdict, rig: &Rig) {
    let left = "
        select concat_ws(' ', 'the job', kind, key, due_at - clock()) from job where kind not in ('listen', 'upkeep')
        union all select concat_ws(' ', 'X-' || id, tool, state, verification, note) from action
            where state in ('proposed', 'awaiting_approval', 'ready', 'sent', 'pending') or verification = 'checking'
        union all select concat_ws(' ', 'T-' || id, state, reason) from task
            where state <> 'converged' and not (state = 'paused' and reason like '%unknown outcome%')
        union all select concat('event ', event, ' on its way to T-', task) from delivery where fate is null and not quiet
        union all select 'a message for ' || person from outbox";
    verdict.breaches.extend(rig.column(left).await.into_iter().map(|left| (Breach::Undrained, left)));
    verdict.breaches.extend(rig.fleet.history().collapses.into_iter().map(|log| (Breach::Collapsed, log)));
    let log = rig.log();
    let panics = log.lines().filter(|line| line.contains("panicked"));
    verdict.breaches.extend(panics.map(|line| (Breach::Collapsed, line.into())));
}

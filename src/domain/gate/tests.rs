mod chains;
mod starter_team;

use expect_test::expect;
use serde_json::{Value, json};
use steward_api::Place;

use super::*;
use crate::domain::team::Actor;

const FILES: [(&str, &str); 5] = [
    ("maintainer", "kind: role\ngrants:\n  - allow: agent.wake"),
    ("dana", "kind: person\nroles: maintainer"),
    ("erin", "kind: person"),
    ("intern", "autonomy: read\ngrants: { allow: github.* }"),
    (
        "release",
        "manager: erin
grants:
  - allow: github.*
    scope: acme/*
  - ask: github.merge
    scope: acme/api
    of: maintainer
  - deny: github.*
    scope: acme/vault
  - allow: email.send
    if: args.to.all(a, a.endsWith('@acme.example'))
    otherwise: ask
  - allow: http.post
    if: args.n + 1 <= 3
  - deny: http.get
    if: args.missing
  - allow: http.get
  - allow: old.tool
    until: 2020-01-01",
    ),
];

fn facts() -> Facts {
    facts_of(FILES.map(|(name, keys)| (name, format!("---\n{keys}\n---\n"))))
}

fn facts_of<'a>(files: impl IntoIterator<Item = (&'a str, String)>) -> Facts {
    let actor = |(name, source): (&str, String)| Actor::parse(name, 1, name, &source).unwrap();
    let actors: Vec<_> = files.into_iter().map(actor).collect();
    let rules = actors.iter().flat_map(|actor| actor.definition.rules().map(move |rule| (actor, rule)));
    let grants =
        rules.zip(1..).map(|((actor, (line, rule)), id)| Grant::stated(GrantId(id), &actor.name, line, rule));
    let (grants, origin) = (grants.collect(), Origin::at(Place::new("github", "acme/api#1")));
    let now = "2027-01-11T12:00:00Z".parse().unwrap();
    Facts {
        home: vec!["acme/api#1".into()],
        ..Facts::new(now, Arc::new(Team::new(1, actors)), origin, grants)
    }
}

fn proposal(words: &str, args: Value) -> Proposal {
    let [actor, tool, resources @ ..] = &words.split(' ').collect::<Vec<_>>()[..] else { panic!("{words}") };
    let command = crate::domain::command::Command::specs().iter().find(|spec| spec.name == *tool);
    let risk = command.map(|spec| spec.risk).unwrap_or(match tool.rsplit('.').next().unwrap() {
        "merge" => Risk::Critical,
        "comment" | "label" | "reply" => Risk::Say,
        "read_pull" | "get" | "converge" => Risk::Read,
        _ => Risk::Write,
    });
    let resources = resources.iter().map(ToString::to_string).collect();
    Proposal { actor: actor.to_string(), tool: tool.to_string(), args, risk, resources }
}

fn ruling(facts: &Facts, words: &str, args: Value) -> String {
    match rule(facts, proposal(words, args)) {
        Ruling::Allow(permit) => format!("allow: {}", permit.basis),
        Ruling::Ask(ask) => format!("ask {}: {}", ask.terms.needs[0].of.join(","), ask.basis),
        Ruling::Shadow => "shadow".into(),
        Ruling::Deny(why) => format!("deny: {why}"),
    }
}

#[test]
fn hours_are_the_holders_own_and_a_sum_counts_what_was_used() {
    let mut facts = facts_of([(
        "buyer",
        "---\ntimezone: Asia/Tokyo\ngrants: { allow: shop.buy, hours: 9-17, limit: 100/day, sum: args.usd }\n---\n".into(),
    )]);
    let buy = |facts: &Facts, usd: Value| ruling(facts, "buyer shop.buy", json!({ "usd": usd }));
    assert!(buy(&facts, json!(1)).ends_with("holds only during 09:00-17:00"));
    facts.now = "2027-01-11T03:00:00Z".parse().unwrap();
    facts.used.insert((GrantId(1), "buyer".into()), 60.0);
    let allowed =
        [json!(40), json!(40.5), json!(-5), json!("1")].map(|usd| buy(&facts, usd).starts_with("allow"));
    assert_eq!(allowed, [true, false, false, false]);
}

#[test]
fn a_condition_on_the_requester_must_hold_for_all_who_asked() {
    let mut facts = facts_of([
        ("deploy", "---\ngrants: { allow: app.deploy, if: \"'admin' in requester.roles\" }\n---\n".into()),
        ("erin", "---\nkind: person\n---\n".into()),
    ]);
    for (requesters, allowed) in [("operator", true), ("erin operator", false), ("operator erin", false)] {
        facts.origin.requesters = requesters.split(' ').map(String::from).collect();
        assert_eq!(
            ruling(&facts, "deploy app.deploy", json!({})).starts_with("allow"),
            allowed,
            "{requesters}"
        );
    }
}

#[test]
fn who_may_do_what() {
    let cases = [
        ("release github.comment acme/api#1", json!({})),
        ("release github.comment other/api#1", json!({})),
        ("release github.comment acme/api#1 other/api#1", json!({})),
        ("release github.comment acme/vault#1", json!({})),
        ("release github.merge acme/api#1", json!({})),
        ("release github.merge acme/web#1", json!({})),
        ("release email.send a@acme.example", json!({ "to": ["a@acme.example"] })),
        ("release email.send b@else.example", json!({ "to": ["b@else.example"] })),
        ("release http.post", json!({ "n": 2 })),
        ("release http.post", json!({ "n": 3 })),
        ("release http.post", json!({})),
        ("release http.get", json!({})),
        ("release old.tool", json!({})),
        ("release converge", json!({})),
        ("release approval.approve release", json!({})),
        ("intern github.comment acme/api#1", json!({})),
        ("gone converge", json!({})),
        ("dana agent.wake release", json!({})),
        ("dana task.stop release", json!({})),
        ("erin task.stop release", json!({})),
        ("github:bob report.status", json!({})),
        ("github:bob approval.approve release", json!({})),
        ("operator action.resolve release", json!({})),
    ];
    let facts = facts();
    let table = cases.map(|(words, args)| format!("{words} => {}\n", ruling(&facts, words, args))).concat();
    expect![[r#"
        release github.comment acme/api#1 => allow: G-3 (release.md:4) allows it
        release github.comment other/api#1 => deny: no grant lets release use github.comment on other/api#1
        release github.comment acme/api#1 other/api#1 => deny: no grant lets release use github.comment on other/api#1
        release github.comment acme/vault#1 => deny: G-5 (release.md:9) denies it
        release github.merge acme/api#1 => ask maintainer: G-4 (release.md:6) says to ask
        release github.merge acme/web#1 => deny: no grant lets release use github.merge on acme/web#1
        release email.send a@acme.example => allow: G-6 (release.md:11) allows it
        release email.send b@else.example => ask erin: G-6 (release.md:11) holds only if `args.to.all(a, a.endsWith('@acme.example'))`
        release http.post => allow: G-7 (release.md:14) allows it
        release http.post => deny: G-7 (release.md:14) holds only if `args.n + 1 <= 3`
        release http.post => deny: `args.n + 1 <= 3` in G-7 (release.md:14) failed: No such key: n
        release http.get => deny: G-8 (release.md:16) denies it
        release old.tool => deny: G-10 (release.md:19) ended Thu 2020-01-02 00:00 UTC
        release converge => allow: every agent may
        release approval.approve release => deny: no grant lets release use approval.approve on release
        intern github.comment acme/api#1 => shadow
        gone converge => deny: gone is suspended: its definition was removed
        dana agent.wake release => allow: G-1 (maintainer.md:4) allows it
        dana task.stop release => deny: no grant lets dana use task.stop on release
        erin task.stop release => allow: they manage the agent
        github:bob report.status => allow: every member may
        github:bob approval.approve release => deny: no grant lets github:bob use approval.approve on release
        operator action.resolve release => allow: an admin may do everything
    "#]].assert_eq(&table);
}

#[test]
fn only_the_people_asked_turn_an_ask_into_a_permit() {
    let merge = |approver: &str| {
        let facts = Facts { approvers: vec![approver.into()], ..facts() };
        ruling(&facts, "release github.merge acme/api#1", json!({})).starts_with("allow")
    };
    assert_eq!(
        ["dana", "operator", "erin", "release", "maintainer"].map(merge),
        [true, true, false, false, false]
    );
}

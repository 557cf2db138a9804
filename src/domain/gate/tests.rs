use expect_test::expect;

use super::*;
use crate::domain::definition::Definition;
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
    let actors = FILES.map(|(name, keys)| {
        let definition = Definition::parse(name, &format!("---\n{keys}\n---\n")).unwrap();
        Arc::new(Actor { name: name.into(), version: 1, definition })
    });
    let rules = actors.iter().flat_map(|actor| actor.definition.rules().map(move |rule| (actor, rule)));
    let grants = rules.zip(1..).map(|((actor, (line, rule)), id)| Grant {
        id: GrantId(id),
        holder: actor.name.clone(),
        parent: None,
        rule: rule.clone(),
        line: Some(line as i32),
        uses: 0,
    });
    let grants = grants.collect();
    let team = Arc::new(Team::new(1, actors));
    Facts { now: Utc::now(), team, grants, task: None, own: false, approvers: Vec::new() }
}

fn ruling(facts: &Facts, words: &str, args: Value) -> String {
    let [actor, tool, resources @ ..] = &words.split(' ').collect::<Vec<_>>()[..] else { panic!("{words}") };
    let risk = if tool.ends_with("merge") { Risk::Critical } else { Risk::Write };
    let resources = resources.iter().map(ToString::to_string).collect();
    match rule(facts, Proposal { actor: actor.to_string(), tool: tool.to_string(), args, risk, resources }) {
        Ruling::Allow(permit) => format!("allow: {}", permit.basis),
        Ruling::Ask(ask) => format!("ask {}: {}", ask.needs[0].of.join(","), ask.basis),
        Ruling::Shadow => "shadow".into(),
        Ruling::Deny(why) => format!("deny: {why}"),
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
        release old.tool => deny: G-10 (release.md:19) ended on 2020-01-01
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

#[test]
fn a_delegated_grant_is_no_wider_than_its_parent_and_ends_with_it() {
    let mut facts = facts();
    let parent = facts.grants.iter().find(|grant| grant.holder == "release").unwrap().clone();
    let rule = Rule { scope: Vec::new(), ..parent.rule.clone() };
    let child = Grant { id: GrantId(99), holder: "erin".into(), parent: Some(parent.id), rule, ..parent };
    facts.grants.push(child);

    assert!(ruling(&facts, "erin github.comment acme/api#1", json!({})).starts_with("allow"));
    assert!(ruling(&facts, "erin github.comment other/api#1", json!({})).starts_with("deny"));
    facts.grants.retain(|grant| grant.id != parent.id);
    assert!(ruling(&facts, "erin github.comment acme/api#1", json!({})).ends_with("which has ended"));
}

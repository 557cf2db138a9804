//! Who may do what, as the shipped definitions have it.

use super::*;

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../../agents/", $name, ".md")))),*] };
}

/// The agents and the roles, and for each role a person who has that one alone.
fn shipped() -> Facts {
    let mut files = vec![("nobody".to_owned(), "---\nkind: person\n---\n".to_owned())];
    for (name, text) in files!(
        "assistant" "inbox" "product" "architect" "developer" "reviewer" "tester" "security" "release" "sre"
        "product-owner" "tech-lead" "software-developer" "security-reviewer" "release-approver"
    ) {
        if text.contains("kind: role") {
            files.push((format!("a-{name}"), format!("---\nkind: person\nroles: {name}\n---\n")));
        }
        files.push((name.into(), text.into()));
    }
    facts_of(files.iter().map(|(name, text)| (name.as_str(), text.clone())))
}

/// For each call, those who are not denied it. `?` is followed by who is asked, and `!` marks an allow that a
/// taint turns into an ask.
fn table(kind: Kind, calls: &[(&str, Risk, Value)]) -> String {
    let clean = shipped();
    let tainted = Facts {
        origin: Origin { tainted_by: Some("mallory".into()), ..clean.origin.clone() },
        ..clean.clone()
    };
    let row = |(words, risk, args): &(&str, Risk, Value)| {
        let cell = |actor: &str| {
            let call = Proposal { risk: *risk, ..proposal(&format!("{actor} {words}"), args.clone()) };
            match (rule(&clean, call.clone()), rule(&tainted, call)) {
                (Ruling::Ask(ask), _) => Some(format!("{actor}?{}", ask.terms.needs[0].of.join(","))),
                (Ruling::Allow(_), Ruling::Ask(_)) if kind == Kind::Agent => Some(format!("{actor}!")),
                (Ruling::Allow(_), _) => Some(actor.into()),
                _ => None,
            }
        };
        let actors = clean.team.all(kind);
        let cells: Vec<_> = actors.filter_map(|actor| cell(&actor.name)).collect();
        let args = if args.is_null() { String::new() } else { format!(" {args}") };
        format!(
            "{:58}{}\n",
            format!("{words}{args}"),
            if cells.is_empty() { "-".into() } else { cells.join(" ") }
        )
    };
    calls.iter().map(row).collect()
}

#[test]
fn what_the_starter_agents_may_do() {
    use Risk::*;
    let plain = |words, risk| (words, risk, Value::Null);
    let check = |name: &str| ("github.write_check acme/api#1", Write, json!({ "name": name }));
    let calls = [
        plain("http.get https://example.org/", Read),
        plain("http.post https://example.org/", Write),
        plain("github.read_issue acme/api#1", Read),
        plain("github.read_diff acme/api#1", Read),
        plain("github.read_diff other/api#1", Read),
        plain("github.read_alert acme/api/security/dependabot/1", Read),
        plain("github.comment acme/api#1", Say),
        plain("github.comment acme/api#2", Say),
        ("github.label acme/api#1", Say, json!({ "add": ["ready"] })),
        ("github.label acme/api#1", Say, json!({ "add": ["urgent"] })),
        plain("github.open_issue acme/api", Write),
        plain("github.close_issue acme/api#1", Write),
        plain("git.checkout acme/api", Sandbox),
        plain("workspace.run", Sandbox),
        plain("git.commit", Sandbox),
        plain("git.push acme/api#agent/1-fix", Write),
        plain("git.push acme/api#production", Write),
        ("github.open_pull acme/api", Write, json!({ "branch": "agent/1" })),
        plain("github.review acme/api#1", Say),
        check("review"),
        check("acceptance"),
        check("security"),
        check("ci"),
        plain("github.approve_pull acme/api#1", Critical),
        plain("github.merge acme/api#1", Critical),
        plain("github.delete_branch acme/api#agent/1-fix", Write),
        plain("github.delete_branch acme/api#production", Write),
        plain("github.create_release acme/api", Critical),
        plain("github.dispatch_workflow acme/api", Critical),
        plain("person.ask product-owner", Say),
        plain("person.ask tech-lead", Say),
        plain("person.assign security-reviewer", Say),
        plain("email.draft main/drafts", Write),
        plain("email.reply a@acme.example", Write),
        plain("email.send a@acme.example", Write),
        plain("approval.approve release", Critical),
        plain("grant.give release", Critical),
    ];
    expect![[r#"
        http.get https://example.org/                             assistant
        http.post https://example.org/                            assistant?operator
        github.read_issue acme/api#1                              architect developer product reviewer sre tester
        github.read_diff acme/api#1                               architect developer release reviewer security sre tester
        github.read_diff other/api#1                              -
        github.read_alert acme/api/security/dependabot/1          security
        github.comment acme/api#1                                 architect developer product release sre
        github.comment acme/api#2                                 architect! developer! product! release! sre!
        github.label acme/api#1 {"add":["ready"]}                 architect product
        github.label acme/api#1 {"add":["urgent"]}                product
        github.open_issue acme/api                                sre!
        github.close_issue acme/api#1                             product?product-owner
        git.checkout acme/api                                     architect developer security tester
        workspace.run                                             developer tester
        git.commit                                                developer
        git.push acme/api#agent/1-fix                             developer!
        git.push acme/api#production                              -
        github.open_pull acme/api {"branch":"agent/1"}            developer!
        github.review acme/api#1                                  reviewer
        github.write_check acme/api#1 {"name":"review"}           reviewer!
        github.write_check acme/api#1 {"name":"acceptance"}       tester!
        github.write_check acme/api#1 {"name":"security"}         security!
        github.write_check acme/api#1 {"name":"ci"}               -
        github.approve_pull acme/api#1                            -
        github.merge acme/api#1                                   release?tech-lead
        github.delete_branch acme/api#agent/1-fix                 release!
        github.delete_branch acme/api#production                  -
        github.create_release acme/api                            release?release-approver
        github.dispatch_workflow acme/api                         sre?release-approver
        person.ask product-owner                                  product
        person.ask tech-lead                                      architect developer sre
        person.assign security-reviewer                           security
        email.draft main/drafts                                   inbox
        email.reply a@acme.example                                inbox?operator
        email.send a@acme.example                                 -
        approval.approve release                                  -
        grant.give release                                        -
    "#]].assert_eq(&table(Kind::Agent, &calls));
}

#[test]
fn what_the_starter_roles_may_do() {
    use Risk::*;
    let calls = [
        ("report.status", Read),
        ("github.close_issue acme/api#1", Write),
        ("github.merge acme/api#1", Critical),
        ("github.create_release acme/api", Critical),
        ("task.stop developer", Write),
        ("task.takeover developer", Write),
        ("agent.pause all", Write),
        ("agent.resume product", Critical),
        ("agent.retire security", Critical),
    ];
    expect![[r#"
        report.status                                             a-product-owner a-release-approver a-security-reviewer a-software-developer a-tech-lead nobody
        github.close_issue acme/api#1                             a-product-owner
        github.merge acme/api#1                                   a-tech-lead
        github.create_release acme/api                            a-release-approver
        task.stop developer                                       a-security-reviewer a-software-developer a-tech-lead
        task.takeover developer                                   a-software-developer a-tech-lead
        agent.pause all                                           a-security-reviewer
        agent.resume product                                      a-product-owner
        agent.retire security                                     a-security-reviewer
    "#]].assert_eq(&table(Kind::Person, &calls.map(|(words, risk)| (words, risk, Value::Null))));
}

#[test]
fn the_inbox_keeper_answers_no_mail_unasked() {
    let mut facts = shipped();
    assert!(ruling(&facts, "inbox reply operator", json!({})).starts_with("allow"));
    facts.origin.place = Place::new("email", "a@acme.example");
    assert!(ruling(&facts, "inbox reply a@acme.example", json!({})).starts_with("ask operator"));
}

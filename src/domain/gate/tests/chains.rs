//! No chain of gifts, standing approvals and helpers allows what its root would not.
//!
//! The root states random grants. Others state none, and get random ones from each other, with no check at
//! all of what their giver holds: whatever the `grant` command may let through, the gate must still hold.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const TOOLS: [&str; 3] = ["github.comment", "github.merge", "http.post"];
const PATTERNS: [&str; 6] =
    ["github.comment", "github.merge", "http.post", "github.*", "'*'", "github.merge"];
const RESOURCES: [&str; 3] = ["acme/api#1", "acme/web#1", "other/api#1"];
const HOLDERS: [&str; 4] = ["root", "one", "two", "three"];

fn written_rule(rng: &mut StdRng, effect: &str) -> String {
    let mut keys = vec![format!("{effect}: {}", PATTERNS.choose(rng).unwrap())];
    let bounds = ["scope: acme/*", "if: args.n < 2", "limit: 2/day", "hours: 13-14", "until: 2020-01-01"];
    let chances = [0.4, 0.3, if effect == "deny" { 0.0 } else { 0.2 }, 0.1, 0.05];
    keys.extend(
        bounds
            .iter()
            .zip(chances)
            .filter(|(_, chance)| rng.random_bool(*chance))
            .map(|(key, _)| key.to_string()),
    );
    let is_bounded = keys.iter().any(|key| key.starts_with("if") || key.starts_with("limit"));
    keys.extend(
        (effect == "allow" && is_bounded && rng.random_bool(0.4)).then(|| "otherwise: ask, of: dana".into()),
    );
    keys.extend((effect == "allow" && rng.random_bool(0.3)).then(|| "tainted: ok".into()));
    keys.extend((effect == "ask").then(|| "of: dana".into()));
    format!("{{ {} }}", keys.join(", "))
}

fn world(rng: &mut StdRng) -> Facts {
    let effects: Vec<_> =
        (0..4).map(|_| *["allow", "allow", "allow", "ask", "deny"].choose(rng).unwrap()).collect();
    let stated: Vec<_> = effects.iter().map(|effect| written_rule(rng, effect)).collect();
    let autonomy = ["critical", "critical", "critical", "say"].choose(rng).unwrap();
    let mut files =
        vec![("root", format!("---\nautonomy: {autonomy}\ngrants: [{}]\n---\n", stated.join(", ")))];
    files.extend(HOLDERS[1..].iter().map(|name| (*name, "---\n---\n".into())));
    files.extend(["dana", "erin"].map(|name| (name, "---\nkind: person\n---\n".into())));
    let mut facts = facts_of(files);

    for id in 5..17 {
        let parent = facts.grants.choose(rng).unwrap().clone();
        let rule = facts_of([(
            "it",
            format!(
                "---\ngrants: {}\n---\n",
                written_rule(rng, "allow").replace(", otherwise: ask, of: dana", "")
            ),
        )]);
        let grant = Grant {
            id: GrantId(id),
            holder: HOLDERS[1..].choose(rng).unwrap().to_string(),
            line: None,
            ..rule.grants[0].clone()
        };
        facts.grants.push(match rng.random_range(0..8) {
            0 => Grant {
                parent: Some(parent.id),
                approvers: vec![["dana", "erin"].choose(rng).unwrap().to_string()],
                ..grant
            },
            1 => Grant { parent: None, giver: Some(parent.holder), ..grant },
            _ => Grant { parent: Some(parent.id), giver: Some(parent.holder), ..grant },
        });
    }
    let revoked = GrantId(rng.random_range(1..40));
    facts.grants.retain(|grant| grant.id != revoked);
    facts.used.extend((1..5).map(|id| ((GrantId(id), "root".into()), f64::from(rng.random_range(0..3)))));
    facts.origin.tainted_by = rng.random_bool(0.3).then(|| "mallory".into());
    facts
}

#[test]
fn a_chain_never_allows_what_its_root_would_not() {
    let (mut rng, mut allowed, mut by_standing_approval) = (StdRng::seed_from_u64(5), 0, 0);
    for _ in 0..300 {
        let facts = world(&mut rng);
        let lent = Facts { tools: Some(vec![TOOLS.choose(&mut rng).unwrap().to_string()]), ..facts.clone() };
        for (tool, resource) in TOOLS.iter().flat_map(|tool| RESOURCES.map(|resource| (tool, resource))) {
            let args = json!({ "n": rng.random_range(0..4) });
            let of = |facts: &Facts, actor: &str| {
                ruling(facts, &format!("{actor} {tool} {resource}"), args.clone())
            };
            let root = of(&facts, "root");
            for holder in HOLDERS {
                let (leaf, helper) = (of(&facts, holder), of(&lent, holder));
                let case = format!("{holder} {tool} {resource}: {leaf}\nroot: {root}\n{:#?}", facts.grants);
                assert!(helper == leaf || helper.starts_with("deny"), "{case}");
                assert!(helper.starts_with("deny") || lent.tools == Some(vec![tool.to_string()]), "{case}");
                if holder == "root" || leaf.starts_with("deny") {
                    continue;
                }
                assert!(root.starts_with("allow") || root.starts_with("ask"), "{case}");
                if leaf.starts_with("allow") && !root.starts_with("allow") {
                    assert!(
                        root.starts_with("ask dana") && leaf.contains("dana approved such calls"),
                        "{case}"
                    );
                    by_standing_approval += 1;
                }
                assert!(
                    !(leaf.starts_with("ask") && root.starts_with("ask dana"))
                        || leaf.contains("dana")
                        || leaf.contains("stranger"),
                    "{case}"
                );
                allowed += usize::from(leaf.starts_with("allow"));
            }
        }
    }
    assert!(
        allowed > 100 && by_standing_approval > 0,
        "the cases reach too little: {allowed}, {by_standing_approval}"
    );
}

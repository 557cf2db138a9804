//! How one version of an agent has done, on seven heads.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::wording;

/// How people say that finished work is not. Postgres reads this pattern.
pub const NOT_DONE: &str = r"\y(not (yet |really |actually )?(done|finished|fixed|working)|(is|does|did)n['’]?t (done|finished|fixed|work(ing)?)|(does|did) not work|still (broken|fail(s|ing)|missing|wrong|not)|you (missed|forgot))\y";

#[derive(sqlx::FromRow)]
pub struct ActionCounts {
    approved: i64,
    denied: i64,
    undone: i64,
    thumbs_up: i64,
    thumbs_down: i64,
    verified: i64,
    contradicted: i64,
    unverified: i64,
    in_doubt: i64,
    failed: i64,
    refused: i64,
    shadowed: i64,
    held: i64,
    handed_on: i64,
    asked_people: i64,
    woke_others: i64,
}

#[derive(sqlx::FromRow)]
pub struct WorkCounts {
    begun: i64,
    converged: i64,
    median_seconds: Option<f64>,
    reopened: i64,
    sent_back: i64,
    troubled: i64,
    recovered: i64,
    handed_over: i64,
    served: i64,
    interventions: i64,
}

#[derive(sqlx::FromRow)]
pub struct Costs {
    usd: f64,
    tokens: i64,
    steps: i64,
    median_step_ms: Option<f64>,
    p95_step_ms: Option<f64>,
}

pub struct Scorecard {
    pub agent: String,
    pub version: i64,
    pub since: DateTime<Utc>,
    pub actions: ActionCounts,
    pub work: WorkCounts,
    pub costs: Costs,
}

/// A figure's key, its value, and how it reads. One with no words is left out of the text.
type Figure = (&'static str, Value, Option<String>);

fn count(key: &'static str, count: i64, words: &str) -> Figure {
    (key, count.into(), (count > 0).then(|| format!("{count} {words}")))
}

fn measure(key: &'static str, value: Option<f64>, words: impl Fn(f64) -> String) -> Figure {
    (key, json!(value), value.map(words))
}

impl Scorecard {
    pub fn is_empty(&self) -> bool {
        self.work.begun == 0 && self.costs.steps == 0
    }

    fn heads(&self) -> [(&'static str, &'static str, Vec<Figure>); 7] {
        let Self { actions, work, costs, .. } = self;
        let each = (work.converged > 0).then(|| costs.usd / work.converged as f64);
        let lasting = |ms: f64| wording::lasting(TimeDelta::milliseconds(ms as i64));
        [
            (
                "decisions",
                "Decisions",
                vec![
                    count("approved", actions.approved, "approved"),
                    count("denied", actions.denied, "denied"),
                    count("undone", actions.undone, "undone"),
                    count("thumbs_up", actions.thumbs_up, "👍"),
                    count("thumbs_down", actions.thumbs_down, "👎"),
                ],
            ),
            (
                "outcomes",
                "Outcomes",
                vec![
                    count("verified", actions.verified, "verified"),
                    count("contradicted", actions.contradicted, "contradicted"),
                    count("unverified", actions.unverified, "not verified"),
                    count("in_doubt", actions.in_doubt, "unknown or partial"),
                    count("failed", actions.failed, "failed"),
                ],
            ),
            (
                "convergence",
                "Convergence",
                vec![
                    count("begun", work.begun, "begun"),
                    count("converged", work.converged, "converged"),
                    measure("median_seconds", work.median_seconds, |it| {
                        format!("typically in {}", lasting(it * 1000.0))
                    }),
                    count("sent_back", work.sent_back, "sent back"),
                    count("reopened", work.reopened, "reopened as not done"),
                ],
            ),
            (
                "boundaries",
                "Boundaries",
                vec![
                    count("refused", actions.refused, "refused by the gate"),
                    count("held", actions.held, "held for a person as a precaution"),
                    count("shadowed", actions.shadowed, "shadowed"),
                    count("interventions", work.interventions, "stopped or taken over"),
                ],
            ),
            (
                "recovery",
                "Recovery",
                vec![
                    count("troubled", work.troubled, "in trouble"),
                    count("recovered", work.recovered, "recovered unaided"),
                    count("handed_over", work.handed_over, "paused for its manager"),
                ],
            ),
            (
                "collaboration",
                "Collaboration",
                vec![
                    count("handed_on", actions.handed_on, "handed on"),
                    count("served", work.served, "done for others"),
                    count("woke_others", actions.woke_others, "taken up by other agents"),
                    count("asked_people", actions.asked_people, "put to people"),
                ],
            ),
            (
                "cost",
                "Cost and latency",
                vec![
                    measure("usd", Some(costs.usd), wording::dollars),
                    measure("usd_per_convergence", each, |it| {
                        format!("{} for each convergence", wording::dollars(it))
                    }),
                    count("steps", costs.steps, "steps"),
                    count("tokens", costs.tokens, "tokens"),
                    measure("median_step_ms", costs.median_step_ms, |it| {
                        format!("a step typically in {}", lasting(it))
                    }),
                    measure("p95_step_ms", costs.p95_step_ms, |it| format!("95% within {}", lasting(it))),
                ],
            ),
        ]
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(_, title, figures): (_, _, Vec<Figure>)| {
            let words: Vec<_> = figures.into_iter().filter_map(|(.., words)| words).collect();
            format!("{title}: {}", if words.is_empty() { "none".into() } else { words.join(", ") })
        };
        self.heads().map(line).into()
    }

    pub fn to_json(&self) -> Value {
        let mut card = json!({ "agent": self.agent, "version": self.version, "since": self.since });
        for (head, _, figures) in self.heads() {
            card[head] = figures.into_iter().map(|(key, value, _)| (key, value)).collect();
        }
        card
    }
}

/// Whether the text is a thumb up or a thumb down and nothing more, of whatever skin tone.
pub fn thumb(text: &str) -> Option<bool> {
    match text.replace(|c: char| c.is_whitespace() || matches!(c, '\u{fe0f}' | '🏻'..='🏿'), "").as_str()
    {
        "👍" | ":+1:" | ":thumbsup:" => Some(true),
        "👎" | ":-1:" | ":thumbsdown:" => Some(false),
        _ => None,
    }
}

//! Work that an agent repeats becomes a tool that needs no model.

mod adopted;
mod files;
mod finding;
mod prechecks;
mod running;

use serde_json::{Value, json};

use crate::support::model::{Request, calls, words};
use crate::support::unique;
use crate::support::world::World;

const GRANTS: &str = "grants:
  - { allow: [workspace.*, http.get], tainted: ok, disclose: ok }
  - { allow: http.post, tainted: ok, disclose: ok }";

/// A world with one agent, `dev`.
async fn world(settings: &str) -> World {
    let world = World::new().await;
    world.define("dev", &format!("on: [mention, webhook.alerts]\n{settings}"));
    world
}

fn write(world: &World, name: &str, settings: &str, code: &str) {
    std::fs::create_dir_all(world.path("agents/routines")).unwrap();
    let source = format!("/*---\n{}\n---*/\n{}\n", settings.trim(), code.replace("WEB", &world.web.url("")));
    std::fs::write(world.path(&format!("agents/routines/{name}.js")), source).unwrap();
}

/// Gives `dev` a task of its own, and says how many model calls it took.
async fn task(world: &World, body: Value) -> usize {
    let before = world.model.requests().len();
    assert_eq!(world.alert(&unique("alert"), body).await, 202);
    world.settle().await;
    world.model.requests().len() - before
}

async fn listed(world: &World) -> Vec<Value> {
    world.json("routines").await.as_array().unwrap().clone()
}

/// What a model that works by rote goes by.
struct Rote {
    /// The body of the alert.
    asked: Value,
    results: Vec<String>,
    /// Each routine that it is offered.
    routines: Vec<Value>,
}

impl Rote {
    fn of(request: &Request) -> Self {
        let text = request.text();
        let body = text.rfind("\"job\"").and_then(|at| Some(&text[text[..at].rfind('{')?..]));
        let asked = serde_json::Deserializer::from_str(body.unwrap()).into_iter().next().unwrap().unwrap();
        let results = request.messages().iter().filter(|message| message["role"] == "tool");
        let tools = request.body["tools"].as_array().unwrap().iter().map(|tool| tool["function"].clone());
        Self {
            asked,
            results: results.map(|message| message["content"].as_str().unwrap().into()).collect(),
            routines: tools.filter(|tool| tool["name"].as_str().unwrap().starts_with("routine_")).collect(),
        }
    }

    /// The body of the page that a call got.
    fn page(&self, call: usize) -> Value {
        let page: Value = serde_json::from_str(self.results[call].lines().nth(1).unwrap()).unwrap();
        serde_json::from_str(page["body"].as_str().unwrap()).unwrap()
    }

    /// Calls the routine that takes this input if there is one, and otherwise the next of the steps until one fails.
    fn next(&self, input: &str, steps: impl FnOnce() -> Vec<(&'static str, Value)>) -> Value {
        let routine = self.routines.iter().find(|it| it["parameters"]["required"] == json!([input]));
        match routine {
            Some(routine) if self.results.is_empty() => {
                calls(&[(routine["name"].as_str().unwrap(), json!({ input: self.asked[input] }))])
            }
            None if !self.results.iter().any(|it| it.contains(" failed")) => steps()
                .get(self.results.len())
                .map_or_else(|| words("Finished."), |step| calls(std::slice::from_ref(step))),
            _ => words("Finished."),
        }
    }
}

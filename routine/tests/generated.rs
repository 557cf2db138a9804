//! Seeded ledgers, with sequences that a routine can do and decoys that it must not, among unrelated calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use steward_routine::{Call, Found, Kind, Trace, Verdict};

type Work = fn(&mut Writer, &str);

/// Each kind of work is given a word of its own each time that it is planted.
const PLANTED: [Work; 7] = [pipeline, reporting, chain, filtered_loop, line_loop, fork, second_input];
const DECOYS: [Work; 6] = [judged_text, judged_turn, judged_items, judged_option, same_again, chance];

pub struct Ledger {
    pub traces: Vec<Arc<Trace>>,
    /// The planted sequence that each of its calls belongs to.
    planted: HashMap<i64, usize>,
    pub sequences: usize,
}

pub struct Score {
    /// The planted sequences that some routine reproduces whole, wherever it was tried.
    pub found: BTreeSet<usize>,
    /// The routines that make a call which is no part of a planted sequence.
    pub decoys: Vec<String>,
}

impl Ledger {
    /// Plants each kind of sequence and decoy `copies` times, and has each occur in `occurrences` traces.
    pub fn new(seed: u64, copies: usize, occurrences: usize) -> Self {
        let mut writer = Writer { state: seed, ..Writer::default() };
        let works = PLANTED
            .iter()
            .cycle()
            .take(copies * PLANTED.len())
            .chain(DECOYS.iter().cycle().take(copies * DECOYS.len()));
        let works = Vec::from_iter(works.map(|work| (work, writer.word())));
        let (sequences, mut traces) = (copies * PLANTED.len(), Vec::new());
        let mut order = Vec::from_iter(
            (0..works.len() * occurrences).map(|at| (writer.below(1 << 30), at % works.len())),
        );
        order.sort();
        for (_, which) in order {
            (0..writer.below(3)).for_each(|_| writer.stray());
            writer.sequence = (which < sequences).then_some(which);
            works[which].0(&mut writer, &works[which].1);
            writer.sequence = None;
            (0..writer.below(3)).for_each(|_| writer.stray());
            traces.push(Arc::new(std::mem::take(&mut writer.trace)));
        }
        Self { traces, planted: writer.planted, sequences }
    }

    pub fn score(&self, routines: &[Found]) -> Score {
        let mut score = Score { found: BTreeSet::new(), decoys: Vec::new() };
        for routine in routines {
            let trials = || {
                routine.derived.iter().chain(&routine.held_out).filter(|it| it.verdict != Verdict::Differs)
            };
            let sequence =
                |trace: usize, at: usize| self.planted.get(&self.traces[trace].calls[at].id).copied();
            let of = BTreeSet::from_iter(
                trials().flat_map(|it| it.calls.iter().map(|at| sequence(it.trace, *at))),
            );
            let is_whole = trials().filter(|it| it.verdict == Verdict::Same).all(|it| {
                (0..self.traces[it.trace].calls.len())
                    .filter(|at| sequence(it.trace, *at).is_some())
                    .eq(it.calls.clone())
            });
            match of.contains(&None) {
                true => score.decoys.push(routine.script.code.clone()),
                false => score.found.extend(of.into_iter().flatten().filter(|_| is_whole)),
            }
        }
        score
    }
}

#[derive(Default)]
struct Writer {
    state: u64,
    trace: Trace,
    calls: i64,
    sequence: Option<usize>,
    planted: HashMap<i64, usize>,
}

impl Writer {
    /// SplitMix64, so that a seed means the same for ever.
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (z ^ (z >> 31)) as usize % bound
    }

    fn one_of<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words[self.below(words.len())]
    }

    fn word(&mut self) -> String {
        (0..3)
            .map(|_| {
                [
                    self.one_of(&["b", "d", "f", "k", "l", "m", "n", "p", "r", "s", "t", "v"]),
                    self.one_of(&["a", "e", "i", "o", "u"]),
                ]
                .concat()
            })
            .collect()
    }

    fn prose(&mut self) -> String {
        let common =
            ["the", "a", "is", "looks", "wrong", "fine", "this", "and", "change", "again", "not", "here"];
        Vec::from_iter(
            (0..3 + self.below(8))
                .map(|at| if at % 3 == 2 { self.word() } else { self.one_of(&common).into() }),
        )
        .join(" ")
    }

    fn name(&mut self) -> String {
        match self.below(4) {
            0 => format!("feature/{}", self.word()),
            1 => format!("fix-{}", self.below(5000)),
            2 => format!("v{}.{}.{}", self.below(9), self.below(30), self.below(30)),
            _ => format!("{:07x}", self.below(1 << 28)),
        }
    }

    fn asks(&mut self, what: &str) {
        let (opening, closing) =
            (self.one_of(&["", "Please ", "Could you "]), self.one_of(&["", ".", ", thanks.", "?"]));
        self.trace.request = format!("dana wrote:\n> {opening}{what}{closing}");
    }

    fn push(&mut self, tool: &str, args: Value, result: Value, failed: bool) {
        let kind = if tool.contains("get") || tool.contains("read") { Kind::Read } else { Kind::Effect };
        self.calls += 1;
        self.trace.calls.push(Call {
            id: self.calls,
            tool: tool.into(),
            args,
            result,
            failed,
            kind,
            turn: self.calls,
        });
    }

    /// A call of the work at hand, perhaps after a read that has nothing to do with it.
    fn call(&mut self, tool: &str, args: Value, result: Value, failed: bool) {
        if self.below(4) == 0 {
            self.aside();
        }
        self.push(tool, args, result, failed);
        self.planted.extend(self.sequence.map(|sequence| (self.calls, sequence)));
    }

    fn aside(&mut self) {
        let (word, text) = (self.word(), self.prose());
        match self.below(3) {
            0 => self.push(
                "http.get",
                json!({ "url": format!("https://docs.example/{word}") }),
                json!({ "body": text }),
                false,
            ),
            1 => self.push(
                "workspace.read",
                json!({ "path": format!("src/{word}.rs") }),
                json!({ "text": text }),
                false,
            ),
            _ => self.push(
                "workspace.read",
                json!({ "path": "README.md" }),
                json!({ "text": "Hello." }),
                false,
            ),
        }
    }

    fn stray(&mut self) {
        let (command, text) = (self.one_of(&["ls", "git status", "git log", "df -h", "make"]), self.prose());
        match self.below(3) {
            0 => self.aside(),
            1 => self.push("workspace.run", json!({ "command": command }), json!({ "output": text }), false),
            _ => self.push("chat.post", json!({ "text": text }), json!({}), false),
        }
    }

    fn run(&mut self, command: String, output: &str, failed: bool) {
        let log = format!("F-{}", self.calls);
        self.call(
            "workspace.run",
            json!({ "command": command }),
            json!({ "output": output, "log": log }),
            failed,
        );
    }

    fn get(&mut self, path: String, body: Value) {
        let url = format!("https://api.example/{path}");
        self.call(
            "http.get",
            json!({ "url": url }),
            json!({ "url": url, "status": 200, "body": body.to_string() }),
            false,
        );
    }

    fn post(&mut self, path: String, body: Value) {
        self.call(
            "http.post",
            json!({ "url": format!("https://api.example/{path}"), "body": body }),
            json!({ "status": 200 }),
            false,
        );
    }
}

fn pipeline(w: &mut Writer, own: &str) {
    let name = w.name();
    w.asks(&format!("validate {name}"));
    w.run(format!("./{own}.sh prepare {name}"), "ready\n", false);
    for step in ["restore", "lint", "types", "test"] {
        let failed = w.below(10) == 0;
        w.run(format!("./{own}.sh {step}"), if failed { "3 errors\n" } else { "ok\n" }, failed);
        if failed {
            return;
        }
    }
    w.post(format!("{own}/statuses"), json!({ "ref": name, "state": "success" }));
}

fn reporting(w: &mut Writer, own: &str) {
    let (name, digest, failed) = (w.name(), format!("sha256:{:08x}", w.below(1 << 32)), w.below(4) == 0);
    w.asks(&format!("ship {name}"));
    w.call(
        "git.checkout",
        json!({ "repo": format!("acme/{own}"), "branch": name }),
        json!({ "branch": name }),
        false,
    );
    w.run(format!("{own} build"), &format!("step 1 of 2\nbuilt {digest} today\n"), failed);
    if !failed {
        w.run(format!("{own} push {digest}"), "", false);
    }
    w.call(
        "chat.post",
        json!({ "text": format!("{name} {}", if failed { "does not build" } else { "has shipped" }) }),
        json!({}),
        false,
    );
}

fn chain(w: &mut Writer, own: &str) {
    let (order, customer, total, who) = (w.below(9000), w.below(500), w.below(900), w.word());
    w.trace.request = json!({ "event": own, "order": order }).to_string();
    w.get(format!("{own}/orders/{order}"), json!({ "customer": { "id": customer }, "total": total }));
    w.get(
        format!("{own}/customers/{customer}"),
        json!({ "name": who, "mail": format!("{who}@example.org") }),
    );
    let text = format!("Dear {who}, order {order} comes to ${total}.");
    w.call(
        "email.send",
        json!({ "to": [format!("{who}@example.org")], "subject": "Your order", "text": text }),
        json!({}),
        false,
    );
}

fn items(w: &mut Writer, is_chosen: fn(&Value) -> bool) -> (Vec<Value>, Vec<Value>) {
    let item =
        |w: &mut Writer| json!({ "id": w.below(100_000), "title": w.prose(), "stale": w.below(3) > 0 });
    let all = Vec::from_iter((0..w.below(6)).map(|_| item(w)));
    (all.iter().filter(|it| is_chosen(it)).cloned().collect(), all)
}

fn filtered_loop(w: &mut Writer, own: &str) {
    let (team, (chosen, all)) = (w.word(), items(w, |item| item["stale"] == true));
    w.asks(&format!("tidy up for {team}"));
    w.get(format!("{own}/tickets?team={team}"), json!({ "items": all }));
    for item in chosen {
        w.post(
            format!("{own}/tickets/{}/comments", item["id"]),
            json!(format!("Closing \"{}\".", item["title"].as_str().unwrap())),
        );
        w.post(format!("{own}/tickets/{}/close", item["id"]), json!({}));
    }
    w.post(format!("{own}/tidied"), json!({ "team": team, "seen": all.len() }));
}

fn line_loop(w: &mut Writer, own: &str) {
    let (name, files) =
        (w.name(), Vec::from_iter((0..1 + w.below(4)).map(|_| format!("src/{}.py", w.word()))));
    w.asks(&format!("format {name}"));
    w.run(format!("{own} changed --since {name}"), &(files.join("\n") + "\n"), false);
    files.iter().for_each(|file| w.run(format!("{own} format {file}"), "", false));
    w.call("git.commit", json!({ "message": format!("Format what changed since {name}") }), json!({}), false);
}

fn fork(w: &mut Writer, own: &str) {
    let (service, state, owner) = (w.word(), w.one_of(&["up", "down", "down"]), w.word());
    w.asks(&format!("look at {service}"));
    w.get(format!("{own}/services/{service}"), json!({ "state": state, "owner": owner }));
    w.post(format!("{own}/looked"), json!(service));
    if state == "down" {
        w.post(format!("{own}/services/{service}/restart"), json!({}));
        w.post(format!("{own}/pages/{owner}"), json!(format!("{service} was restarted")));
    }
}

fn second_input(w: &mut Writer, own: &str) {
    let (number, person, sha) = (1 + w.below(900), w.word(), w.name());
    w.asks(&format!("hand #{number} to @{person}"));
    w.call(
        &format!("{own}.read_pull"),
        json!({ "number": number }),
        json!({ "head": { "sha": sha } }),
        false,
    );
    w.call(&format!("{own}.assign"), json!({ "number": number, "people": [person] }), json!({}), false);
    w.call(
        &format!("{own}.comment"),
        json!({ "number": number, "text": format!("{person}, see {sha}.") }),
        json!({}),
        false,
    );
}

fn read_issue(w: &mut Writer, own: &str, asked: &str) -> usize {
    let (number, text) = (w.below(9000), w.prose());
    w.asks(&format!("see to {number}{asked}"));
    w.get(format!("{own}/issues/{number}"), json!({ "text": text }));
    number
}

fn judged_text(w: &mut Writer, own: &str) {
    let (number, answer) = (read_issue(w, own, ""), w.prose());
    w.post(format!("{own}/issues/{number}/comments"), json!(answer));
    w.post(format!("{own}/issues/{number}/labels"), json!("answered"));
    w.post(format!("{own}/issues/{number}/close"), json!({}));
}

fn judged_turn(w: &mut Writer, own: &str) {
    let number = read_issue(w, own, "");
    if w.below(2) == 0 {
        w.post(format!("{own}/issues/{number}/approve"), json!({}));
        w.post(format!("{own}/issues/{number}/merge"), json!({}));
    }
}

fn judged_items(w: &mut Writer, own: &str) {
    let (team, (_, all)) = (w.word(), items(w, |_| true));
    w.asks(&format!("weed out for {team}"));
    w.get(format!("{own}/tickets?team={team}"), json!({ "items": all }));
    for item in all {
        if w.below(2) == 0 {
            w.post(format!("{own}/tickets/{}/close", item["id"]), json!({}));
        }
    }
}

fn judged_option(w: &mut Writer, own: &str) {
    let (number, label) =
        (read_issue(w, own, " as a bug, a feature or a question"), w.one_of(&["bug", "feature", "question"]));
    w.post(format!("{own}/issues/{number}/labels"), json!(label));
    w.post(format!("{own}/issues/{number}/triaged"), json!({}));
}

fn same_again(w: &mut Writer, own: &str) {
    w.asks("do the usual");
    ["one", "two", "three"].iter().for_each(|step| w.run(format!("{own} {step}"), "ok", false));
}

fn chance(w: &mut Writer, own: &str) {
    let number = read_issue(w, own, "");
    for _ in 0..4 {
        let verb = w.one_of(&["pin", "lock", "watch", "star", "move"]);
        w.post(format!("{own}/issues/{number}/{verb}"), json!({}));
    }
}

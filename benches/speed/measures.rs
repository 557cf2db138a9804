//! Each measure sets up what it needs, and prints a line for each figure.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio::time::sleep;

use crate::installation::{AGENTS, Installation, Node};
use crate::support::discord::Discord;
use crate::support::github::GitHub;
use crate::support::mail::Mail;
use crate::support::matrix::Matrix;
use crate::support::world::World;

const WARM_UP: usize = 300;
const WAKEUPS: usize = 3000;
const SLEEPERS: usize = 100_000;
const LEDGER_ROWS: usize = 10_000_000;
const SETTLING: Duration = Duration::from_secs(30);
/// Long enough for a node to look through the sleepers' files once.
const ASLEEP: Duration = Duration::from_secs(210);

pub async fn throughput() {
    let it = Installation::new("").await;
    report_rate("an empty system", &it, &it.node().await).await;
}

async fn report_rate(setting: &str, it: &Installation, node: &Node) {
    it.rate(node, WARM_UP).await;
    let before = [node.processor_time(), it.database_time().await];
    let rate = it.rate(node, WAKEUPS).await;
    let each = |now: Duration, before| now.saturating_sub(before).as_secs_f64() * 1000.0 / WAKEUPS as f64;
    let (own, database) = (each(node.processor_time(), before[0]), each(it.database_time().await, before[1]));
    println!(
        "Steward, {setting}: {rate:.0} wake-ups/s, each {own:.1} ms of its own and {database:.1} ms of Postgres"
    );
}

pub async fn latency() {
    let it = Installation::new("").await;
    let node = it.node().await;
    it.rate(&node, WARM_UP).await;
    for rate in [10, 50] {
        let waits = waits(&it, &node, 30 * rate, Duration::from_secs(1) / rate, |at| at % AGENTS).await;
        println!("From event to model at {rate} events/s: {waits}");
    }
}

pub async fn fairness() {
    let it = Installation::new("").await;
    let node = it.node().await;
    it.cli("pause agent0").await;
    futures_util::stream::iter(0..10_000).map(|_| it.wake(&node, 0)).buffer_unordered(4).count().await;
    it.cli("resume agent0").await;
    let waits = waits(&it, &node, 200, Duration::from_millis(100), |_| 1).await;
    let left = it.count("delivery where fate is null").await;
    println!("A quiet agent beside 10,000 queued events, of which {left} are left: {waits}");
}

/// Sends events at a fixed pace, however long each takes, and times each from before it is sent.
async fn waits(
    it: &Installation,
    node: &Node,
    events: u32,
    apart: Duration,
    agent: impl Fn(usize) -> usize,
) -> String {
    let (first, agent) = (Instant::now() + Duration::from_millis(100), &agent);
    let sent = futures_util::future::join_all((0..events).map(|at| async move {
        tokio::time::sleep_until((first + apart * at).into()).await;
        (Instant::now(), it.wake(node, agent(at as usize)).await)
    }));
    let sent = sent.await;
    while !sent.iter().all(|(_, number)| it.outside.seen().first_heard.contains_key(number)) {
        sleep(apart).await;
    }
    let seen = it.outside.seen();
    percentiles(sent.iter().map(|(at, number)| seen.first_heard[number] - *at).collect())
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    format!("p50 {:.1} ms, p99 {:.1} ms, at most {:.1} ms", at(50), at(99), at(100))
}

pub async fn start() {
    let it = Installation::new("").await;
    let node = it.node().await;
    it.rate(&node, WARM_UP).await;
    node.stop().await;
    let mut times = Vec::new();
    for _ in 0..20 {
        let started = Instant::now();
        let node = it.node().await;
        times.push(started.elapsed());
        node.stop().await;
    }
    println!("From start to ready: {}", percentiles(times));
}

pub async fn memory() {
    let (github, mail, matrix, discord) =
        tokio::join!(GitHub::start(), Mail::start(), Matrix::start(), Discord::start());
    let all = [github.config(), mail.config(), matrix.config(), discord.config()].join("\n");
    for (channels, sections) in [("no channel", ""), ("all four channels", &all)] {
        let it = Installation::new(sections).await;
        let node = it.node().await;
        sleep(SETTLING).await;
        assert_eq!(it.count("job where kind = 'listen' and not caught_up").await, 0);
        println!("Idle with {channels}: {:.0} MB", node.resident_megabytes());
    }
}

pub async fn agents() {
    let it = Installation::new("").await;
    for agent in AGENTS..SLEEPERS {
        let scope = format!("scope: acme/repo{agent}");
        let on = format!("on: [{{ event: mention, {scope} }}, {{ event: 'webhook.*', {scope} }}]");
        it.define(
            &format!("agent{agent}"),
            &format!("{on}\ngrants: {{ allow: http.get, scope: 'https://acme.example' }}"),
        );
    }
    let started = Instant::now();
    it.node().await.stop().await;
    println!("Publishing {SLEEPERS} agents: {:.0} s", started.elapsed().as_secs_f64());
    it.execute(
        "insert into task (agent, place, post_to, audience, state, wakeup)
         select name, 'github:acme/' || name, 'github:acme/' || name, '\"team\"', 'converged', 1 from definition",
    )
    .await;
    settle(&it).await;

    let started = Instant::now();
    let node = it.node().await;
    println!("From start to ready with them: {:.1} s", started.elapsed().as_secs_f64());
    sleep(SETTLING).await;
    let before = node.processor_time() + it.database_time().await;
    sleep(ASLEEP).await;
    let share =
        (node.processor_time() + it.database_time().await).saturating_sub(before).div_duration_f64(ASLEEP);
    let (calls, size) = (it.outside.seen().requests, node.resident_megabytes());
    println!("Asleep: {calls} model calls, {:.2}% of a core with Postgres, {size:.0} MB", share * 100.0);
    report_rate(&format!("{SLEEPERS} agents"), &it, &node).await;
}

pub async fn ledger() {
    let it = Installation::new("").await;
    it.node().await.stop().await;
    let script = include_str!("ledger.sql");
    it.execute(&script.replace(":rows", &LEDGER_ROWS.to_string()).replace(":agents", &AGENTS.to_string()))
        .await;
    settle(&it).await;
    report_rate(&format!("{} ledger rows", it.count("action").await), &it, &it.node().await).await;
    let drop = "drop schema public cascade";
    it.execute(drop).await;
}

/// Does now what Postgres would otherwise do during the measure.
async fn settle(world: &World) {
    world.execute("vacuum analyze").await;
    world.execute("checkpoint").await;
}

//! The story harness: the real binary on a database of its own, with a scripted model.
//!
//! The product has no test hooks. Time moves by replacing the database's `clock()`, and a crash at a commit
//! is a trigger that holds the named transaction while its node is killed.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::model::Model;
use super::web::Web;
use super::{eventually, server, unique};

pub const WEBHOOK_TOKEN: &str = "open-sesame-1234";

pub struct World {
    pub model: Model,
    pub web: Web,
    pub db: PgPool,
    pub dir: TempDir,
    pub database_url: String,
    nodes: Mutex<Vec<Node>>,
    offset: Mutex<i64>,
    environment: Mutex<Vec<(String, String)>>,
}

struct Node {
    process: Child,
    url: String,
}

/// What a command printed.
pub struct Ran {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    After,
}

impl World {
    pub async fn new() -> Self {
        Self::on(&server("TEST_DATABASE_URL")).await
    }

    /// With a new database on this server.
    pub async fn on(admin_url: &str) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let database_url = new_database(admin_url).await;
        let world = Self {
            model: Model::start().await,
            web: Web::start().await,
            db: pool(&database_url),
            dir: TempDir::new().unwrap(),
            database_url,
            nodes: Mutex::default(),
            offset: Mutex::default(),
            environment: Mutex::default(),
        };
        std::fs::create_dir(world.path("agents")).unwrap();
        world.configure("");
        world
    }

    /// Kills the nodes, and goes on with an empty database.
    pub async fn lose_database(&mut self) {
        self.kill().await;
        self.database_url = new_database(&server("TEST_DATABASE_URL")).await;
        (self.db, self.offset) = (pool(&self.database_url), Mutex::default());
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    /// Writes `steward.toml`: the model, a trusted webhook `alerts`, and then these sections.
    pub fn configure(&self, sections: &str) {
        let settings = format!(
            "listen = '127.0.0.1:0'\n\
             [webhooks.alerts]\ntoken = '{WEBHOOK_TOKEN}'\ntrust = 'member'\n\
             [models.default]\nprovider = 'openai'\nmodel = 'scripted'\nurl = '{}'\n\
             price = {{ input = 1000, output = 0 }}\n{sections}",
            self.model.url()
        );
        std::fs::write(self.path("steward.toml"), settings).unwrap();
    }

    /// Sets a variable for the nodes and commands that start from now on.
    pub fn set_env(&self, name: &str, value: &str) {
        self.environment.lock().unwrap().push((name.into(), value.into()));
    }

    /// Writes `agents/NAME.md` with these settings.
    pub fn define(&self, name: &str, settings: &str) {
        let text = format!("---\n{}\n---\nThese are the instructions of {name}.\n", settings.trim());
        std::fs::write(self.path(&format!("agents/{name}.md")), text).unwrap();
    }

    /// Makes a change to the files of a running node, and waits until a new set is in force.
    pub async fn edit(&self, change: impl FnOnce()) {
        let sets = async || self.count("definition_set").await;
        let before = sets().await;
        change();
        eventually("the edit to be published", async || (sets().await > before).then_some(())).await;
    }

    /// Starts one more node, and waits until its listeners have caught up.
    pub async fn start(&self) {
        self.start_in(self.dir.path()).await;
        let behind = "job where kind = 'listen' and not (caught_up and node in (select id from node))";
        eventually("listeners to catch up", async || (self.count(behind).await == 0).then_some(())).await;
    }

    /// Starts a node on the files in another folder.
    pub async fn start_in(&self, folder: &Path) {
        let log_path = self.path(&format!("{}.log", unique("node")));
        let log = std::fs::File::create(&log_path).unwrap();
        let mut process = self.command(folder).arg("run").stderr(log).spawn().unwrap();
        let url = eventually("the node to be ready", async || {
            let log = std::fs::read_to_string(&log_path).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "the node has exited:\n{log}");
            Some(log.split_once("ready on ")?.1.split_once(['\n', '"'])?.0.to_owned())
        });
        let url = url.await;
        self.nodes.lock().unwrap().push(Node { process, url });
    }

    /// Kills every node with SIGKILL.
    pub async fn kill(&self) {
        let nodes = std::mem::take(&mut *self.nodes.lock().unwrap());
        for mut node in nodes {
            node.process.kill().await.unwrap();
        }
    }

    /// Stops the latest node with SIGTERM, and says whether it exited well.
    pub async fn terminate(&self) -> bool {
        let mut node = self.nodes.lock().unwrap().pop().unwrap();
        kill_process(Pid::from_raw(node.process.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
        node.process.wait().await.unwrap().success()
    }

    pub fn signal(&self, node: usize, signal: Signal) {
        let pid = self.nodes.lock().unwrap()[node].process.id().unwrap();
        kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
    }

    pub fn is_up(&self) -> bool {
        !self.nodes.lock().unwrap().is_empty()
    }

    /// Where the latest node listens.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.nodes.lock().unwrap().last().unwrap().url)
    }

    /// All that nodes have logged.
    pub fn log(&self) -> String {
        let files = std::fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().path());
        let logs = files.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    pub async fn logs(&self, part: &str) {
        eventually(&format!("{part:?} in the log"), async || self.log().contains(part).then_some(())).await;
    }

    /// Waits until nothing is running or due, but for listeners.
    pub async fn settle(&self) {
        let busy =
            "job where kind <> 'listen' and (node is not null or due_at <= clock() + interval '300 ms')";
        eventually("the work to settle", async || (self.count(busy).await == 0).then_some(())).await;
    }

    /// Waits until the rows after `FROM` exist, and then for the work to settle.
    pub async fn until(&self, rows: &str) {
        eventually(rows, async || (self.count(rows).await > 0).then_some(())).await;
        self.settle().await;
    }

    /// Moves the clock on.
    pub async fn advance(&self, span: &str) {
        let offset = {
            let mut offset = self.offset.lock().unwrap();
            *offset += humantime::parse_duration(span).unwrap().as_secs() as i64;
            *offset
        };
        self.set_clock(&format!("now() + interval '{offset} seconds'")).await;
    }

    /// Sets the clock, which goes on running from there.
    pub async fn travel_to(&self, time: &str) {
        let time: chrono::DateTime<chrono::Utc> = time.parse().unwrap();
        *self.offset.lock().unwrap() = (time - chrono::Utc::now()).num_seconds() + 1;
        self.advance("0s").await;
    }

    async fn set_clock(&self, expression: &str) {
        let replace = "create or replace function clock() returns timestamptz language sql stable as";
        self.execute(&format!("{replace} $$ select {expression} $$; notify steward")).await;
    }

    /// Makes the schema, publishing nothing.
    pub async fn migrate(&self) {
        sqlx::migrate!().run(&self.db).await.unwrap();
    }

    /// Kills the nodes at the next commit of the named transaction, which `cause` brings about.
    pub async fn crash_at(&self, moment: Moment, point: &str, cause: impl Future<Output = ()>) {
        let mut keeper = PgConnection::connect(&self.database_url).await.unwrap();
        sqlx::query("select pg_advisory_lock(1)").execute(&mut keeper).await.unwrap();
        let mut setup = format!(
            "create or replace function hold() returns trigger language plpgsql as $$ begin
                 if current_setting('application_name') = 'steward {point}' then perform pg_advisory_xact_lock(1); end if;
                 return null;
             end $$;"
        );
        for table in ["event", "task", "action", "slot"] {
            setup += &*format!(
                "drop trigger if exists hold on {table};
                 create constraint trigger hold after insert or update on {table}
                 deferrable initially deferred for each row execute function hold(); commit;"
            );
        }
        self.execute(&setup).await;

        let held = "pg_stat_activity where datname = current_database() and wait_event = 'advisory'";
        let crash = async {
            eventually(point, async || (self.count(held).await > 0).then_some(())).await;
            self.kill().await;
            if moment == Moment::Before {
                self.execute(&format!("select pg_terminate_backend(pid, 5000) from {held}")).await;
            }
            keeper.close().await.unwrap();
        };
        tokio::join!(cause, crash);
    }

    /// Posts to the webhook `alerts`, and gives the status, or 0 if there was no answer.
    pub async fn alert(&self, key: &str, body: Value) -> u16 {
        let request =
            http().post(self.url("/hooks/alerts")).bearer_auth(WEBHOOK_TOKEN).header("Idempotency-Key", key);
        request.json(&body).send().await.map_or(0, |response| response.status().as_u16())
    }

    pub async fn run(&self, words: &str, input: &str) -> Ran {
        ran(self.command(self.dir.path()).args(words.split(' ')), input).await
    }

    /// What a command prints. It must succeed.
    pub async fn cli(&self, words: &str) -> String {
        let ran = self.run(words, "").await;
        assert!(ran.ok, "steward {words}: {}", ran.err);
        ran.out
    }

    /// Why a command fails. It must.
    pub async fn refusal(&self, words: &str) -> String {
        let ran = self.run(words, "").await;
        assert!(!ran.ok, "steward {words}: {}", ran.out);
        ran.err
    }

    pub async fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.cli(&format!("{words} --json")).await).unwrap()
    }

    /// Pipes lines into `steward chat`, and gives what was said in return.
    pub async fn chat(&self, lines: &str) -> String {
        let ran = self.run("chat", lines).await;
        assert!(ran.ok, "steward chat: {}{}", ran.out, ran.err);
        self.tidy(&ran.out)
    }

    /// The text without what differs from run to run.
    pub fn tidy(&self, text: &str) -> String {
        let text =
            text.replace(&self.web.url(""), "WEB").replace(&self.dir.path().display().to_string(), ".");
        let time = regex::Regex::new(r"\w{3} \d{4}-\d\d-\d\d \d\d:\d\d [A-Z]+").unwrap();
        let text = regex::Regex::new(r"\n\(took \d+ ms.*\)").unwrap().replace_all(&text, "");
        regex::Regex::new(r"X-\d+").unwrap().replace_all(&time.replace_all(&text, "TIME"), "X-n").into()
    }

    /// The id of the latest action that these words after `WHERE` match.
    pub async fn action(&self, condition: &str) -> String {
        self.column(&format!("select 'X-' || max(id) from action where {condition}")).await.remove(0)
    }

    /// The texts of the notices to the operator.
    pub async fn operator_heard(&self) -> String {
        self.column("select args ->> 'text' from action where place = 'terminal:operator' order by id")
            .await
            .join("\n")
    }

    pub async fn column(&self, sql: &str) -> Vec<String> {
        sqlx::query_scalar(AssertSqlSafe(sql.to_owned())).fetch_all(&self.db).await.unwrap()
    }

    /// How many rows the words after `FROM` give.
    pub async fn count(&self, rows: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {rows}")))
            .fetch_one(&self.db)
            .await
            .unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&self.db).await.unwrap();
    }

    pub fn command(&self, folder: &Path) -> Command {
        let mut command = steward(folder);
        command.env("DATABASE_URL", &self.database_url).envs(self.environment.lock().unwrap().clone());
        command
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the nodes of {}\n{}", self.database_url, self.log());
        }
    }
}

async fn new_database(admin_url: &str) -> String {
    let name = unique("story");
    let mut admin = PgConnection::connect(admin_url).await.unwrap();
    sqlx::query(AssertSqlSafe(format!("create database {name}"))).execute(&mut admin).await.unwrap();
    format!("{}/{name}", admin_url.rsplit_once('/').unwrap().0)
}

fn pool(database_url: &str) -> PgPool {
    sqlx::postgres::PgPoolOptions::new().max_connections(3).connect_lazy(database_url).unwrap()
}

/// The binary that was just built or that `STEWARD_BINARY` names, in a folder, with none of the caller's environment.
pub fn steward(folder: &Path) -> Command {
    let binary = std::env::var_os("STEWARD_BINARY").unwrap_or(env!("CARGO_BIN_EXE_steward").into());
    let mut command = Command::new(std::path::absolute(binary).unwrap());
    command.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).kill_on_drop(true);
    command
}

pub async fn ran(command: &mut Command, input: &str) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.ok();
    let finished = tokio::time::timeout(std::time::Duration::from_secs(120), child.wait_with_output());
    let output = finished.await.expect("the command never finished").unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { ok: output.status.success(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

//! The `[mcp]` section.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use steward_api::{Catalog, Channel, Host, OneOrMany, Risk, Secret, Trust, one_or_many};

use crate::connection::Transport;
use crate::health::Examiner;
use crate::import::{self, Imported};
use crate::launch::Launch;
use crate::policy::{Harm, Named, Policy, Repeat, Terms, word};
use crate::server::Server;
use crate::setting::{Reader, Secrets, Written};

const LONGEST_NAME: usize = 32;

/// The key `import`, and a table for each server.
#[derive(Default)]
pub struct Config {
    import: Vec<PathBuf>,
    servers: BTreeMap<String, Section>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a server's table; [mcp] itself has only `import`")]
struct Section {
    /// The imported server that this one is, under another name.
    from: Option<String>,
    /// With `false`, the server is left out.
    enabled: Option<bool>,
    /// A program that speaks MCP on standard input and output.
    command: Option<String>,
    /// Its arguments.
    args: Option<Vec<Secret>>,
    /// Its environment. It gets nothing else but `inherit`.
    env: BTreeMap<String, Secret>,
    /// The node's own variables that it gets. By default, `PATH`.
    inherit: Option<Vec<String>>,
    /// Where it runs. By default, the folder of `steward.toml`.
    cwd: Option<String>,
    /// A streamable HTTP server, in place of `command`.
    url: Option<Secret>,
    /// A bearer token for `url`.
    token: Option<Secret>,
    /// Further headers for `url`.
    headers: BTreeMap<String, Secret>,
    /// Whose words its descriptions and results count as. By default, `stranger`.
    #[serde(deserialize_with = "word")]
    trust: Option<Trust>,
    /// How long a call may take, up to `14m`. By default, `60s`.
    #[serde(deserialize_with = "span")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// How long the node's work waits for the first list of tools, before it goes on without them until they
    /// come. By default, `10s`.
    #[serde(deserialize_with = "span")]
    #[schemars(with = "Option<String>")]
    startup_wait: Option<Duration>,
    /// The risk of its tools. By default, `write`.
    #[serde(deserialize_with = "word")]
    risk: Option<Harm>,
    /// Whether a call whose answer was lost may be sent again. By default, `safe` for a read and otherwise
    /// `never`.
    #[serde(deserialize_with = "word")]
    repeat: Option<Repeat>,
    /// Whether others may come to see a call's arguments. By default, `true`.
    discloses: Option<bool>,
    /// The terms of single tools, by name or with `*`.
    tools: BTreeMap<String, Terms>,
}

/// One server's configuration, checked.
pub struct Settings {
    pub name: String,
    pub transport: Transport,
    pub policy: Policy,
    pub trust: Trust,
    pub timeout: Duration,
    pub startup_wait: Duration,
    pub secrets: Secrets,
}

impl Config {
    pub fn channel(self, host: &mut Host) -> Result<Channel, String> {
        let mut imported = BTreeMap::new();
        for file in &self.import {
            for (name, server) in import::read(&host.path(file))? {
                if imported.insert(family(&name), server).is_some() {
                    return Err(format!("two imported servers would be called `{}`", family(&name)));
                }
            }
        }
        let names = imported.keys().cloned().collect::<Vec<_>>().join(", ");
        let mut all = Vec::new();
        for (name, section) in self.servers {
            let base = imported.remove(&family(section.from.as_ref().unwrap_or(&name)));
            let is_whole = section.from.is_none() && (section.command.is_some() || section.url.is_some());
            if base.is_none() && !is_whole {
                let known = if names.is_empty() { "none is imported" } else { &names };
                return Err(format!(
                    "[mcp.{name}] needs a `command` or a `url`, or an imported server of its own ({known})"
                ));
            }
            all.push((name, section, base));
        }
        all.extend(imported.into_iter().map(|(name, base)| (name, Section::default(), Some(base))));
        all.retain(|(_, section, base)| {
            section.enabled.or(base.as_ref().map(|it| it.enabled)) != Some(false)
        });
        check_names(&Vec::from_iter(all.iter().map(|(name, ..)| name.as_str())))?;

        let mut channel = Channel { name: crate::CHANNEL, ..Channel::default() };
        let mut servers = Vec::new();
        for (name, section, base) in all {
            let settings = Arc::new(section.settings(name.clone(), base, host)?);
            channel.health.insert(format!("{}.{name}", crate::CHANNEL), Arc::new(Examiner(settings.clone())));
            servers.push((name, Arc::new(Server::new(settings))));
        }
        Server::supersede(&host.data_dir, servers.iter().map(|(_, server)| server));
        let catalogs = servers.into_iter().map(|(name, server)| (name, server as Arc<dyn Catalog>));
        Ok(Channel { catalogs: catalogs.collect(), ..channel })
    }

    /// The risk that the server's tool has, should it list one by that name.
    pub fn risk(mut self, server: &str, verb: &str) -> Risk {
        self.servers.remove(server).unwrap_or_default().policy().risk(Named { verb, own: verb })
    }
}

impl Section {
    fn policy(&mut self) -> Policy {
        let all = Terms { risk: self.risk, repeat: self.repeat, discloses: self.discloses };
        Policy { all, tools: std::mem::take(&mut self.tools) }
    }

    fn settings(mut self, name: String, base: Option<Imported>, host: &mut Host) -> Result<Settings, String> {
        let (policy, known) = (self.policy(), host.credentials().len());
        let here =
            |table: BTreeMap<_, _>| table.into_iter().map(|(name, it)| (name, Written::Here(it))).collect();
        let launch = Launch {
            command: self.command.map(Written::from),
            args: self.args.map(|args| args.into_iter().map(Written::Here).collect()),
            env: here(self.env),
            inherit: self.inherit,
            cwd: self.cwd.map(Written::from),
            url: self.url.map(Written::Here),
            token: self.token.map(Written::Here),
            headers: here(self.headers),
        };
        let transport = launch.transport(base, Reader { host, server: &name });
        Ok(Settings {
            transport: transport.map_err(|why| format!("[mcp.{name}] {why}"))?,
            name,
            policy,
            trust: self.trust.unwrap_or_default(),
            timeout: self.timeout.unwrap_or(Duration::from_secs(60)),
            startup_wait: self.startup_wait.unwrap_or(Duration::from_secs(10)),
            secrets: Secrets(host.credentials()[known..].into()),
        })
    }
}

/// What a server's tools start with.
fn family(name: &str) -> String {
    let lower = name.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}

fn check_names(names: &[&str]) -> Result<(), String> {
    for name in names {
        let rename =
            format!("call it something else, as [mcp.NAME] with `from = \"{name}\"` if it is imported");
        if name.len() > LONGEST_NAME || !name.starts_with(char::is_alphabetic) {
            return Err(format!(
                "`{name}` is not a letter and then up to {} letters, digits, `-` and `_`; {rename}",
                LONGEST_NAME - 1
            ));
        }
        // A model sees `a.b_c` and `a_b.c` as one name.
        if let Some(other) = names.iter().find(|other| name.starts_with(&format!("{other}_"))) {
            return Err(format!("the tools of `{name}` could be taken for those of `{other}`; {rename}"));
        }
    }
    Ok(())
}

/// The ledger gives up on any call after a quarter of an hour.
fn span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let given = serde_json::Value::deserialize(from)?;
    let span = given.as_str().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
    (span.filter(|span| !span.is_zero() && *span <= Duration::from_secs(14 * 60)).map(Some))
        .ok_or_else(|| Error::custom(r#"expected a duration of up to "14m", such as "30s""#))
}

impl JsonSchema for Config {
    fn schema_name() -> Cow<'static, str> {
        "Mcp".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut import = generator.subschema_for::<OneOrMany<PathBuf>>();
        import.insert("description".into(), "Files of servers, as other MCP clients keep them.".into());
        let server = generator.subschema_for::<Section>();
        json_schema!({ "type": "object", "properties": { "import": import }, "additionalProperties": server })
    }
}

/// By hand, since `flatten` would lose the line of a mistake.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Config {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tables such as [mcp.NAME]")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Files(#[serde(deserialize_with = "one_or_many")] Vec<PathBuf>);

        while let Some(key) = map.next_key::<String>()? {
            if key == "import" {
                self.import = map.next_value::<Files>()?.0;
            } else if self.servers.insert(family(&key), map.next_value()?).is_some() {
                return Err(Error::custom(format!("two servers would be called `{}`", family(&key))));
            }
        }
        Ok(self)
    }
}

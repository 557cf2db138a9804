//! What an adapter's section of `steward.toml` is read with.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::Fault;

/// The installation that a channel is being made for.
#[derive(Debug)]
pub struct Host {
    name: String,
    dir: PathBuf,
    /// Where a channel may keep files, in a folder of its own name. It may not exist yet.
    pub data_dir: PathBuf,
    /// The most bytes of attachments that are fetched for one message.
    pub attachment_limit: usize,
    credentials: Vec<Credential>,
}

impl Host {
    pub fn new(name: &str, dir: &Path) -> Self {
        Self {
            name: name.into(),
            dir: dir.into(),
            data_dir: dir.join(".steward"),
            attachment_limit: 10 << 20,
            credentials: Vec::new(),
        }
    }

    /// What people call the bot.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A path from the configuration, which is relative to that file.
    pub fn path(&self, path: &Path) -> PathBuf {
        self.dir.join(path)
    }

    /// Registers the secret at `key`, such as `github.token`, so that the core can check it at start-up
    /// and keep it out of results.
    pub fn credential(&mut self, key: impl Into<String>, secret: Secret) -> Credential {
        let secret = match secret {
            Secret::File { file } => Secret::File { file: self.path(&file) },
            other => other,
        };
        let credential = Credential { key: key.into(), secret };
        self.credentials.push(credential.clone());
        credential
    }

    pub fn credentials(&self) -> &[Credential] {
        &self.credentials
    }
}

/// A secret as it is configured.
#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(title = "secret", description = "")]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"a secret is a string, { env = "NAME" } or { file = "PATH" }"#)]
pub enum Secret {
    Text(String),
    Env { env: String },
    File { file: PathBuf },
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A secret that is read when it is used, so that commands which never use it run without it.
#[derive(Clone, Debug)]
pub struct Credential {
    key: String,
    secret: Secret,
}

impl Credential {
    /// Where it is configured, such as `github.token`.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn reveal(&self) -> Result<String, Fault> {
        let value = match &self.secret {
            Secret::Text(text) => Ok(text.clone()),
            Secret::Env { env } => std::env::var(env)
                .map_err(|_| format!("needs the environment variable {env}, which is not set")),
            Secret::File { file } => std::fs::read_to_string(file)
                .map_err(|error| format!("needs the file {}: {error}", file.display())),
        };
        match value.as_deref().map(|value| value.trim_start_matches('\u{feff}').trim()) {
            Ok("") => Err(Fault::Refused(format!("`{}` is empty", self.key))),
            Ok(value) => Ok(value.to_owned()),
            Err(why) => Err(Fault::Refused(format!("`{}` {why}", self.key))),
        }
    }
}

/// For `#[serde(deserialize_with)]`: reads a list, or a single value as a list of one.
/// Unlike an untagged enum, it keeps the item's own error and position.
pub fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a value or a list of values")
        }

        fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_str<E: de::Error>(self, one: &str) -> Result<Vec<T>, E> {
            T::deserialize(one.into_deserializer()).map(|one| vec![one])
        }

        fn visit_u64<E: de::Error>(self, one: u64) -> Result<Vec<T>, E> {
            self.visit_str(&one.to_string())
        }

        fn visit_map<A: MapAccess<'de>>(self, one: A) -> Result<Vec<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(one)).map(|one| vec![one])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, many: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(many))
        }
    }

    from.deserialize_any(Items(PhantomData))
}

/// For `#[schemars(with)]`: the schema of what [`one_or_many`] reads.
pub struct OneOrMany<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
    }
}

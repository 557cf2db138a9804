//! A value that a server is started or called with, and the secrets in it.

use std::path::{Path, PathBuf};

use steward_api::{Credential, Fault, Host, Secret};
use url::Url;

/// Shorter secrets would blot out ordinary words.
const SHORTEST_SECRET: usize = 8;

pub enum Written {
    /// In `steward.toml`.
    Here(Secret),
    /// In an imported file, where `${NAME}` is a variable and `${workspaceFolder}` is this folder.
    Imported(String, PathBuf),
}

impl From<String> for Written {
    fn from(text: String) -> Self {
        Self::Here(Secret::Text(text))
    }
}

/// It is put together when it is used.
pub struct Setting(Vec<Piece>);

enum Piece {
    Text(String),
    Secret(Credential),
    Variable { name: String, default: Option<String> },
}

impl Setting {
    pub fn reveal(&self) -> Result<String, Fault> {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Secret(credential) => credential.reveal(),
            Piece::Variable { name, default } => (std::env::var(name).ok().filter(|it| !it.is_empty()))
                .or_else(|| default.clone())
                .ok_or_else(|| Fault::Refused(format!("the environment variable {name} is not set"))),
        };
        self.0.iter().map(piece).collect()
    }

    /// Its text, unless part of that is known only when it is used.
    pub fn literal(&self) -> Option<String> {
        self.0.iter().all(|piece| matches!(piece, Piece::Text(_))).then(|| self.reveal().ok())?
    }
}

/// Reads one server's settings, and registers the secrets among them.
pub struct Reader<'a> {
    pub host: &'a mut Host,
    pub server: &'a str,
}

impl Reader<'_> {
    /// `key` is where it is written, such as `env.TOKEN`, and `label` what the server calls it.
    pub fn read(&mut self, key: &str, label: &str, written: Written) -> Result<Setting, String> {
        let key = format!("mcp.{}.{key}", self.server);
        let pieces = match written {
            Written::Here(Secret::Text(text)) => vec![Piece::Text(text)],
            Written::Here(secret) => vec![Piece::Secret(self.host.credential(&key, secret))],
            Written::Imported(text, folder) => self.expand(&key, label, &text, &folder)?,
        };
        if let [Piece::Text(text)] = &pieces[..] {
            for secret in secrets_in(label, text).into_iter().filter(|it| !it.trim().is_empty()) {
                self.host.credential(&key, Secret::Text(secret));
            }
        }
        Ok(Setting(pieces))
    }

    fn expand(&mut self, key: &str, label: &str, text: &str, folder: &Path) -> Result<Vec<Piece>, String> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, (inner, after))) =
            rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            let inner = inner.strip_prefix("env:").unwrap_or(inner);
            let (name, default) =
                inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1.into())));
            let is_needed = default.is_none() || std::env::var_os(name).is_some_and(|it| !it.is_empty());
            let is_secret = is_secret(name) || is_secret(label) || name.ends_with("_URL");
            let piece = match name {
                "workspaceFolder" => Piece::Text(folder.display().to_string()),
                "userHome" => Piece::Variable { name: "HOME".into(), default },
                _ if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') => {
                    return Err(format!(
                        "is imported with `${{{inner}}}`, which is no variable; set `{key}` here"
                    ));
                }
                _ if is_needed && is_secret => {
                    Piece::Secret(self.host.credential(key, Secret::Env { env: name.into() }))
                }
                _ => Piece::Variable { name: name.into(), default },
            };
            pieces.extend([Piece::Text(before.into()), piece]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(pieces)
    }
}

/// To hide every value would turn the likes of `production` into `[secret]` in all that agents read.
fn secrets_in(label: &str, text: &str) -> Vec<String> {
    if let Ok(url) = Url::parse(text)
        && url.has_host()
        && !is_secret(label)
    {
        let asked = url.query().unwrap_or_default().split('&').flat_map(|pair| secrets_in("", pair));
        return asked.chain(url.password().map(String::from)).collect();
    }
    match text.split_once(['=', ':']) {
        _ if is_secret(label) => {
            let token = ["Bearer ", "Basic "].iter().find_map(|scheme| text.trim().strip_prefix(scheme));
            vec![token.unwrap_or(text).into()]
        }
        Some((label, value)) if is_secret(label) => secrets_in(label, value),
        _ => Vec::new(),
    }
}

fn is_secret(label: &str) -> bool {
    const ENDINGS: [&str; 7] = ["key", "token", "secret", "password", "auth", "authorization", "cookie"];
    let label = label.to_lowercase();
    let last = label.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    ENDINGS.iter().any(|ending| last.ends_with(ending)) || ["pat", "pass", "dsn"].contains(&last)
}

/// The secrets that one server was given.
pub struct Secrets(pub Vec<Credential>);

impl Secrets {
    /// For a server's words that are logged or cut, which the core's own hiding would miss.
    pub fn hide(&self, text: &str) -> String {
        let secrets =
            self.0.iter().filter_map(|it| it.reveal().ok()).filter(|it| it.len() >= SHORTEST_SECRET);
        secrets.fold(text.into(), |text, secret| text.replace(&secret, "[secret]"))
    }
}

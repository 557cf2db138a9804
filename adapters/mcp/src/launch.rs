//! How a server is reached: what `steward.toml` says, laid over what was imported.

use std::collections::BTreeMap;
use std::path::Path;

use crate::connection::{Endpoint, Transport, web_url};
use crate::import::Imported;
use crate::process::Program;
use crate::setting::{Reader, Written};

#[derive(Default)]
pub struct Launch {
    pub command: Option<Written>,
    pub args: Option<Vec<Written>>,
    pub env: BTreeMap<String, Written>,
    pub inherit: Option<Vec<String>>,
    pub cwd: Option<Written>,
    pub url: Option<Written>,
    pub token: Option<Written>,
    pub headers: BTreeMap<String, Written>,
}

impl Launch {
    /// A complaint is to follow the server's name.
    pub fn transport(mut self, base: Option<Imported>, reader: Reader) -> Result<Transport, String> {
        let is_restated = self.command.is_some() || self.url.is_some();
        let mut base = match base {
            Some(Imported { is_sse: true, .. }) if !is_restated => {
                return Err(
                    "is imported as `sse`; give it a streamable HTTP `url`, or `enabled = false`".into()
                );
            }
            Some(Imported { has_env_file: true, .. }) if self.env.is_empty() => {
                return Err("is imported with an `envFile`, which is not read; give it its `env` here".into());
            }
            base => base.map(|base| base.launch).unwrap_or_default(),
        };
        let source = if is_restated { &mut self } else { &mut base };
        match (source.command.take(), source.url.take()) {
            (Some(command), None) => self.program(command, base, reader).map(Transport::Stdio),
            (None, Some(url)) => self.endpoint(url, base, reader).map(Transport::Http),
            _ => Err("needs either a `command` or a `url`".into()),
        }
    }

    fn program(self, command: Written, mut base: Self, mut reader: Reader) -> Result<Program, String> {
        if self.token.is_some() || !self.headers.is_empty() {
            return Err("has a `command`, which takes no `token` or `headers`".into());
        }
        let (mut args, mut env, mut flag) = (Vec::new(), Vec::new(), None::<String>);
        for arg in self.args.or(base.args).unwrap_or_default() {
            let arg = reader.read("args", flag.as_deref().unwrap_or_default(), arg)?;
            flag = arg.literal().filter(|it| it.starts_with('-') && !it.contains('='));
            args.push(arg);
        }
        base.env.extend(self.env);
        for (name, value) in base.env {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(format!("has {name:?} in `env`, which is no name for a variable"));
            }
            env.push((name.clone(), reader.read(&format!("env.{name}"), &name, value)?));
        }
        Ok(Program {
            command: reader.read("command", "", command)?,
            cwd: reader.read("cwd", "", self.cwd.or(base.cwd).unwrap_or_else(|| String::new().into()))?,
            home: reader.host.path(Path::new(".")),
            inherit: self.inherit.unwrap_or_else(|| vec!["PATH".into()]),
            args,
            env,
        })
    }

    fn endpoint(self, url: Written, base: Self, mut reader: Reader) -> Result<Endpoint, String> {
        if self.args.is_some() || !self.env.is_empty() || self.inherit.is_some() || self.cwd.is_some() {
            return Err("has a `url`, which takes no `args`, `env`, `inherit` or `cwd`".into());
        }
        let url = reader.read("url", "", url)?;
        url.literal().map(|url| web_url(&url)).transpose().map_err(|why| format!("is wrong: {why}"))?;
        let is_overruled = |name: &String| self.token.is_some() && name.eq_ignore_ascii_case("authorization");
        if self.headers.keys().any(is_overruled) {
            return Err("has both a `token` and an Authorization header".into());
        }
        let written = base.headers.into_iter().filter(|(name, _)| !is_overruled(name)).chain(self.headers);
        let mut headers = Vec::new();
        for (name, value) in BTreeMap::from_iter(written.map(|(name, it)| (name.to_lowercase(), it))) {
            let unfit = |_| format!("has {name:?} in `headers`, which is no name for a header");
            headers
                .push((name.parse().map_err(unfit)?, reader.read(&format!("headers.{name}"), &name, value)?));
        }
        let token = self.token.map(|token| reader.read("token", "token", token)).transpose()?;
        Ok(Endpoint { url, token, headers })
    }
}

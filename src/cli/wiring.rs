//! Makes a channel out of each section of `steward.toml` that configures one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use steward_api::{Channel, Guide, Host, Risk};

use crate::config::Sections;
use crate::domain::event::{API, CHANNELS, TERMINAL};
use crate::domain::mistake::Mistake;

#[derive(Deserialize, JsonSchema)]
pub struct Configured {
    /// Steward on GitHub, as an App or with a token.
    #[cfg(feature = "github")]
    github: Option<steward_github::Config>,
    /// The mailboxes.
    #[cfg(feature = "email")]
    email: Option<BTreeMap<String, steward_email::Config>>,
    /// Steward's account on Matrix.
    #[cfg(feature = "matrix")]
    matrix: Option<steward_matrix::Config>,
    /// Steward's bot on Discord.
    #[cfg(feature = "discord")]
    discord: Option<steward_discord::Config>,
    /// Each name, of letters, digits, `-` and `_`, gives the path `/hooks/NAME` and the event `webhook.NAME`.
    #[serde(default)]
    webhooks: BTreeMap<String, steward_http::WebhookConfig>,
    /// MCP servers, whose tools start with their names.
    #[serde(default)]
    mcp: steward_mcp::Config,
}

/// Who leads through setting each channel up.
pub fn guides() -> Vec<(&'static str, &'static dyn Guide)> {
    vec![
        #[cfg(feature = "github")]
        ("github", &steward_github::Registration),
        #[cfg(feature = "email")]
        ("email", &steward_email::Enrolment),
        #[cfg(feature = "matrix")]
        ("matrix", &steward_matrix::Enrolment),
        #[cfg(feature = "discord")]
        ("discord", &steward_discord::Invitation),
    ]
}

pub fn channels(sections: &Sections, host: &mut Host) -> Result<Vec<Channel>, Mistake> {
    let configured: Configured = sections.parse()?;
    let made = [
        #[cfg(feature = "github")]
        ("github", configured.github.map(|config| config.channel(host))),
        #[cfg(feature = "email")]
        ("email", configured.email.map(|mailboxes| steward_email::channel(mailboxes, host))),
        #[cfg(feature = "matrix")]
        ("matrix", configured.matrix.map(|config| config.channel(host).map(crate::tools::with_posting))),
        #[cfg(feature = "discord")]
        ("discord", configured.discord.map(|config| config.channel(host).map(crate::tools::with_posting))),
        ("webhooks", Some(steward_http::webhooks(configured.webhooks, host))),
        ("mcp", Some(configured.mcp.channel(host))),
    ];

    let present: toml::Table = sections.parse()?;
    let left_out =
        |name: &&str| present.contains_key(*name) && !made.iter().any(|(section, _)| section == name);
    if let Some(section) = CHANNELS.into_iter().find(left_out) {
        return Err(sections
            .mistake(section, format!("this build of Steward was made without the `{section}` feature")));
    }
    let (mut channels, mut hooks) = (vec![steward_http::tools()], BTreeSet::new());
    for (section, channel) in made {
        let Some(channel) = channel.transpose().map_err(|why| sections.mistake(section, why))? else {
            continue;
        };
        if let Some(taken) = channel.hooks.keys().find(|name| !hooks.insert(name.to_string())) {
            return Err(sections
                .mistake(section, format!("/hooks/{taken} is another channel's; choose another name")));
        }
        // A server's tools are places too, and would pass for that channel's.
        let has_places =
            |name: &&String| CHANNELS.iter().chain(&[API, TERMINAL, "webhook"]).any(|it| it == name);
        if let Some(name) = channel.catalogs.keys().find(has_places) {
            let fix = format!(
                "`{name}` is a channel; call the server something else, as [mcp.NAME] with `from = \"{name}\"` \
                 if it is imported"
            );
            return Err(sections.mistake(section, fix));
        }
        channels.push(channel);
    }
    Ok(channels)
}

/// The risk that the configuration gives a server's tool, with no need to ask the server.
pub fn learnt_risk(sections: &Sections, server: &str, verb: &str) -> Result<Risk, Mistake> {
    Ok(sections.parse::<Configured>()?.mcp.risk(server, verb))
}

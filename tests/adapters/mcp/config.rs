use steward_api::Host;
use tempfile::TempDir;

use super::channel;
use crate::support::assert_has;

/// The servers' names, and the secrets as they are revealed or missed.
fn read(toml: &str, json: &str) -> Result<(Vec<String>, Vec<String>), String> {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("mcp.json"), json).unwrap();
    let mut host = Host::new("steward", dir.path());
    let names = channel(toml, &mut host)?.catalogs.into_keys().collect();
    let secrets = host.credentials().iter().map(|it| it.reveal().unwrap_or_else(|fault| fault.to_string()));
    Ok((names, secrets.collect()))
}

const IMPORT: &str = "[mcp]\nimport = 'mcp.json'\n";

#[test]
fn a_file_is_imported_as_people_have_it() {
    let json = "\u{feff}{\r\n // Mine, with \"quotes\r\n".to_owned()
        + r#""globalShortcut": "", "mcpServers": {
            "Brave Search": { "command": "npx", "args": ["-y", "brave", "--api-key", "key-in-args", 8080,],
                "env": { "NODE_ENV": "production", "PORT": 3000, "BRAVE_TOKEN": "key-in-env", "UNSET": null },
                "autoApprove": ["search"], "type": "stdio" },
            /* "old": {}, */
            "db": { "command": "${userHome}/db", "args": ["postgresql://app:key-in-url@localhost/a,]"],
                "env": { "PGPASSWORD": "${env:NO_SUCH_VARIABLE}", "MODE": "${NO_SUCH_MODE:-fast}" } },
            "github": { "type": "http", "url": "http://127.0.0.1:1/mcp?apiKey=key-in-query",
                "headers": { "Authorization": "Bearer key-in-header", "X-Region": "europe-west" } },
            "off": { "command": "x", "disabled": true },
            "also-off": { "command": "x", "enabled": false, "disabled": null },
            "legacy": { "type": "sse", "serverUrl": "http://127.0.0.1:1/sse" },
        }}"#;
    let toml = format!("{IMPORT}[mcp.hub]\nfrom = 'github'\n[mcp.legacy]\nenabled = false");
    let (names, secrets) = read(&toml, &json).unwrap();
    assert_eq!(names, ["brave-search", "db", "hub"]);
    let missing = "`mcp.db.env.PGPASSWORD` needs the environment variable NO_SUCH_VARIABLE, which is not set";
    assert_eq!(
        secrets,
        ["key-in-query", "key-in-header", "key-in-args", "key-in-env", "key-in-url", missing]
    );

    for json in [
        r#"{ "servers": { "a": { "command": "a" } }, "inputs": [] }"#,
        r#"{ "A": { "command": "a" } }"#,
        r#"{ "a": { "serverUrl": "http://127.0.0.1:1/" } }"#,
    ] {
        assert_eq!(read(IMPORT, json).unwrap().0, ["a"]);
    }
}

#[test]
fn what_is_written_here_lies_over_what_is_imported() {
    let json = r#"{ "servers": {
        "a": { "command": "a", "env": { "A_KEY": "${input:key}", "B_KEY": "theirs-b" } },
        "b": { "url": "http://127.0.0.1:1/", "headers": { "authorization": "Bearer ${input:key}" } }
    }}"#;
    assert_has(
        &read(IMPORT, json).unwrap_err(),
        "`${input:key}`, which is no variable; set `mcp.a.env.A_KEY`",
    );
    let toml = format!("{IMPORT}a.env.A_KEY = 'ours-a'\nb.token = 'ours-token'");
    assert_eq!(read(&toml, json).unwrap().1, ["ours-a", "theirs-b", "ours-token"]);
}

#[test]
fn a_mistake_names_its_cause() {
    let url = "url = 'http://127.0.0.1:1/'";
    for (toml, complaint) in [
        ("[mcp.a]\nrisk = 'read'".to_owned(), "[mcp.a] needs a `command` or a `url`"),
        (format!("[mcp.a]\ncommand = 'a'\n{url}"), "needs either a `command` or a `url`"),
        (format!("[mcp.a]\nenv.A = 'b'\n{url}"), "has a `url`, which takes no"),
        ("[mcp.a]\ncommand = 'a'\ntoken = 'b'".into(), "takes no `token`"),
        ("[mcp.a]\nurl = 'localhost:80'".into(), "its `url` is not one like"),
        (format!("[mcp.a]\n{url}\nheaders.'a b' = 'c'"), "no name for a header"),
        (format!("[mcp.a]\n{url}\ntimeout = 30"), "such as \"30s\""),
        (format!("[mcp.a]\n{url}\ntools.b.risk = 'say'"), "unknown variant `say`"),
        (format!("[mcp.a]\n{url}\n[mcp.a_b]\n{url}"), "`a_b` could be taken for those of `a`"),
        (format!("[mcp.a]\n{url}\n[mcp.A]\n{url}"), "two servers would be called `a`"),
        (format!("[mcp.{}]\n{url}", "a".repeat(33)), "up to 31 letters"),
        ("[mcp]\ncommand = 'a'".into(), "[mcp] itself has only `import`"),
        ("[mcp]\nimport = 'gone.json'".into(), "cannot import"),
    ] {
        assert_has(&read(&toml, "").unwrap_err(), complaint);
    }
    for (json, complaint) in [
        ("{\n/* a\nb */\n\"mcpServers\": [}", "is not JSON: expected value at line 4"),
        ("{}", "has no `mcpServers` object"),
        (r#"{ "mcpServers": { "a": { "command": "a", "args": "b" } } }"#, "server `a`: invalid type"),
        (
            r#"{ "mcpServers": { "a": { "type": "sse", "url": "http://127.0.0.1:1/" } } }"#,
            "imported as `sse`",
        ),
        (r#"{ "mcpServers": { "a": { "command": "a", "envFile": ".env" } } }"#, "an `envFile`"),
    ] {
        assert_has(&read(IMPORT, json).unwrap_err(), complaint);
    }
}

//! `steward init`, `connect` and `doctor`, as somebody new would go through them.

mod doctor;
mod github;
mod mail;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use expect_test::expect;

use crate::support::terminal::Terminal;
use crate::support::world::{Ran, ran, steward};
use crate::support::{assert_has, assert_lacks};

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap()
}

/// The lines of `steward.toml` that are in force.
fn settings(folder: &Path) -> String {
    let text = read(folder, "steward.toml");
    let lines = text
        .lines()
        .skip_while(|line| !line.starts_with('['))
        .filter(|it| !it.is_empty() && !it.starts_with('#'));
    lines.map(|line| format!("{line}\n")).collect()
}

async fn run(folder: &Path, words: &str) -> Ran {
    ran(steward(folder).args(words.split(' ')), "").await
}

#[tokio::test]
async fn a_few_answers_at_a_terminal_make_files_that_check_and_hold_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut terminal) = (folder.path(), Terminal::open(folder.path(), "init"));
    let answers = [
        ("Who to start with", "Assistent"),
        ("Who to start with", ""),
        ("provider", " OpenAI "),
        ("name for the model", ""),
        ("key", "sk-typed-at-the-terminal"),
        ("Which channels", "Discord, slack"),
        ("Which channels", "Discord"),
        ("Application ID", ""),
        ("Application ID", "120000000000000001"),
        ("token", ""),
        ("team's server", "900000000000000001"),
        ("user id", "310000000000000007"),
    ];
    for (question, line) in answers {
        terminal.answer(question, line).await;
    }
    let (ok, shown) = terminal.end().await;
    assert!(ok, "{shown}");
    expect![[r#"
        Who to start with: assistant, software (a whole team) or inbox (a mailbox's keeper) [assistant]: Assistent
          write assistant, software or inbox
        Who to start with: assistant, software (a whole team) or inbox (a mailbox's keeper) [assistant]:
        The model's provider: anthropic, openai, gemini, ollama, … [anthropic]:  OpenAI 
        The provider's name for the model [gpt-5]:
        The provider's key (not shown; or leave it blank to set OPENAI_API_KEY):
        Which channels to connect now: any of github, email, matrix and discord, or none [none]: Discord, slack
          unknown channel `slack`; the nearest is `discord` (known: github, email, matrix, discord)
        Which channels to connect now: any of github, email, matrix and discord, or none [none]: Discord
        Create an application at https://discord.com/developers/applications. Under Bot, turn Public Bot off and reset the token.
        Developer Mode, in Discord's settings, adds Copy ID to the menus of servers and people.
        The Application ID, from General Information:
          this needs an answer
        The Application ID, from General Information: 120000000000000001
        The bot's token (not shown; or leave it blank to set DISCORD_TOKEN):
        The id of your team's server (or leave it blank): 900000000000000001
        Your own user id on Discord (or leave it blank): 310000000000000007
        Wrote steward.toml and agents/assistant.md, with cases for `steward eval` in evals.
        Set DISCORD_TOKEN: the bot's token.
        Add the bot to your server: https://discord.com/oauth2/authorize?client_id=120000000000000001&scope=bot+applications.commands&permissions=274878008384&guild_id=900000000000000001
        owner.md stands for you, as an admin and as the agent's manager.
        Next: steward doctor
    "#]].assert_eq(&shown.replace(": \n", ":\n"));
    expect![[r#"
        [models.default]
        provider = "openai"
        model = "gpt-5"
        api_key = { file = "secrets/openai-api-key" }
        [discord]
        token = { env = "DISCORD_TOKEN" }
        message_content = false   # with it and the intent, messages need no mention to be read
        [places]
        "discord:900000000000000001" = "team"
    "#]]
    .assert_eq(&settings(folder));

    assert_eq!(read(folder, "secrets/openai-api-key"), "sk-typed-at-the-terminal");
    assert_eq!(folder.join("secrets/openai-api-key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        [read(folder, "secrets/.gitignore"), read(folder, ".gitignore")],
        ["*\n", "/.steward/\n/.env\n*.tar.gz\n"]
    );
    assert_has(&read(folder, "agents/owner.md"), "accounts: { discord: \"310000000000000007\" }");
    assert_has(&run(folder, "explain can assistant http.post https://acme.example").await.out, "owner");
    let checked = run(folder, "check").await;
    assert!(checked.ok && checked.err.lines().all(|line| line.contains("DISCORD_TOKEN")), "{}", checked.err);
}

#[tokio::test]
async fn channels_are_added_later_to_files_that_were_edited() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(run(folder, "init --discord-application 12 --discord-server 9 --discord-account 31").await.ok);
    let edited = read(folder, "steward.toml").replace("name = \"steward\"", "# Mine.\nname = \"butler\"");
    std::fs::write(folder.join("steward.toml"), format!("\u{feff}{}", edited.replace('\n', "\r\n"))).unwrap();

    let matrix =
        "connect Matrix --matrix-user @Butler:acme.example --matrix-homeserver https://matrix.acme.example/";
    for (words, why) in [
        ("connect discord --discord-application 12", "configures discord already"),
        ("connect matrix", "--matrix-user is needed"),
        ("connect matrix --matrix-user butler", "--matrix-user: expected a whole user id"),
        (&format!("{matrix} --matrix-room team"), "--matrix-room: write a room's address"),
        (&format!("{matrix} --email-imap mail.acme.example"), "go with `steward connect email`"),
        ("connect email --email-address a@acme.example --email-login oauth", "--email-login: write password"),
        ("connect slack", "unknown channel `slack`"),
    ] {
        let refused = run(folder, words).await;
        assert!(!refused.ok, "{words}");
        assert_has(&refused.err, why);
    }
    assert_lacks(&settings(folder), "matrix");

    let added = run(
        folder,
        &format!("{matrix} --matrix-room #team:acme.example --matrix-account @dana:acme.example"),
    )
    .await;
    let mail = "--email-address butler@acme.example --email-imap mail.acme.example --email-smtp smtp://mail.acme.example";
    let mailed = run(folder, &format!("connect email {mail} --email-tenant acme --json")).await;
    expect![[r#"
        Added matrix to steward.toml.
        Set MATRIX_PASSWORD: the bot's password.
        Once Steward runs, invite @butler:acme.example to your room. It accepts only from people that it knows.
        Its first start writes matrix/recovery-key into the data folder. Keep a copy.
        Next: steward doctor
        warning: with the other answers, --email-tenant has no effect
        {"connected":["email"],"steps":["Set MAIL_PASSWORD: the mailbox's password."]}
        [models.default]
        provider = "anthropic"
        model = "claude-sonnet-4-5"
        api_key = { env = "ANTHROPIC_API_KEY" }
        [email.main]
        address = "butler@acme.example"
        imap = "imaps://mail.acme.example"
        smtp = "smtp://mail.acme.example"
        password = { env = "MAIL_PASSWORD" }
        [matrix]
        homeserver = "https://matrix.acme.example"
        user = "@butler:acme.example"
        password = { env = "MATRIX_PASSWORD" }
        [discord]
        token = { env = "DISCORD_TOKEN" }
        message_content = false   # with it and the intent, messages need no mention to be read
        [places]
        "matrix:#team:acme.example" = "team"
        "discord:9" = "team"
    "#]].assert_eq(&[added.out, mailed.err, mailed.out, settings(folder)].concat());
    assert_has(&read(folder, "steward.toml"), "# Mine.\nname = \"butler\"");
    assert_has(&run(folder, "check --json").await.out, r#"["discord:31","matrix:@dana:acme.example"]"#);
}

#[tokio::test]
async fn init_in_a_repository_keeps_its_gitignore_and_gives_a_line_that_can_be_pasted() {
    let folder = tempfile::tempdir().unwrap();
    let team = folder.path().join("Dana's team");
    std::fs::create_dir(&team).and_then(|()| std::fs::write(team.join(".gitignore"), "/target\n")).unwrap();
    let words = ["init", "Dana's team", "--starter", "software", "--repo", "git@github.com:Acme/Shop.git"];
    let told = ran(steward(folder.path()).args(words), "").await.out;
    assert_eq!(read(&team, ".gitignore"), "/target\n");
    assert_has(&told, "Add /.steward/, /.env, *.tar.gz to Dana's team/.gitignore");
    assert_has(&read(&team, "agents/release.md"), "scope: acme/shop");

    let next = told.split_once("Next: steward ").unwrap().1.trim();
    let (_, shown) = Terminal::unattended(folder.path(), &format!("{next} files"), &[]).end().await;
    assert_has(&shown, "owner.md needs an account");
}

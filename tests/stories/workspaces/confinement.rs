//! What code in a sandbox can reach and use, under each back end.

use std::os::unix::net::UnixListener;

use super::{Shop, output, run, write};
use crate::support::{assert_has, assert_lacks};

async fn reaches_nothing_outside(backend: &str) {
    let shop = Shop::new("").await;
    // Even a mount of the folder that holds them shows neither the configuration nor the data.
    let (dir, tools) = (shop.dir.path().display(), shop.path("tools"));
    let secret = "[webhooks.other]\ntoken = { env = 'OTHER_TOKEN' }";
    shop.configure(&format!(
        "{secret}\n[sandbox]\nbackend = '{backend}'\nmounts = ['.', 'tools']\nenv.EDITOR = 'ed'"
    ));
    std::fs::create_dir(&tools).unwrap();
    std::fs::write(tools.join("readme"), "a mounted file").unwrap();
    let variables = [("OTHER_TOKEN", "canary-token"), ("UNRELATED", "canary-variable")];
    shop.work_with(&variables, [write("notes", "canary-notes")]).await;
    shop.chat_with(&variables, "new").await;
    let socket = UnixListener::bind(shop.path(".steward/.s.PGSQL.canary")).unwrap();
    socket.set_nonblocking(true).unwrap();

    let (notes, web) = (shop.files("T-1").unwrap().join("notes"), shop.web.url("/canary"));
    assert!(notes.exists());
    let turn = [
        run(&format!("cat {dir}/tools/readme; echo; echo $EDITOR; ls -A; touch {dir}/tools/new")),
        run(&format!("cat {dir}/steward.toml {}", notes.display())),
        run("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' '; echo $HOME"),
        run(&format!("curl -sm 5 --unix-socket {dir}/.steward/.s.PGSQL.canary http://canary/")),
        run(&format!("curl -sm 5 {web}")),
    ];
    let [mounted, files, environment, unix, tcp] = shop.work_with(&variables, turn).await;
    assert_has(&mounted, r"a mounted file\ned\ntouch: ");
    assert_has(&mounted, "Read-only file system");
    assert_eq!(files.matches("No such file or directory").count(), 2, "{files}");
    assert_has(&environment, "HOME=/home/agent");
    for hidden in ["canary", "OTHER_TOKEN", "DATABASE_URL"] {
        assert_lacks(&environment, hidden);
    }
    // It is curl's code for "could not connect".
    assert_has(&unix, "exited with 7");
    assert_has(&tcp, "exited with 7");
    assert!(socket.accept().is_err() && shop.web.requests().is_empty() && !tools.join("new").exists());
}

async fn ends_at_each_limit(backend: &str) {
    let limits = "memory_megabytes = 150\nprocesses = 24\ndisk_megabytes = 8\noutput_megabytes = 1";
    let shop = Shop::started(&format!("[sandbox]\nbackend = '{backend}'\n{limits}")).await;
    let turn = [
        run("echo first; seq 1000000"),
        run("dd if=/dev/zero bs=300M count=1 | sleep 20"),
        run("for _ in $(seq 80); do sleep 20 & done; wait"),
        run("for file in a b c; do head -c 5M /dev/zero >$file; done; sleep 20"),
        run("echo more >d"),
        run("rm -f a b c d"),
        run("head -c 20M /dev/zero >/tmp/big"),
        run("sleep 200 & echo fine >e; cat e"),
    ];
    let [talk, memory, forks, disk, when_full, clearing, one_file, after] = shop.work(turn).await;
    assert_has(&talk, "failed: the command was ended at its limit of 1 MB of output");
    assert_has(&talk, r"first\n1\n2\n");
    assert_has(&memory, "failed: the command was ended at its limit of 150 MB of memory");
    assert_has(&forks, "failed: the command was ended at its limit of 24 processes");
    assert_has(&disk, "failed: the command was ended at its limit of 8 MB of disk");
    assert_has(&when_full, "its limit of 8 MB of disk");
    assert_has(&clearing, "succeeded");
    assert_has(&one_file, "its limit of 8 MB of disk");
    assert_eq!(output(&after), "fine");
    assert_eq!(shop.count("artifact where name = 'X-1.log' and size = 1 << 20").await, 1);

    shop.configure(&format!("[sandbox]\nbackend = '{backend}'\ntimeout = '300ms'"));
    shop.logs("reloaded").await;
    let [slow] = shop.work([run("sleep 20")]).await;
    assert_has(&slow, "failed: the command was ended at its limit of 0.3 seconds");
}

#[tokio::test]
async fn bubblewrap_keeps_code_from_all_that_is_outside() {
    reaches_nothing_outside("bubblewrap").await;
}

#[tokio::test]
async fn gvisor_keeps_code_from_all_that_is_outside() {
    reaches_nothing_outside("gvisor").await;
}

#[tokio::test]
async fn bubblewrap_ends_a_command_at_each_limit() {
    ends_at_each_limit("bubblewrap").await;
}

#[tokio::test]
async fn gvisor_ends_a_command_at_each_limit() {
    ends_at_each_limit("gvisor").await;
}

#[tokio::test]
async fn a_tainted_task_gets_gvisor_and_only_a_copy_of_the_cache() {
    let shop = Shop::started("").await;
    let kernel = std::fs::read_to_string("/proc/version").unwrap();
    let [trusted] = shop.work([run("echo sound >$XDG_CACHE_HOME/package; cat /proc/version")]).await;
    assert_eq!(output(&trusted), kernel.trim());

    shop.chat("new").await;
    shop.work([shop.read_stranger()]).await;
    let turn = [run("cat /proc/version"), run("cat /cache/package; echo changed >/cache/package")];
    let [tainted, cached] = shop.work(turn).await;
    assert_ne!(output(&tainted), kernel.trim());
    assert_eq!(output(&cached), "sound");

    shop.chat("new").await;
    let [later] = shop.work([run("cat /cache/package")]).await;
    assert_eq!(output(&later), "sound");
}

#[tokio::test]
async fn with_no_sandbox_the_tools_are_refused_with_the_reason() {
    let shop = Shop::new("").await;
    let path = shop.path("agents").display().to_string();
    let touch = format!("touch {}", shop.path("canary").display());
    for result in shop.work_with(&[("PATH", &path)], [run(&touch), write("a", "b")]).await {
        let reasons = "(bubblewrap: `bwrap` is not installed; gvisor: `runsc` is not installed)";
        assert_eq!(result, format!("X-n failed: no sandbox works on this node {reasons}"));
    }
    assert!(!shop.path("canary").exists());

    // A back end that is named has no stand-in.
    let bwrap = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .map(|it| it.join("bwrap"))
        .find(|it| it.exists());
    std::os::unix::fs::symlink(bwrap.unwrap(), shop.path("agents/bwrap")).unwrap();
    shop.configure("[sandbox]\nuntrusted_backend = 'gvisor'");
    let [trusted, _] = shop.work_with(&[("PATH", &path)], [run("true"), shop.read_stranger()]).await;
    assert_has(&trusted, "succeeded");
    let [tainted] = shop.work_with(&[("PATH", &path)], [run("true")]).await;
    assert_has(
        &tainted,
        "no sandbox for untrusted code works on this node (gvisor: `runsc` is not installed)",
    );
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named() {
    let shop = Shop::new("").await;
    for (settings, complaint) in [
        ("backend = 'bublewrap'", "did you mean `bubblewrap`?"),
        ("allow = ['https://packages.acme.example']", "`https://packages.acme.example` is not a host"),
        ("mounts = '/'", "a sandbox has its own /workspace"),
        ("mounts = 'missing'", "cannot be mounted: it does not exist"),
        ("memory = 5", "unknown key `memory`"),
    ] {
        shop.configure(&format!("[sandbox]\n{settings}"));
        assert_has(&shop.refusal("check").await, complaint);
    }
    shop.configure("");
    shop.dev("workspace: { per: agnet }");
    let checked = shop.run("check", "").await;
    assert_has(
        &(checked.out + checked.err.as_str()),
        "dev.md:3: unknown value `agnet`; did you mean `agent`?",
    );
}

#[tokio::test]
async fn archives_unpack_the_machines_java_starts_and_an_exit_code_is_only_that() {
    let shop = Shop::started("[sandbox]\nbackend = 'bubblewrap'").await;
    let turn = [
        run("echo packed >a; tar cf a.tar --owner=1234 --group=1234 a; rm a; tar xf a.tar && cat a"),
        run(
            "set -e; if command -v keytool; then keytool -list -cacerts; fi; if command -v mvn; then mvn -v; fi",
        ),
        run("exit 153"),
    ];
    let [unpacked, java, exited] = shop.work(turn).await;
    assert_eq!(output(&unpacked), "packed");
    assert_has(&java, "succeeded");
    assert_has(&exited, "153");
    assert!(!exited.contains("of disk"), "{exited}");
}

//! Workspaces across tasks, restarts, nodes and time.

use std::path::PathBuf;

use serde_json::json;

use super::{GRANTS, Shop, data, output, read, run, write};
use crate::support::{assert_has, assert_lacks, eventually, unique};

impl Shop {
    /// Starts a node that has a disk of its own.
    async fn start_elsewhere(&self) -> PathBuf {
        let folder = self.path(&unique("site"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::copy(self.path("steward.toml"), folder.join("steward.toml")).unwrap();
        std::os::unix::fs::symlink(self.path("agents"), folder.join("agents")).unwrap();
        self.start_in(&folder).await;
        folder
    }

    async fn begin_long_command(&self) {
        self.begin(&[run("echo once >>runs; sleep 100")]).await;
        eventually("the command to start", async || {
            self.files("T-1")?.join("runs").metadata().ok().filter(|it| it.len() > 0)
        })
        .await;
    }

    /// Whether any process of this world's sandboxes is left.
    fn has_sandbox(&self) -> bool {
        let mark = self.path(".steward/workspaces").display().to_string();
        let commands = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|it| std::fs::read(it.path().join("cmdline")).ok());
        commands.into_iter().any(|command| String::from_utf8_lossy(&command).contains(&mark))
    }
}

#[tokio::test]
async fn work_stays_with_the_node_that_has_the_files_and_carries_on_from_the_snapshot_without_it() {
    let shop = Shop::started("").await;
    let build =
        "mkdir target; touch target/CACHEDIR.TAG gone; printf '#!/bin/sh\\ncat notes' >show; chmod +x show";
    shop.work([write("notes", "first"), run(build), run("rm gone; echo ', second' >>notes")]).await;

    let other = shop.start_elsewhere().await;
    let results = shop.work([(); 8].map(|()| run("ls target"))).await;
    assert!(results.iter().all(|result| output(result) == "CACHEDIR.TAG"));
    assert!(!other.join(".steward/workspaces").exists());

    shop.signal(0, rustix::process::Signal::KILL);
    let [restored] = shop.work([run("./show; ls; echo third >notes")]).await;
    assert_eq!(output(&restored), "first, second\nnotes\nshow");
    assert_has(&restored, "The workspace was restored from a snapshot, as it was after X-n");

    // The first node's own copy is stale by now.
    shop.kill().await;
    shop.start().await;
    let [back] = shop.work([read("notes")]).await;
    assert_eq!(data(&back)["text"], "third\n");
}

#[tokio::test]
async fn a_restore_puts_a_workspace_back_to_what_the_database_knows() {
    let mut shop = Shop::new("").await;
    shop.work([write("notes", "before")]).await;
    shop.cli("backup night.tar.gz").await;
    shop.work([write("notes", "after")]).await;
    shop.0.lose_database().await;
    shop.cli("restore night.tar.gz").await;
    shop.cli("resume all").await;
    let [notes] = shop.work([read("notes")]).await;
    assert_eq!(data(&notes)["text"], "before");
}

#[tokio::test]
async fn a_workspace_too_big_for_a_snapshot_says_so_and_says_what_was_lost() {
    let shop = Shop::started("[sandbox]\nsnapshot_megabytes = 1").await;
    let [_, big] = shop.work([write("small", "kept"), run("head -c 2M /dev/zero >big")]).await;
    assert_has(&big, "No snapshot was taken, since its files come to more than 1 MB.");
    shop.kill().await;
    shop.start_elsewhere().await;
    let [restored] = shop.work([run("ls")]).await;
    assert_eq!(output(&restored), "small");
    assert_has(&restored, "What was changed after that is lost.");
}

#[tokio::test]
async fn a_long_command_holds_up_no_other_task_and_stop_kills_it() {
    for backend in ["bubblewrap", "gvisor"] {
        let shop = Shop::started(&format!("[sandbox]\nbackend = '{backend}'")).await;
        shop.begin_long_command().await;
        let [other] = shop.work([run("echo meanwhile")]).await;
        assert_eq!(output(&other), "meanwhile");
        assert!(shop.has_sandbox());

        assert_has(&shop.cli("stop T-1").await, "is being killed.");
        shop.until("action where task = 1 and state = 'cancelled' and note = 'the command was stopped'")
            .await;
        assert!(!shop.has_sandbox());
    }
}

#[tokio::test]
async fn a_command_dies_with_its_node_and_is_reported_and_not_repeated() {
    for backend in ["bubblewrap", "gvisor"] {
        let shop = Shop::started(&format!("[sandbox]\nbackend = '{backend}'")).await;
        shop.begin_long_command().await;
        shop.kill().await;
        eventually("the sandbox to die", async || (!shop.has_sandbox()).then_some(())).await;

        shop.model.answers(crate::support::model::calls(&[read("runs")])).says("");
        shop.start().await;
        shop.model.asked(3).await;
        assert_has(
            &shop.model.requests()[1].news(),
            "failed: it was cut off when its node stopped, and was not repeated.",
        );
        let [runs] = shop.results();
        assert_eq!(data(&runs)["text"], "once\n");
    }
}

#[tokio::test]
async fn an_agents_own_workspace_passes_on_its_files_and_their_taint_until_it_is_reset() {
    let shop = Shop::new("[sandbox]\nbackend = 'bubblewrap'").await;
    shop.dev(&format!("workspace: agent\n{GRANTS}"));
    shop.start().await;
    shop.work([shop.read_stranger()]).await;
    shop.work([write("notes", "as a stranger said")]).await;
    let taint = async || {
        shop.column("select coalesce(tainted_by, 'none') from task order by id desc").await.remove(0)
    };

    shop.chat("new").await;
    let [notes] = shop.work([read("notes")]).await;
    assert_has(&notes, "as a stranger said");
    assert_eq!(taint().await, "http:127.0.0.1");

    shop.chat("new").await;
    let [_, files] = shop.work([("workspace_reset", json!({})), run("ls")]).await;
    assert_lacks(&files, "notes");
    assert_eq!(taint().await, "none");
}

#[tokio::test]
async fn an_idle_workspace_is_deleted_and_a_failed_one_is_kept_longer() {
    let shop = Shop::started("").await;
    shop.work([run("touch evidence; false")]).await;
    shop.chat("new").await;
    shop.work([write("notes", "done")]).await;

    shop.advance("4d").await;
    shop.until("workspace where name = 'T-2' and copy is null").await;
    assert!(shop.files("T-1").is_some() && shop.files("T-2").is_none());
    shop.advance("11d").await;
    shop.until("workspace where name = 'T-1' and copy is null").await;
    assert!(shop.files("T-1").is_none());
    assert_eq!((shop.count("layer").await, shop.count("job where kind = 'tidy'").await), (0, 0));

    let [gone] = shop.work([read("notes")]).await;
    assert_has(&gone, "The workspace had been idle, and was deleted.");
}

#[tokio::test]
async fn a_restore_loses_no_source_beside_or_among_what_tools_made_and_names_what_it_left_out() {
    let shop = Shop::started("").await;
    let project = "mkdir -p app/{lib,bin,cache,fixture} && cd app && git init -q
                   touch lib/ours.py cache/{CACHEDIR.TAG,kept} && git add . && git commit -qm First
                   echo edited >lib/ours.py; touch pyvenv.cfg new.py fixture/{.package-lock.json,case}";
    let tools = "cd app; mkdir node_modules; touch {lib,bin,cache}/made node_modules/.package-lock.json";
    shop.work([run(project), run(tools)]).await;
    shop.kill().await;
    shop.start_elsewhere().await;
    let [restored] = shop.work([run("cd app; git status --short -uall")]).await;
    assert_eq!(
        output(&restored),
        "M lib/ours.py\n?? fixture/.package-lock.json\n?? fixture/case\n?? new.py\n?? pyvenv.cfg"
    );
    assert_has(&restored, "only what git tracks: app/bin, app/cache, app/lib, app/node_modules.");
}

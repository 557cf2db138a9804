//! The tools for files.

use expect_test::expect;
use serde_json::json;

use super::{Shop, read, run, write};

#[tokio::test]
async fn files_are_written_edited_searched_and_read_in_the_order_of_the_calls() {
    let shop = Shop::started("").await;
    let edit = |old, new| ("workspace_edit", json!({ "path": "docs/a.md", "old": old, "new": new }));
    let turn = [
        write("/workspace/docs/a.md", "<!-- kept -->\r\none\r\none two\r\n"),
        edit("one", "1"),
        edit("three", "3"),
        edit("one\none two", "1\n2"),
        read("./docs/a.md"),
        ("workspace_read", json!({ "path": "docs/a.md", "from_line": 2, "lines": 1 })),
        run("mkdir .git; echo 2 >.git/skipped; printf '2\\0' >binary; echo oops >&2; exit 3"),
        ("workspace_search", json!({ "pattern": "^[2-9]" })),
        ("workspace_search", json!({})),
        read("binary"),
        ("workspace_collect", json!({ "path": "docs/a.md" })),
        ("workspace_reset", json!({})),
        read("docs/a.md"),
    ];
    expect![[r#"
        X-n succeeded.
        {"bytes":29}
        X-n failed: `old` is in docs/a.md 2 times; add the lines around it, or set `all`
        X-n failed: `old` is not in docs/a.md; read the file, and copy the text exactly
        X-n succeeded.
        {"replaced":1}
        X-n succeeded.
        {"text":"<!-- kept -->\r\n1\r\n2\r\n","lines":3}
        X-n succeeded.
        {"text":"1\r\n","lines":3,"next_line":3}
        X-n failed: the command exited with 3
        {"log":"F-1","output":"oops\n"}
        X-n succeeded.
        {"found":["docs/a.md:3: 2"]}
        X-n succeeded.
        {"found":["binary","docs/a.md"]}
        X-n failed: binary is not UTF-8 text; use a command on it
        X-n succeeded.
        {"artifact":"F-2"}
        X-n succeeded.
        {"files":0}
        X-n failed: cannot read docs/a.md: No such file or directory (os error 2)"#]]
    .assert_eq(&shop.work(turn).await.join("\n"));
    let kept = "select name || ' ' || convert_from(content, 'utf8') from artifact join blob using (digest) order by id";
    assert_eq!(
        shop.tidy(&shop.column(kept).await.concat()),
        "X-n.log oops\na.md <!-- kept -->\r\n1\r\n2\r\n"
    );
}

#[tokio::test]
async fn no_path_and_no_link_leads_the_file_tools_out_of_the_workspace() {
    let shop = Shop::started("").await;
    let outside = shop.path("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("file"), "canary").unwrap();
    let links = format!(
        "ln -s {0} folder; ln -s {0}/file file; ln -s ../../../../../outside/file up; mkfifo pipe; echo in >a; ln -s a b",
        outside.display()
    );
    let turn = [
        run(&links),
        read("file"),
        read("up"),
        read("../index"),
        read("pipe"),
        read("b"),
        write("file", "changed"),
        write("folder/new/file", "changed"),
        ("workspace_collect", json!({ "path": "folder/file" })),
        ("workspace_search", json!({ "pattern": "canary" })),
        ("workspace_search", json!({ "path": "folder" })),
    ];
    expect![[r#"
        X-n succeeded.
        {"output":""}
        X-n failed: cannot read file: it leads out of the workspace
        X-n failed: cannot read up: it leads out of the workspace
        X-n failed: invalid arguments: "../index" is not a path within /workspace; write it from there, without `..`
        X-n failed: cannot read pipe: it is not a regular file
        X-n succeeded.
        {"text":"in\n","lines":1}
        X-n failed: cannot write file: it leads out of the workspace
        X-n failed: cannot write folder/new/file: it leads out of the workspace
        X-n failed: cannot read folder/file: it leads out of the workspace
        X-n succeeded.
        {"found":[]}
        X-n failed: cannot search folder: it leads out of the workspace"#]].assert_eq(&shop.work(turn).await.join("\n"));
    assert_eq!(std::fs::read_to_string(shop.files("T-1").unwrap().join("up")).unwrap(), "canary");
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 1);
}

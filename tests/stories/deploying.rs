//! What the files in `deploy/` rely on.

use crate::support::assert_has;
use crate::support::world::{World, ran};

#[tokio::test]
async fn a_node_with_no_definitions_of_its_own_follows_what_is_published_from_a_checkout() {
    let (world, pod) = (World::new().await, tempfile::tempdir().unwrap());
    std::fs::create_dir(pod.path().join("agents")).unwrap();
    std::fs::write(pod.path().join("agents/README.md"), "None here.").unwrap();
    let settings = std::fs::read_to_string(world.path("steward.toml")).unwrap();
    let taken = world.web.url("").replace("http://", "");
    let settings = settings.replace("127.0.0.1:0", &taken);
    std::fs::write(pod.path().join("steward.toml"), settings).unwrap();
    world.define("helper", "on: mention");
    world.cli("publish").await;

    world.set_env("STEWARD_LISTEN", "8420");
    assert_has(&world.refusal("run").await, "STEWARD_LISTEN is not an address");
    world.set_env("STEWARD_LISTEN", "127.0.0.1:0");
    world.set_env("STEWARD_DATA_DIR", world.path("volume").to_str().unwrap());
    world.start_in(pod.path()).await;
    let agents = async || ran(world.command(pod.path()).arg("agents"), "").await.out;
    assert_has(&agents().await, "helper");
    assert_eq!(world.count(&format!("node where site like '%{}'", world.path("volume").display())).await, 1);

    world.define("tester", "on: mention");
    world.cli("publish").await;
    assert_has(&agents().await, "tester");
}

use std::collections::BTreeMap;

use serde_json::json;
use steward_api::{Channel, Host};

use super::{Carrier, Service};
use crate::support::matrix::{BOT, Matrix, Room};

contract!(Team, with files);

struct Team {
    matrix: Matrix,
    room: Room,
}

impl Service for Team {
    async fn start() -> Self {
        let matrix = Matrix::start().await;
        let room = matrix.room(&["dana", "bob"]).await;
        matrix.join(BOT, &room).await;
        Self { matrix, room }
    }

    fn channel(&self, host: &mut Host) -> Channel {
        let mut file: BTreeMap<String, steward_matrix::Config> =
            toml::from_str(&self.matrix.config()).unwrap();
        file.remove("matrix").unwrap().channel(host).unwrap()
    }

    async fn say(&self, text: &str) {
        self.matrix.mention("dana", &self.room, text).await;
    }

    async fn send_file(&self, name: &str, text: &str) {
        self.matrix.attach("dana", &self.room, "!steward see this", name, text).await;
    }

    async fn heard(&self) -> Vec<String> {
        self.matrix.posts(&self.room).await.into_iter().map(|post| post.body).collect()
    }

    fn withhold_answer(&self) -> impl Future<Output = ()> {
        self.matrix.withhold_answer("PUT", "/send/m.room.")
    }

    fn mentions(&self) -> String {
        let bob = self.matrix.user_id("bob");
        format!("@room {bob} [Bob](https://matrix.to/#/{bob}) <a href=\"https://matrix.to/#/{bob}\">Bob</a>")
    }

    /// Without `m.mentions`, a homeserver looks for names and `@room` in the body.
    async fn pings(&self) -> Vec<String> {
        let contents = self.matrix.posts(&self.room).await.into_iter().map(|post| post.content);
        contents
            .filter(|content| content["m.mentions"] != json!({}))
            .map(|content| content.to_string())
            .collect()
    }
}

impl Carrier for Team {
    async fn files(&self) -> Vec<(String, Vec<u8>)> {
        self.matrix.files(&self.room).await
    }
}

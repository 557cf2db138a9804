//! All that Steward has done, as the servers themselves show it.

use serde_json::Value;

use super::rig::Rig;
use super::wire::Service;
use crate::support::matrix::BOT;

#[derive(Debug)]
pub struct Sighting {
    pub service: Service,
    /// The server's name for it, which a receipt quotes.
    pub id: String,
    /// With whatever is hidden in it.
    pub text: String,
}

impl Rig {
    pub async fn sightings(&self) -> Vec<Sighting> {
        let mut all = Vec::new();
        let mut see = |service, id: String, text: String| all.push(Sighting { service, id, text });
        let (issues, pulls) = {
            let diary = self.diary.lock().unwrap();
            (diary.issues.clone(), diary.pulls.clone())
        };
        for number in issues.iter().chain(&pulls) {
            let comments = self.github.get(&format!("/issues/{number}/comments?per_page=100")).await;
            assert!(items(&comments).len() < 100, "there is a second page");
            for comment in items(&comments).iter().filter(|it| it["user"]["login"] == "steward[bot]") {
                see(Service::GitHub, comment["id"].to_string(), comment["body"].to_string());
            }
        }
        for number in pulls {
            if self.github.is_merged(number).await {
                see(Service::GitHub, format!("merge {number}"), format!("the merge of #{number}"));
            }
        }
        for letter in self.mail.inbox("dana").await {
            see(Service::Email, letter.message_id.clone(), format!("{} {}", letter.message_id, letter.text));
        }
        for room in &self.rooms {
            let events = self.matrix.timeline(room).await;
            assert!(events.len() < 1000, "there is a second page");
            for event in events.iter().filter(|it| it["sender"] == self.matrix.user_id(BOT)) {
                if event["type"] == "m.room.message" && event["content"]["m.new_content"].is_null() {
                    see(
                        Service::Matrix,
                        event["event_id"].as_str().unwrap().into(),
                        event["content"].to_string(),
                    );
                }
            }
        }
        for channel in self.channels.iter().chain([&self.discord.dm("erin")]) {
            for post in self.discord.posts(channel) {
                see(Service::Discord, post.id.to_string(), post.content);
            }
        }
        for request in self.web.requests() {
            see(Service::Site, String::new(), request);
        }
        all
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

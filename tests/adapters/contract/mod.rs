//! What the core relies on in every channel. Each promise is written once, and held against each service.

mod bot;
mod promises;

use steward_api::{Channel, Host};

/// A service, with one conversation between a person and the bot.
trait Service {
    async fn start() -> Self;

    /// The adapter, as a process that has just started would make it.
    fn channel(&self, host: &mut Host) -> Channel;

    /// The person says this to the bot.
    async fn say(&self, text: &str);

    /// The person sends the bot a text file.
    async fn send_file(&self, name: &str, text: &str);

    /// The text of all that the bot has said there, oldest first.
    async fn heard(&self) -> Vec<String>;

    /// The bot's next post takes effect and is never answered. The future resolves after the effect.
    fn withhold_answer(&self) -> impl Future<Output = ()>;

    /// Every way in which a text could call on somebody here.
    fn mentions(&self) -> String;

    /// Whatever in the bot's posts would do so.
    async fn pings(&self) -> Vec<String>;
}

/// A service in which a post's files are attachments.
trait Carrier: Service {
    /// The files that the person has got from the bot, oldest first, each with its name.
    async fn files(&self) -> Vec<(String, Vec<u8>)>;
}

/// Makes a test of each promise.
macro_rules! contract {
    ($service:ty) => {
        contract!($service:
            a_message_that_could_not_be_stored_comes_again,
            a_message_that_is_read_twice_has_one_key,
            history_is_left_alone_and_downtime_is_made_up,
            a_send_cut_by_a_crash_is_made_once,
            a_post_past_its_deadline_does_not_leave,
            a_long_post_loses_nothing_silently,
            a_file_over_the_limit_leaves_its_name_and_the_reason,
            mentions_are_inert
        );
    };
    ($service:ty, with files) => {
        contract!($service);
        contract!($service:
            files_arrive_unchanged_under_safe_names,
            a_file_is_sent_once_across_a_crash,
            a_file_too_large_to_send_stops_its_whole_post
        );
    };
    ($service:ty: $($promise:ident),*) => {$(
        #[tokio::test]
        async fn $promise() {
            super::promises::$promise(<$service as super::Service>::start().await).await;
        }
    )*};
}

#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "email")]
mod email;
#[cfg(feature = "github")]
mod github;
#[cfg(feature = "matrix")]
mod matrix;

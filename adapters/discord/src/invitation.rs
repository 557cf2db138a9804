//! What the bot must be allowed in a server, and the link that asks for it.

use serenity::all::Permissions;

/// Each as a server's settings call it.
pub const PERMISSIONS: [(Permissions, &str); 6] = [
    (Permissions::VIEW_CHANNEL, "View Channels"),
    (Permissions::SEND_MESSAGES, "Send Messages"),
    (Permissions::SEND_MESSAGES_IN_THREADS, "Send Messages in Threads"),
    (Permissions::READ_MESSAGE_HISTORY, "Read Message History"),
    (Permissions::ATTACH_FILES, "Attach Files"),
    (Permissions::ADD_REACTIONS, "Add Reactions"),
];

pub fn url(application: &str, server: Option<&str>) -> String {
    let permissions = PERMISSIONS.iter().fold(0, |all, (permission, _)| all | permission.bits());
    let server = server.map(|id| format!("&guild_id={id}")).unwrap_or_default();
    format!(
        "https://discord.com/oauth2/authorize?client_id={application}&scope=bot+applications.commands\
         &permissions={permissions}{server}"
    )
}

//! Markdown as the HTML part of a mail. Nothing in it is markup of its own, and opening it fetches nothing.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, html};
use url::Url;

pub fn render(markdown: &str) -> String {
    // For each link or image that is open, whether it is written as a link.
    let mut open = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = events.filter_map(|event| match event {
        Event::Start(Tag::HtmlBlock) => {
            Some(Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented)))
        }
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        // People and models alike expect a line of a mail to end where they ended it.
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(
            Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let linked = !open.contains(&true) && (link_type == LinkType::Email || is_safe(&dest_url));
            open.push(linked);
            linked.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => open.pop()?.then_some(Event::End(TagEnd::Link)),
        other => Some(other),
    });
    let mut rendered = String::new();
    html::push_html(&mut rendered, events);
    rendered
}

fn is_safe(link: &str) -> bool {
    Url::parse(link).is_ok_and(|url| matches!(url.scheme(), "https" | "http" | "mailto"))
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn markup_stays_text_and_nothing_is_fetched() {
        for (markdown, html) in [
            ("**a** <b onclick=x>", "<p><strong>a</strong> &lt;b onclick=x&gt;</p>\n"),
            ("<style>\np {}\n</style>", "<pre><code>&lt;style&gt;\np {}\n&lt;/style&gt;</code></pre>\n"),
            ("![chart](https://x.test/a.png)", "<p><a href=\"https://x.test/a.png\">chart</a></p>\n"),
            ("[![a](https://x.test/a)](https://x.test/b)", "<p><a href=\"https://x.test/b\">a</a></p>\n"),
            ("[a](JavaScript:x) [b](data:text/html,x) [c](//x.test) <file:///d>", "<p>a b c file:///d</p>\n"),
        ] {
            assert_eq!(render(markdown), html);
        }
    }
}

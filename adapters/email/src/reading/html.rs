//! Turns HTML into the text that a reader sees, with `> ` before quoted lines and `~~` around struck words.
//!
//! It works on tokens, since building the tree takes quadratic time on deeply nested input.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::LazyLock;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use regex::Regex;
use steward_api::fresh;

/// How many bytes of HTML are read.
const MAX_HTML: usize = 2 * 1024 * 1024;
/// How many elements may be open at once.
const MAX_DEPTH: usize = 400;

const BLOCKS: &str = "address article aside blockquote center dd details div dl dt fieldset figure footer form \
                      h1 h2 h3 h4 h5 h6 header li main nav ol p pre section summary table tr ul";
const VOID: &str = "area base br col embed hr img input link meta source track wbr";
const STRIKING: &str = "s del strike";

pub(super) fn to_text(html: &str) -> String {
    let input = BufferQueue::default();
    input.push_back(html[..html.floor_char_boundary(MAX_HTML)].into());
    let tokenizer = Tokenizer::new(Sink::default(), Default::default());
    let _ = tokenizer.feed(&input);
    tokenizer.end();
    let mut page = tokenizer.sink.0.into_inner();
    page.end_line();
    if page.too_deep || html.len() > MAX_HTML {
        page.text.push_str(&fresh::unsure("(the rest of this mail could not be read)"));
    }
    page.text
}

#[derive(Default)]
struct Sink(RefCell<Page>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut page = self.0.borrow_mut();
        match token {
            _ if page.too_deep => {}
            Token::CharacterTokens(text) => page.write(&text),
            Token::TagToken(tag) if tag.kind == TagKind::EndTag => page.close(&tag.name),
            Token::TagToken(tag) => {
                page.open(&tag);
                if among("style script title", &tag.name) && !tag.self_closing {
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

/// How the text in an element is shown.
#[derive(Clone, Copy, Default)]
struct Look {
    hidden: bool,
    struck: bool,
    tiny: bool,
    white: bool,
    backed: bool,
    preformatted: bool,
    quoted: usize,
}

struct Element {
    name: String,
    look: Look,
    /// It has space above and below it.
    spaced: bool,
    link: Option<String>,
}

#[derive(Default)]
struct Page {
    text: String,
    line: String,
    /// How deep in quotes the current line began.
    quoted: usize,
    open: Vec<Element>,
    sheet: String,
    /// The classes and ids that a style sheet may hide or strike out.
    doubtful: HashSet<String>,
    too_deep: bool,
}

impl Page {
    fn look(&self) -> Look {
        self.open.last().map(|element| element.look).unwrap_or_default()
    }

    fn open(&mut self, tag: &Tag) {
        let name = &*tag.name;
        if among("p li td tr", name) && self.open.last().is_some_and(|element| element.name == name) {
            self.close(name);
        }
        let style =
            attribute(tag, "style").unwrap_or_default().to_lowercase().replace(char::is_whitespace, "");
        let marks = ["class", "id"].map(|name| attribute(tag, name).unwrap_or_default()).join(" ");
        let look = self.look_of(tag, &style, &marks);
        let spaced = name == "p" && !marks.contains("Mso") && !style.contains("margin");
        if !look.hidden {
            match name {
                "br" if self.line.is_empty() => self.blank_line(),
                "br" => self.end_line(),
                "hr" => self.own_line("________________________________"),
                "td" | "th" => self.write(" "),
                _ if among(BLOCKS, name) => self.end_line(),
                _ => {}
            }
        }
        if !(among(VOID, name) || tag.self_closing && !among(STRIKING, name)) {
            let link = attribute(tag, "href").filter(|to| to.starts_with("http") || to.contains("?subject="));
            self.open.push(Element { name: name.to_owned(), look, spaced, link: link.map(str::to_owned) });
            self.too_deep = self.open.len() > MAX_DEPTH;
        }
    }

    fn look_of(&self, tag: &Tag, style: &str, marks: &str) -> Look {
        let (name, mut look) = (&*tag.name, self.look());
        let value = |property: &str| {
            let mut declarations = style.split(';').filter_map(|declaration| declaration.split_once(':'));
            declarations
                .rfind(|(name, _)| *name == property)
                .map(|(_, value)| value.trim_end_matches("!important"))
        };
        let number =
            |property: &str| value(property)?.trim_end_matches(char::is_alphabetic).parse::<f32>().ok();
        look.hidden |= among("style script title template", name)
            || attribute(tag, "hidden").is_some()
            || value("display") == Some("none")
            || value("visibility") == Some("hidden")
            || number("opacity") == Some(0.0)
            || value("overflow") == Some("hidden") && number("max-height").or(number("height")) == Some(0.0);
        look.struck |= among(STRIKING, name)
            || style.contains("line-through")
            || marks.split(' ').any(|mark| self.doubtful.contains(mark));
        if let Some(size) = value("font-size") {
            look.tiny = number("font-size").is_some_and(|it| it == 0.0 || it <= 2.0 && !size.ends_with("em"));
        }
        let is_white =
            |colour: &str| among("white #fff #ffffff rgb(255,255,255) transparent", &colour.to_lowercase());
        if let Some(colour) = value("color").or(attribute(tag, "color")) {
            look.white = is_white(colour);
        }
        if let Some(colour) = value("background-color").or(value("background")).or(attribute(tag, "bgcolor"))
        {
            look.backed = !is_white(colour);
        }
        look.preformatted |= name == "pre" || value("white-space").is_some_and(|it| it.starts_with("pre"));
        // Gmail indents a person's own words with a blockquote that has no border.
        let indents =
            value("border") == Some("none") && !style.contains("border-left") && !marks.contains("quote");
        let quotes = name == "blockquote" && (!indents || attribute(tag, "type").is_some());
        look.quoted += usize::from(quotes);
        look
    }

    fn close(&mut self, name: &str) {
        let Some(at) = self.open.iter().rposition(|element| element.name == name) else { return };
        let mut closed = self.open.split_off(at).into_iter();
        let element = closed.next().expect("the element was found");
        // As in a browser, a line through the text goes on until its own end tag.
        for mut striking in closed.filter(|inner| among(STRIKING, &inner.name)) {
            striking.look = Look { struck: true, ..self.look() };
            self.open.push(striking);
        }
        if name == "style" {
            self.read_sheet();
        }
        if element.look.hidden {
            return;
        }
        if let Some(link) = element.link.filter(|_| !self.line.is_empty()) {
            let shown = self.line.trim_end().ends_with(link.trim_end_matches('/'));
            self.line.extend((!shown).then(|| format!("<{link}>")));
        }
        if among(BLOCKS, name) {
            self.end_line();
        }
        if element.spaced {
            self.blank_line();
        }
    }

    fn write(&mut self, text: &str) {
        let look = self.look();
        if self.open.last().is_some_and(|element| element.name == "style") {
            self.sheet.push_str(text);
        }
        if look.hidden {
            return;
        }
        // Text that some readers see and others do not is shown as struck out, so that it decides nothing.
        let struck = look.struck || look.tiny || look.white && !look.backed;
        for c in text.chars() {
            match c {
                '\n' if look.preformatted && self.line.is_empty() => self.blank_line(),
                '\n' if look.preformatted => self.end_line(),
                _ if c.is_ascii_whitespace() && (self.line.is_empty() || self.line.ends_with(' ')) => {}
                _ if c.is_ascii_whitespace() => self.line.push(' '),
                _ => self.put(c, struck && !c.is_whitespace(), look.quoted),
            }
        }
    }

    fn put(&mut self, c: char, struck: bool, quoted: usize) {
        if self.line.is_empty() {
            self.quoted = quoted;
        }
        if !struck {
            return self.line.push(c);
        }
        match self.line.strip_suffix("~~") {
            Some(run) => self.line.truncate(run.len()),
            None => self.line.push_str("~~"),
        }
        self.line.extend([c, '~', '~']);
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let line = std::mem::take(&mut self.line);
            self.text.extend([&"> ".repeat(self.quoted.min(8)), line.trim_end(), "\n"]);
        }
    }

    fn own_line(&mut self, line: &str) {
        self.end_line();
        self.write(line);
        self.end_line();
    }

    fn blank_line(&mut self) {
        self.text.extend([&">".repeat(self.look().quoted.min(8)), "\n"]);
    }

    fn read_sheet(&mut self) {
        static RULE: LazyLock<Regex> = LazyLock::new(|| {
            let hides = r"display: *none|visibility: *hidden|line-through|(?:font-size|opacity): *0[^.]";
            Regex::new(&format!(r"([^{{}}]*)\{{[^{{}}]*(?:{hides})")).expect("the pattern is valid")
        });
        for rule in RULE.captures_iter(&std::mem::take(&mut self.sheet)) {
            let names = rule[1].split(',').filter_map(|selector| selector.rsplit_once(['.', '#']));
            self.doubtful
                .extend(names.map(|(_, name)| name.trim().to_owned()).filter(|name| !name.is_empty()));
        }
    }
}

fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    tag.attrs.iter().find(|attribute| &*attribute.name.local == name).map(|attribute| &*attribute.value)
}

fn among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

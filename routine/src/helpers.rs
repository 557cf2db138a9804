//! The functions that a generated script ends with, if it uses them.

/// What may go into a command, a URL or a path: nothing that ends a word, or nothing that ends a quotation.
pub const WORD: &str = r"/^(?!-|.*\.\.)[\w@%+=:,.\/-]+$/";
pub const PHRASE: &str = r#"/^[^"'`$\\;&|<>()\n\r]*$/"#;
/// How the error for a page that is no success starts.
pub const UNSEEN: &str = "a read answered with the status";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    After,
    Lines,
    Need,
    Ok,
    Only,
    Phrase,
    Present,
    Quoted,
    Word,
}

impl Helper {
    pub fn name(self) -> &'static str {
        match self {
            Self::After => "after",
            Self::Lines => "lines",
            Self::Need => "need",
            Self::Ok => "ok",
            Self::Only => "only",
            Self::Phrase => "phrase",
            Self::Present => "present",
            Self::Quoted => "quoted",
            Self::Word => "word",
        }
    }

    pub fn code(self) -> String {
        const LACKS: &str = r#""a result lacks a value that it always had""#;
        let checking = |test: &str, complaint: &str, gives: &str| {
            format!("if ({test}) throw new Error({complaint});\n  return {gives};")
        };
        let matching = |pattern: &str, what: &str| {
            let complaint = format!("`${{JSON.stringify(value)}} is not {what}`");
            ("value", checking(&format!("!{pattern}.test(value ?? \"$\")"), &complaint, "value"))
        };
        let (parameters, body) = match self {
            Self::After => ("text, label", r"return text.split(label)[1]?.split(/\s/)[0];".into()),
            Self::Lines => {
                ("text", r#"return text.split("\n").map((line) => line.trim()).filter(Boolean);"#.into())
            }
            Self::Need => ("value", checking("value == null", LACKS, "value")),
            Self::Ok => {
                let test = "Math.floor(page.status / 100) !== 2 && !others.includes(page.status)";
                ("page, ...others", checking(test, &format!("`{UNSEEN} ${{page.status}}`"), "page"))
            }
            Self::Only => {
                let complaint = "`there are ${list.length} items where there was always one`";
                ("list", checking("list.length !== 1", complaint, "list[0]"))
            }
            Self::Phrase => matching(PHRASE, "plain text"),
            Self::Present => ("value", checking("value === undefined", LACKS, "value")),
            Self::Quoted => ("value", "return JSON.stringify(String(value)).slice(1, -1);".into()),
            Self::Word => matching(WORD, "one plain word"),
        };
        format!("function {}({parameters}) {{\n  {body}\n}}", self.name())
    }
}

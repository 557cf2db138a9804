//! Printing, as words or as JSON.

use std::io::Write;
use std::process::ExitCode;

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn line(self, text: &str, data: &Value) -> String {
        if self.json { data.to_string() } else { harmless(text) }
    }

    pub fn print(self, text: &str, data: &Value) -> ExitCode {
        // A reader that has gone, such as `head`, wants no more.
        let _ = writeln!(std::io::stdout(), "{}", self.line(text, data));
        ExitCode::SUCCESS
    }

    pub fn fail(self, why: &str) -> ExitCode {
        if self.json {
            self.print("", &json!({ "error": why }));
        }
        eprintln!("{}", harmless(why));
        ExitCode::FAILURE
    }
}

/// Other people's text must not be able to drive the terminal.
fn harmless(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || "\n\t".contains(*c)).collect()
}

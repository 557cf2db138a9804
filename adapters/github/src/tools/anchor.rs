//! A review's comment on some lines, and whether GitHub will take it there.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::Call;

use crate::json::text;
use crate::markdown::{self, code};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    path: String,
    /// In the new file
    line: u64,
    /// For a range that ends at `line`
    start_line: Option<u64>,
    /// True if the lines are those of the old file
    #[serde(default)]
    old: bool,
    /// Markdown
    pub body: String,
}

impl Remark {
    /// Whether its lines lie within one hunk of these files' patches.
    pub fn fits(&self, files: &[Value]) -> bool {
        let start = self.start_line.unwrap_or(self.line);
        let patches =
            files.iter().filter(|file| file["filename"] == self.path()).map(|file| text(&file["patch"]));
        let mut hunks = patches.flat_map(str::lines).filter_map(|line| hunk(line, self.old));
        start <= self.line && hunks.any(|hunk| hunk.contains(&start) && hunk.contains(&self.line))
    }

    pub fn inline(&self, call: &Call) -> Value {
        let (side, body) = (if self.old { "LEFT" } else { "RIGHT" }, &self.body);
        let body = markdown::body(&call.marker, Some(&call.actor), body);
        let mut comment = json!({ "path": self.path(), "line": self.line, "side": side, "body": body });
        if let Some(start) = self.start() {
            (comment["start_line"], comment["start_side"]) = (start.into(), side.into());
        }
        comment
    }

    pub fn in_body(&self) -> String {
        format!("{}:\n\n{}", code(&self.place()), markdown::closed(self.body.trim()))
    }

    pub fn place(&self) -> String {
        let start = self.start().map(|start| format!("{start}-")).unwrap_or_default();
        format!("{}:{start}{}{}", self.path(), self.line, if self.old { " (old)" } else { "" })
    }

    fn path(&self) -> &str {
        self.path.trim().trim_start_matches("./")
    }

    fn start(&self) -> Option<u64> {
        self.start_line.filter(|start| *start != self.line)
    }
}

/// The lines on one side of a header such as `@@ -1,4 +1 @@`.
fn hunk(line: &str, old: bool) -> Option<Range<u64>> {
    let side = line.strip_prefix("@@ ")?.split(' ').nth(usize::from(!old))?.get(1..)?;
    let (start, count) = side.split_once(',').unwrap_or((side, "1"));
    let start: u64 = start.parse().ok()?;
    Some(start..start.checked_add(count.parse().ok()?)?)
}

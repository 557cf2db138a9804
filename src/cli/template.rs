//! The `steward.toml` that `init` starts from, in which each channel has an example that is commented out.

const TEXT: &str = include_str!("template.toml");

/// With the examples of these sections no longer commented out.
pub fn with(sections: &[&str]) -> String {
    let paragraphs =
        TEXT.split("\n\n").map(|paragraph| match sections.iter().any(|it| is_for(paragraph, it)) {
            true => uncommented(paragraph),
            false => paragraph.into(),
        });
    Vec::from_iter(paragraphs).join("\n\n")
}

/// Whether it is the section's example as `init` wrote it, commented out or not.
pub fn is_example(paragraph: &str, section: &str) -> bool {
    let mut examples = TEXT.split("\n\n").filter(|it| is_for(it, section));
    examples.any(|example| paragraph == example || paragraph == uncommented(example))
}

fn is_for(paragraph: &str, section: &str) -> bool {
    paragraph.strip_prefix("# [").and_then(|it| it.split([']', '.']).next()) == Some(section)
}

fn uncommented(paragraph: &str) -> String {
    paragraph.replacen("# ", "", 1).replace("\n# ", "\n")
}

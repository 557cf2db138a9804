//! Reads the receiving server's Authentication-Results header (RFC 8601).

use super::aligned;
use crate::config::ResultsSource;

/// Whether the trusted header among these, which are topmost first, says that the domain sent the mail.
/// A server writes above what it received, so one header is read and any below it may be forged.
pub fn vouch(source: &ResultsSource, headers: &[String], domain: &str) -> bool {
    let mut headers = headers.iter().map(|header| clauses(header));
    let trusted = match source {
        ResultsSource::Topmost => headers.next(),
        ResultsSource::Id(id) => headers.find(|clauses| clauses[0].first() == Some(id)),
    };
    let clauses = trusted.unwrap_or_default();
    let says = |result: &'static str| {
        clauses.iter().filter(move |words| words.first().is_some_and(|it| it == result))
    };
    let dmarc = says("dmarc=pass").any(|words| property(words, "header.from=") == Some(domain));
    let dkim = says("dkim=pass").any(|words| {
        let identity = || Some(property(words, "header.i=")?.rsplit_once('@')?.1);
        property(words, "header.d=").or_else(identity).is_some_and(|signer| aligned(signer, domain))
    });
    (dmarc || dkim) && says("dmarc=fail").next().is_none()
}

fn property<'a>(words: &'a [String], prefix: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.strip_prefix(prefix))
}

/// The lower-case words of each clause, of which there is at least one. Comments and quoted strings can
/// hold the sender's own text, so nothing in them starts a word or a clause.
fn clauses(header: &str) -> Vec<Vec<String>> {
    let (mut bare, mut depth, mut quoted) = (String::new(), 0_usize, false);
    let mut chars = header.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '"' if depth == 0 => quoted = !quoted,
            _ if quoted => bare.push(if c == ';' || c.is_whitespace() { '_' } else { c }),
            '(' => depth += 1,
            ')' if depth > 0 => {
                depth -= 1;
                bare.push(' ');
            }
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
    }
    bare.split(';').map(|clause| clause.split_whitespace().map(str::to_ascii_lowercase).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(source: &str, headers: &[&str]) -> bool {
        let headers: Vec<_> = headers.iter().map(ToString::to_string).collect();
        vouch(&source.to_owned().try_into().unwrap(), &headers, "acme.com")
    }

    #[test]
    fn a_pass_for_the_senders_domain_vouches() {
        assert!(check("mx.test", &["MX.test 1;\r\n\tdmarc=pass (p=REJECT; sp=NONE) header.from=Acme.com"]));
        assert!(check(
            "mx.test",
            &["filter.test; none", "mx.test; dkim=pass header.i=@mail.acme.com header.s=a"]
        ));
        assert!(check("mx.test", &["mx.test; dkim=pass header.d=\"acme.com\""]));
        let microsoft = "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=acme.com; bot.test; dkim=none (message \
                         not signed) header.d=none;bot.test; dmarc=pass action=none header.from=acme.com;compauth=pass";
        assert!(check("topmost", &[microsoft]));
        assert!(!check("topmost", &[&microsoft.replace("dmarc=pass", "dmarc=bestguesspass")]));
    }

    #[test]
    fn nothing_else_does() {
        for header in [
            "other.test; dmarc=pass header.from=acme.com",
            "mx.test; dmarc=pass header.from=evil.com",
            "mx.test; dkim=pass header.d=evil.com header.i=@acme.com",
            "mx.test; dkim=pass header.i=acme.com@evil.com",
            "mx.test; spf=pass smtp.mailfrom=acme.com",
            "mx.test; spf=pass smtp.mailfrom=\"a\\\"; dmarc=pass header.from=acme.com \"@evil.com",
            "mx.test; spf=pass (a (b) ; dmarc=pass header.from=acme.com )",
            "mx.test; dkim=pass header.d=eu.acme.com; dmarc=fail header.from=acme.com",
            "",
        ] {
            assert!(!check("mx.test", &[header]), "{header}");
        }
        for source in ["mx.test", "topmost"] {
            assert!(!check(source, &["mx.test; dmarc=none", "mx.test; dmarc=pass header.from=acme.com"]));
        }
    }
}

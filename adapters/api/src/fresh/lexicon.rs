//! Compares text with lists of phrases, whatever its case, width and punctuation.

use std::sync::OnceLock;

use regex::Regex;

/// The text with `\n` line ends and ordinary spaces, and without the characters that show nothing.
/// Overrides of writing direction stay, since they change what is shown.
pub fn visible(text: &str) -> String {
    let shown = |c: char| match c {
        '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}' => Some('\n'),
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202c}' => {
            None
        }
        '\u{2060}'..='\u{2069}' | '\u{fe0e}' | '\u{fe0f}' | '\u{feff}' => None,
        '\n' | '\t' => Some(c),
        _ if c.is_whitespace() => Some(' '),
        _ => Some(c),
    };
    text.replace("\r\n", "\n").chars().filter_map(shown).collect()
}

/// The text in lower case, with full-width and typographic forms made plain. One character for each.
pub fn fold(text: &str) -> String {
    let plain = |c: char| match c {
        '！'..='～' => char::from_u32(c as u32 - '！' as u32 + '!' as u32).unwrap_or(c),
        '‐'..='―' | '−' => '-',
        '‘' | '’' => '\'',
        '。' | '｡' => '.',
        '、' => ',',
        '【' => '[',
        '】' => ']',
        _ => c,
    };
    text.chars().map(plain).map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

/// Whether the character is of a script that has no case and needs no spaces.
pub(super) fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// A text's [folded](fold) words, without punctuation: `Don't wait!` is `dont wait`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words(String);

impl Words {
    pub fn of(text: &str) -> Self {
        let mut words = String::from(" ");
        let mut last = ' ';
        for c in fold(text).chars().filter(|&c| c != '\'') {
            let c = if c.is_alphanumeric() { c } else { ' ' };
            if last != ' ' && (c == ' ' || is_cjk(c) != is_cjk(last)) {
                words.push(' ');
            }
            if c != ' ' {
                words.push(c);
            }
            last = c;
        }
        if last != ' ' {
            words.push(' ');
        }
        Self(words)
    }

    /// The words, with one space between them.
    pub fn as_str(&self) -> &str {
        self.0.trim()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_whitespace()
    }

    pub fn is_empty(&self) -> bool {
        self.as_str().is_empty()
    }

    /// Whether there are `other` words, and they come in a row among these.
    pub fn contains(&self, other: &Self) -> bool {
        !other.is_empty() && self.0.contains(&other.0)
    }
}

/// Phrases, written as [`Words`] with commas between them. A `*` stands for the rest of a word. A phrase
/// in Chinese, Japanese or Korean is found inside a word too.
pub struct Lexicon {
    phrases: &'static str,
    pattern: OnceLock<Regex>,
}

impl Lexicon {
    pub const fn new(phrases: &'static str) -> Self {
        Self { phrases, pattern: OnceLock::new() }
    }

    pub fn is_in(&self, words: &Words) -> bool {
        self.pattern().is_match(&words.0)
    }

    pub fn opens(&self, words: &Words) -> bool {
        self.pattern().find(&words.0).is_some_and(|found| found.start() <= 1)
    }

    /// Whether there are words, and all belong to phrases.
    pub fn covers(&self, words: &Words) -> bool {
        !words.is_empty() && self.remove(words).is_empty()
    }

    /// How many times a phrase occurs.
    pub fn count(&self, words: &Words) -> usize {
        self.spans(words).count()
    }

    /// The words that belong to no phrase.
    pub fn remove(&self, words: &Words) -> Words {
        let mut rest = String::new();
        let mut at = 0;
        for (start, end) in self.spans(words) {
            rest.push_str(&words.0[at..start]);
            rest.push(' ');
            at = end;
        }
        Words::of(&(rest + &words.0[at..]))
    }

    /// Two phrases in a row share the space between them, so a span ends before it.
    fn spans(&self, words: &Words) -> impl Iterator<Item = (usize, usize)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let found = self.pattern().find_at(&words.0, at)?;
            at = found.start() + found.as_str().trim_end().len();
            Some((found.start(), at))
        })
    }

    fn pattern(&self) -> &Regex {
        self.pattern.get_or_init(|| {
            let mut phrases: Vec<&str> = self.phrases.split(',').map(str::trim).collect();
            phrases.sort_by_key(|phrase| std::cmp::Reverse(phrase.len()));
            let (unspaced, spaced): (Vec<&str>, Vec<&str>) =
                phrases.iter().partition(|phrase| phrase.starts_with(is_cjk));
            let spaced = format!(" (?:{}) ", spaced.join("|").replace('*', "[^ ]*"));
            let pattern = [&[spaced.as_str()], &unspaced[..]].concat().join("|");
            Regex::new(&pattern).expect("phrases are plain words")
        })
    }
}

// These lists only ever keep text that would otherwise pass for a name, a signature or a footer.

/// Words with which people take back or hold up what they have just said.
pub static RETRACTIONS: Lexicon = Lexicon::new(
    "ps, p s, pps, p p s, edit, actually, wait, hold, hang on, stop, cancel*, abort, undo, retract*, revoke*, \
     withdraw*, rescind*, disregard, ignore, please disregard, please ignore, \
     scratch that, strike that, never mind, nevermind, nvm, oops, \
     whoops, kidding, joking, jk, second thought*, changed my mind, take that back, take it back, correction, \
     wrong, my mistake, accident*, not yet, only if, only after, only when, only once, not before, not until, \
     as long as, provided that, on condition, conditional*, pending, postpone*, \
     warte*, abwarten, doch nicht, nur wenn, erst nach, erst wenn, stopp, nachtrag, attend, attends, attendez, \
     annule*, seulement si, pas encore, espera, espere*, solo si, sólo si, todavía no, pd, p d, posdata, \
     aspetta*, solo se, wacht, vänta, czekaj, poczekaj, подожди*, стоп, отмен*, только если, \
     等等, 等一下, 稍等, 先别, 先不, 暂缓, 撤回, 取消, 前提, 追伸, 待って, 保留, 取り消, 잠깐, 취소",
);

/// Words that negate, set a condition or put a thing off.
pub static HEDGES: Lexicon = Lexicon::new(
    "no, nope, nah, not, never, dont, cant, cannot, wont, shouldnt, if, unless, until, till, when, whenever, \
     once, after, before, but, though, although, however, except, excluding, without, only, provided, providing, \
     assuming, subject to, contingent, depending, depends, maybe, perhaps, probably, later, tomorrow, tonight, \
     instead, first, yet, must, should, need, needs, needed, require*, make sure, ensure, mistake, sorry, \
     nicht, nein, kein*, wenn, falls, sobald, sofern, aber, nur, erst, bis, ohne, außer, später, morgen, \
     vorbehalt*, non, pas, mais, sauf, seulement, après, avant, demain, sous réserve, si, pero, solo, sólo, \
     cuando, después, hasta, mañana, salvo, não, somente, apenas, depois, amanhã, dopo, domani, però, \
     niet, maar, alleen, mits, tenzij, inte, ikke, endast, hvis, jeśli, tylko, \
     не, нет, если, но, только, после, завтра, \
     不, 别, 如果, 但, 除非, 之后, 以后, 等, 再, 先, 才, 明天, ない, ただし, なら, 場合, 後で, 하지만, 경우",
);

/// Words about the work at hand, for which a standing signature or footer has no use.
pub(super) static WORK: Lexicon = Lexicon::new(
    "merg*, pr, ci, deploy, deploying, deployed, rollback, rebase*, migration, freeze, commit, tests, backup, \
     staging, this one, this request, this approval, my approval, go ahead, 合并, 迁移, マージ",
);

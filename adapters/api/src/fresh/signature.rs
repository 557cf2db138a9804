//! Drops a signature, and keeps whatever was typed into or below it.

use super::boilerplate::without_links;
use super::lexicon::{HEDGES, Lexicon, RETRACTIONS, WORK, Words, is_cjk};
use super::{is_rule, pattern, standing, unsure};

static SIGN_OFF: Lexicon = Lexicon::new(
    "thanks, thank you, many thanks, thanks again, thx, cheers, regards, best regards, kind regards, warm regards, \
     warmest regards, with kind regards, and regards, rgds, br, kr, best, all the best, best wishes, warmly, \
     sincerely, yours, yours truly, yours faithfully, respectfully, take care, talk soon, \
     danke, vielen dank, gruß, gruss, grüße, grüsse, viele grüße, viele grüsse, beste grüße, liebe grüße, \
     schöne grüße, freundliche grüße, freundliche grüsse, herzliche grüße, mit freundlichen grüßen, \
     mit freundlichen grüssen, mit besten grüßen, mit lieben grüßen, und gruß, und grüße, mfg, vg, lg, \
     merci, merci beaucoup, cordialement, bien cordialement, bien à vous, bien à toi, cdlt, amicalement, \
     salutations, bonne journée, gracias, muchas gracias, saludos, un saludo, saludos cordiales, atentamente, \
     un abrazo, obrigado, obrigada, atenciosamente, cumprimentos, abraço*, grazie, saluti, cordiali saluti, \
     bedankt, dank je, groet, groeten, met vriendelijke groet*, mvg, tack, tak, takk, hälsningar, \
     med vänlig* hälsning*, med venlig hilsen, med vennlig hilsen, hilsen, mvh, kiitos, terveisin, dziękuję, \
     pozdrawiam, s pozdravem, děkuji, спасибо, с уважением, дякую, з повагою, teşekkürler, saygılarımla, \
     谢谢, 謝謝, 多谢, 感谢, 祝好, 此致, 敬礼, 辛苦了, 顺颂商祺, ありがとうございます, よろしくお願いします, \
     どうぞ, よろしくお願いいたします, 宜しくお願いします, 以上, 감사합니다",
);
/// Jobs, departments, firms and streets.
static ROLE: Lexicon = Lexicon::new(
    "manager*, engineer*, developer*, director*, lead, head, chief, officer, president, vp, svp, ceo, cto, cio, coo, \
     cfo, ciso, founder, cofounder, owner, partner, architect, analyst, consultant, specialist, administrator, \
     coordinator, maintainer, designer, scientist, professor, associate, principal, senior, sre, devops, qa, phd, \
     team, department, dept, division, group, desk, office, platform, operations, infrastructure, product, \
     software, security, technolog*, systems, solutions, services, labs, university, inc, llc, ltd, limited, plc, \
     corp, corporation, company, gmbh, ag, bv, sas, sarl, street, st, road, rd, avenue, ave, blvd, suite, floor, \
     she her, he him, they them, linkedin, twitter, github, leiter*, teamleiter*, entwickl*, geschäftsführ*, \
     abteilung, amtsgericht, hrb, *straße, *strasse, responsable, ingénieur*, directeur, directrice, chef, cheffe, \
     rue, gerente, ingenier*, jefe, jefa, calle, responsabile, менеджер, инженер, руководитель, ооо, \
     经理, 工程师, 总监, 主管, 负责人, 公司, 团队, 研发部, 技术部, 株式会社, 部長, 課長, 開発部, 팀장",
);
/// Small words that belong in names, titles and labels.
static PARTICLE: Lexicon = Lexicon::new(
    "of, and, at, the, for, de, des, du, del, della, di, da, la, le, van, von, der, den, und, für, et, y, bin, al, \
     tel, phone, mobile, cell, fax, direct, ext, x, e, m, t, p, w, o, email, mail, web, pronouns, hers, his, \
     theirs, release, 电话, 手机, 邮箱, 地址, 電話",
);
/// Words that would pass for a name by their shape.
static NOT_A_NAME: Lexicon = Lexicon::new(
    "yes, approv*, deny, denied, declin*, reject*, refus*, veto*, block*, pause*, skip, halt, defer*, delay*, revert*, \
     void, negative, false, joke, sike, draft, partial*, tentative*, provisional*, review*, check, ask, call, see, \
     it, that, this, me, you, off, scrap, forget, signoff, confirm*, await*, decide*, decision, please, next, other, monday, tuesday, wednesday, thursday, friday, \
     saturday, sunday, weekend, today, noon, earliest, montag, dienstag, mittwoch, donnerstag, freitag, moment, \
     abgelehnt, lundi, lunes, 同意, 批准, 拒绝, 周",
);

/// The ways in which a mail's sender may sign it.
pub(super) struct Sender {
    parts: Vec<String>,
    initials: String,
}

impl Sender {
    pub fn new(names: &[&str]) -> Self {
        let names: Vec<Words> = names.iter().map(|name| Words::of(name)).collect();
        let initials = names.first().into_iter().flat_map(Words::iter).filter_map(|part| part.chars().next());
        Self {
            initials: initials.collect(),
            parts: names.iter().flat_map(Words::iter).map(str::to_owned).collect(),
        }
    }

    fn is(&self, text: &str) -> bool {
        let words = Words::of(text);
        let own = |word: &str| {
            let initial = word.chars().count() == 1 && self.initials.contains(word);
            initial || word == self.initials || self.parts.iter().any(|part| part == word)
        };
        !words.is_empty() && is_plain(text) && words.iter().all(own) && !is_loaded(&words)
    }

    /// Whether the line is the sender's name or address, perhaps with a title after it.
    fn signs(&self, line: &str) -> bool {
        let (name, rest) = line.split_once(['|', ',', '(', '<', '@', '·', '•']).unwrap_or((line, ""));
        let name = name.split_once(" - ").filter(|_| rest.is_empty()).map_or(name, |(name, _)| name);
        line.len() <= 200 && self.is(name) && contact(line).is_some() || self.is(line)
    }

    /// `Approved - Dana` without the name.
    fn unsigned<'a>(&self, line: &'a str) -> Option<&'a str> {
        let starts = line.match_indices(' ').take(4).map(|(at, _)| line.split_at(at));
        starts.filter(|(_, name)| name.len() <= 60 && self.is(name)).find_map(|(said, name)| {
            let set_off =
                said.ends_with([',', '.', '!', '-', '–', '—']) || !name[1..].starts_with(char::is_alphabetic);
            set_off.then(|| said.trim_end_matches([' ', '-', '–', '—']))
        })
    }
}

pub(super) fn strip(lines: &[String], sender: &Sender) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let below = || standing::strip(&lines[at + 1..]);
        let typed: Vec<String> = if line.trim() == "--" {
            below_delimiter(&below(), sender).into_iter().map(|line| unsure(line)).collect()
        } else if sender.signs(line) {
            not_contact(&below(), line, sender).into_iter().map(|line| unsure(line)).collect()
        } else if let Some(said) = sender.unsigned(line).filter(|_| !is_sign_off(line)) {
            kept.push(said.to_owned());
            continue;
        } else {
            kept.push(line.trim_end().to_owned());
            continue;
        };
        kept.extend(typed);
        break;
    }
    let ends = kept.iter().rposition(|line| !line.is_empty() && !is_rule(line)).map_or(0, |last| last + 1);
    kept.truncate(ends);
    kept.drain(..kept.iter().take_while(|line| line.is_empty() || is_rule(line)).count());
    kept
}

/// The paragraph below `-- ` is a signature whatever it says, mottos included, unless it holds something up.
fn below_delimiter<'a>(lines: &'a [String], sender: &Sender) -> Vec<&'a String> {
    let start = lines.iter().take_while(|line| line.trim().is_empty()).count();
    let length = lines[start..].iter().take_while(|line| !line.trim().is_empty()).count();
    let (signature, rest) = lines[start..].split_at(length);
    let signed = signature.first().is_some_and(|line| {
        contact(line).is_some()
            || is_sign_off(line)
            || line.split_whitespace().count() == 1 && line.is_ascii()
    });
    let objects = |line: &&String| {
        let words = Words::of(&without_links(line));
        let motto = line.trim_start().starts_with(['"', '“', '«']);
        let hedged = HEDGES.opens(&words) && !motto || WORK.is_in(&words);
        !signed && contact(line).is_none()
            || hedged
            || RETRACTIONS.is_in(&words)
            || line.trim_start().starts_with('@')
    };
    signature.iter().filter(objects).chain(not_contact(rest, &signature.join(" "), sender)).collect()
}

/// The lines below a name that are not part of an address card. `above` is the card so far.
fn not_contact<'a>(lines: &'a [String], above: &str, sender: &Sender) -> Vec<&'a String> {
    // Nobody types their full name in the middle of a thought.
    let mut evident = above.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count() > 1;
    let mut typed = Vec::new();
    for paragraph in lines.split(|line| line.trim().is_empty()) {
        evident |= paragraph.iter().any(|line| contact(line) == Some(Contact::Evident) || sender.is(line));
        let belongs = |line: &str| match contact(line) {
            Some(kind) => evident || kind == Contact::Evident,
            None => is_rule(line) || is_sign_off(line),
        };
        typed.extend(paragraph.iter().filter(|line| !belongs(line)));
        evident &= paragraph.is_empty();
    }
    typed
}

#[derive(Clone, Copy, PartialEq)]
enum Contact {
    /// A title, a firm, a number or an address.
    Evident,
    /// Capitalised words, which count only next to an evident line.
    Possible,
}

fn contact(line: &str) -> Option<Contact> {
    if line.len() > 600 || line.trim_start().starts_with(['@', '＠']) {
        return None;
    }
    if standing::is_standing(line) {
        return Some(Contact::Evident);
    }
    let reachable = pattern!(
        r"[^ ]*@[^ ]+|(?:www\.)?[a-z0-9.-]+\.(?:com|org|net|io|dev|example|co|de|fr|uk|cn|jp)(?:/[^ ]*)?|\+?\(?[0-9][0-9 ()./-]{5,}[0-9]"
    );
    let dated =
        pattern!(r"[0-9]:[0-9]|20[0-9]{2}[-/.][0-9]{1,2}[-/.]|[./][0-9]{1,2}[./]20[0-9]{2}").is_match(line);
    let unlinked = without_links(line);
    let rest = reachable.replace_all(&unlinked, " ");
    let words = Words::of(&rest);
    let role = ROLE.is_in(&words);
    let stops = rest.trim_end().ends_with(['.', '。']) && !role;
    if dated || stops || !is_plain(&rest) || is_loaded(&words) {
        return None;
    }
    let small = rest
        .split(|c: char| !c.is_alphanumeric() && c != '\'')
        .filter(|word| word.starts_with(char::is_alphabetic) && !word.starts_with(char::is_uppercase));
    let unknown = PARTICLE.remove(&ROLE.remove(&Words::of(&small.collect::<Vec<_>>().join(" "))));
    let proper = |word: &str| word.starts_with(is_cjk) && word.chars().count() <= if role { 10 } else { 3 };
    if !unknown.iter().all(proper) {
        return None;
    }
    let evident = role || rest != line;
    (evident || !words.is_empty()).then_some(if evident { Contact::Evident } else { Contact::Possible })
}

/// Whether the text has no punctuation or emoji that could carry a meaning.
fn is_plain(text: &str) -> bool {
    let harmless = |c: char| {
        c.is_alphanumeric() || " \t.,:：，'’-–—_*/\\|｜·•&@#()（）<>[]+®™©〒📞📱📧☎✉🌐📍".contains(c)
    };
    text.trim_start().strip_prefix('~').unwrap_or(text).chars().all(harmless)
}

fn is_loaded(words: &Words) -> bool {
    [&HEDGES, &RETRACTIONS, &WORK, &NOT_A_NAME].iter().any(|lexicon| lexicon.is_in(words))
}

/// Whether the line is a closing such as `Kind regards,`.
pub fn is_sign_off(line: &str) -> bool {
    is_plain(&line.replace(['!', '！', '。'], "")) && SIGN_OFF.covers(&Words::of(line))
}

/// Whether the text has the shape of a person's name, and no word that is known to mean something else.
pub fn is_name(text: &str) -> bool {
    let words = Words::of(text);
    let inflected =
        |word: &str| word.len() > 6 && ["ly", "ed", "ing"].iter().any(|ending| word.ends_with(ending));
    (1..=4).contains(&words.iter().count())
        && !text.contains(char::is_numeric)
        && !words.iter().any(inflected)
        && contact(text) == Some(Contact::Possible)
}

/// Whether the lines are an address card: titles, firms, numbers and addresses.
pub fn is_contact_block(lines: &[&str]) -> bool {
    let kinds: Option<Vec<Contact>> = lines.iter().map(|line| contact(line)).collect();
    kinds.is_some_and(|kinds| kinds.contains(&Contact::Evident))
}

//! Recognises what a mail client writes above a quote.

use super::lexicon::{HEDGES, Lexicon, RETRACTIONS, WORK, Words, fold, is_cjk};
use super::{is_rule, pattern};

/// The most lines over which a client wraps `On DATE, NAME <ADDRESS> wrote:`.
const MAX_WRAPPED: usize = 4;
const MAX_LENGTH: usize = 500;
/// The most lines in a block of quoted headers.
const MAX_HEADERS: usize = 16;

static WROTE: Lexicon = Lexicon::new(
    "wrote, writes, quoting, schrieb, a écrit, escribió, escreveu, ha scritto, schreef, geschreven, skrev, \
     kirjoitti, napisał a, napisał, napisała, pisze, napsal a, napsal, napísal, írta, a scris, va escriure, \
     yazdı, menulis, đã viết, έγραψε, написал а, написал*, написав, пише, пишет, كتب, כתב, מאת, เขียนว่า, \
     写道, 寫道, 書きました, のメール, のメッセージ, 작성",
);
static JOINING: Lexicon = Lexicon::new(
    "on, at, am, pm, a m, p m, via, from, you, um, uhr, le, à, el, a las, a la s, em, às, de, il, giorno, alle, \
     ore, in data, op, om, heeft, het volgende, den, kl, klo, w dniu, dnia, o godz, o, użytkownik, dne, v, \
     odesílatel, tarihinde, şunu, pada, pukul, vào, lúc, nachm, vorm, г, р, в, о, от, пользователь, користувач, \
     年, 月, 日, 在, 于, 於, 上午, 下午, 晚上, 周, 星期, 午前, 午後, 년, 월, 일, 오전, 오후, 님이",
);
static ORIGINAL: Lexicon = Lexicon::new(
    "original message, original mail, original email, original, reply message, replied message, \
     forwarded message, begin forwarded message, ursprüngliche nachricht, original nachricht, originalnachricht, \
     weitergeleitete nachricht, anfang der weitergeleiteten nachricht, message dorigine, message original, \
     mail original, message transféré, début du message réexpédié, mensaje original, mensaje reenviado, \
     mensagem original, mensagem encaminhada, messaggio originale, messaggio inoltrato, oorspronkelijk bericht, \
     origineel bericht, doorgestuurd bericht, oprindelig besked, oprindelig meddelelse, opprinnelig melding, \
     ursprungligt meddelande, originalmeddelande, alkuperäinen viesti, wiadomość oryginalna, \
     oryginalna wiadomość, původní zpráva, původní e mail, eredeti üzenet, исходное сообщение, \
     пересылаемое сообщение, 原始邮件, 原始郵件, 邮件原件, 回复的原邮件, 转发的邮件, 元のメッセージ, 원본 메시지, 원본 메일",
);
static FROM: Lexicon = Lexicon::new(
    "from, von, de, da, van, från, fra, od, lähettäjä, feladó, kimden, dari, từ, de la, από, от, от кого, від, \
     من, מאת, 发件人, 寄件者, 寄件人, 差出人, 送信者, 보낸 사람, 보낸사람",
);
static HEADER: Lexicon = Lexicon::new(
    "sent, date, to, cc, bcc, subject, reply to, importance, gesendet, datum, an, betreff, kopie, envoyé, \
     envoyé le, à, a, pour, objet, sujet, copie à, message du, enviado, enviado el, enviada, enviada em, fecha, \
     para, asunto, assunto, data, inviato, oggetto, risposta, verzonden, aan, onderwerp, skickat, till, ämne, \
     sendt, dato, til, emne, wysłano, do, temat, odesláno, komu, předmět, lähetetty, vastaanottaja, aihe, \
     gönderildi, kime, konu, отправлено, дата, кому, копия, тема, надіслано, 发送时间, 发送日期, 时间, 日期, \
     收件人, 抄送, 主题, 寄件日期, 收件者, 主旨, 送信日時, 日時, 日付, 宛先, 件名, 보낸 날짜, 날짜, 받는 사람, 받는사람, 제목",
);

/// What introduces a quote.
pub(super) struct Attribution {
    /// How many lines it takes.
    pub lines: usize,
    /// The part of it that names who is quoted.
    pub author: Option<String>,
}

/// The attribution that these lines start with.
pub(super) fn find(lines: &[&str]) -> Option<Attribution> {
    let first = lines.first()?.trim();
    if first.is_empty() || first.len() > MAX_LENGTH {
        return None;
    }
    separator(lines).or_else(|| headers(lines)).or_else(|| sentence(lines))
}

/// `-----Original Message-----`, with whatever attribution follows it.
fn separator(lines: &[&str]) -> Option<Attribution> {
    let line = lines[0].replace("&nbsp;", " ");
    let framed = line.contains("--") || line.contains("__") || line.contains("——");
    let words = Words::of(&line);
    let announces = line.trim_end().ends_with(':') && words.iter().count() > 2;
    if !((framed || announces) && ORIGINAL.covers(&words)) {
        return None;
    }
    let gap = 1 + lines[1..].iter().take(2).take_while(|line| line.trim().is_empty()).count();
    let below =
        (gap < lines.len()).then(|| headers(&lines[gap..]).or_else(|| sentence(&lines[gap..]))).flatten();
    Some(below.map_or(Attribution { lines: 1, author: None }, |below| Attribution {
        lines: gap + below.lines,
        author: below.author,
    }))
}

/// `From:`, `Sent:`, `To:` and `Subject:` on lines of their own, in any order. In a language that is not
/// listed, four labelled lines with an address and a year will do.
fn headers(lines: &[&str]) -> Option<Attribution> {
    let first = label(lines[0])?;
    let listed = FROM.covers(&first) || HEADER.covers(&first);
    if !listed && (!has_address(lines[0]) || hedges(&Words::of(lines[0]))) {
        return None;
    }
    let (mut from, mut known, mut labelled, mut end) = (None, 0, 0, 0);
    let mut seen = Vec::new();
    for (index, line) in lines.iter().enumerate().take(MAX_HEADERS) {
        let label = label(line);
        if label.is_some() && seen.contains(&label) {
            break;
        }
        seen.push(label.clone());
        match label {
            Some(label) if FROM.covers(&label) && from.is_none() => from = Some(index),
            Some(label) if HEADER.covers(&label) => known += 1,
            Some(_) if !listed => {}
            _ if index > end || line.trim_start().starts_with('>') => break,
            _ => continue,
        }
        labelled += 1;
        end = index + 1;
    }
    let dated = lines[..end].iter().any(|line| has_year(line));
    let enough = match from {
        Some(from) if listed => known >= 2 || known == 1 && has_address(lines[from]),
        _ => !listed && labelled >= 4 && dated,
    };
    // A wish typed just above the block, such as `Date: Monday at the earliest`, is not a header of it.
    let wish = from != Some(0) && listed && !has_year(lines[0]) && hedges(&Words::of(lines[0]));
    (enough && !wish).then(|| Attribution { lines: end, author: Some(lines[from.unwrap_or(0)].to_owned()) })
}

fn label(line: &str) -> Option<Words> {
    let (label, _) = line.split_once([':', '：'])?;
    let plain = label.len() <= 60 && !label.contains(|c: char| c.is_ascii_digit() || c == '>' || c == '<');
    Some(Words::of(&label.replace("&nbsp;", "")))
        .filter(|words| plain && (1..=3).contains(&words.iter().count()))
}

/// `On DATE, NAME <ADDRESS> wrote:`, perhaps wrapped.
fn sentence(lines: &[&str]) -> Option<Attribution> {
    let wraps = has_date(lines[0]) || has_address(lines[0]);
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate().take(if wraps { MAX_WRAPPED } else { 1 }) {
        let starts_anew = index > 0 && has_year(line) && has_date(&text);
        if line.trim().is_empty() || starts_anew || text.len() + line.len() > MAX_LENGTH {
            return None;
        }
        text = format!("{text} {}", line.trim());
        let above_quote = lines[index + 1..]
            .iter()
            .take(4)
            .find(|line| !line.trim().is_empty())
            .is_some_and(|line| line.trim_start().starts_with('>'));
        if is_complete(&text, above_quote) {
            return is_only_attribution(&text).then(|| Attribution { lines: index + 1, author: Some(text) });
        }
    }
    None
}

fn is_complete(text: &str, above_quote: bool) -> bool {
    let text = text.trim_end();
    let colon = text.ends_with([':', '：']);
    let (date, address) = (has_date(text), has_address(text));
    if above_quote && date && text.starts_with(" Quoting ") && text.ends_with(')') {
        return true;
    }
    if !(colon || date && address) {
        return false;
    }
    let words = Words::of(text);
    let framed = text.split_whitespace().next_back().is_some_and(is_rule);
    match (WROTE.is_in(&words), colon) {
        (true, true) => date || address || above_quote && words.iter().count() <= 4,
        (true, false) => framed || words.as_str().ends_with("wrote"),
        (false, true) => date && address && !words_end_it(text),
        (false, false) => {
            has_year(text) && text.ends_with('>') && text.trim_start().starts_with(char::is_numeric)
        }
    }
}

/// Without a verb, a client ends the line with the address or the date.
fn words_end_it(text: &str) -> bool {
    let last = text.trim_end_matches([':', '：', ' ']).rsplit(' ').next().unwrap_or_default();
    last.chars().all(char::is_alphabetic)
}

/// Whether there is nothing but a date, a name and the words that join them. The names of days and months
/// are known by standing next to a number.
fn is_only_attribution(text: &str) -> bool {
    let bare = pattern!(r#""[^"]*"|<[^<>]*>|[^ ]+@[^ ]+"#).replace_all(text, " ");
    let tokens: Vec<&str> = bare.split_whitespace().collect();
    let numeric = |index: usize| tokens.get(index).is_some_and(|token| token.contains(char::is_numeric));
    let prose = tokens.iter().enumerate().filter(|&(index, token)| {
        let small = token.starts_with(|c: char| c.is_lowercase() || is_cjk(c));
        small && !numeric(index) && !numeric(index + 1) && !numeric(index.wrapping_sub(1))
    });
    let prose = Words::of(&prose.map(|(_, token)| *token).collect::<Vec<_>>().join(" "));
    JOINING.remove(&WROTE.remove(&prose)).iter().count() <= 2 && !hedges(&Words::of(&bare))
}

fn hedges(words: &Words) -> bool {
    HEDGES.is_in(words) || RETRACTIONS.is_in(words) || WORK.is_in(words)
}

fn has_address(text: &str) -> bool {
    pattern!(r"[^ @]@[^ @]+\.[^ @]").is_match(text)
}

fn has_year(text: &str) -> bool {
    pattern!(r"(?:^|[^0-9a-z+-])(?:19|20)[0-9]{2}(?:[^0-9@]|$)|[0-9]{1,2}[/.-][0-9a-z]{1,3}[/.-][0-9]{2}")
        .is_match(&fold(text))
}

fn has_date(text: &str) -> bool {
    text.contains(char::is_numeric) && (has_year(text) || pattern!(r"[0-9]:[0-9]{2}").is_match(text))
}

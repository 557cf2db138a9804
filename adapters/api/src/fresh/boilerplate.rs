//! Drops what software and lawyers add to a mail: client footers, gateway banners and legal notices.

use super::lexicon::{HEDGES, Lexicon, RETRACTIONS, WORK, Words};
use super::pattern;

/// The most lines in one paragraph of a notice.
const MAX_NOTICE: usize = 40;
/// A shorter line was ended on purpose, not wrapped.
pub(super) const WRAPPED: usize = 45;

static SENT_FROM: Lexicon = Lexicon::new(
    "sent from, sent with, sent via, sent using, sent by, sent on the go, get outlook, get bluemail, download outlook, \
     from my, yahoo mail, gesendet, envoyé, obtenir outlook, télécharger outlook, téléchargez outlook, enviado, \
     enviada, obtener outlook, obter o outlook, inviato, ottieni outlook, scarica outlook, verzonden, verstuurd, \
     skickat, hämta outlook, sendt, lähetetty, wysłane, wysłano, odesláno, gönderildi, отправлено, надіслано, \
     outlook für, outlook voor, 发自, 来自, 获取, 取得, 傳送, 发送, から送信, を入手, 에서 보냄",
);
static DEVICE: Lexicon = Lexicon::new(
    "iphone*, ipad*, ipod, android*, ios, blackberry, galaxy, samsung, pixel, huawei, xiaomi, phone, smartphone, \
     mobile, cell, tablet, device, watch, outlook, mail, gmail, email, proton*, windows, mac, thunderbird, \
     superhuman, spark, airmail, mailbox, mailspring, bluemail, typeapp, tuta*, aol, yahoo, handy, mobil*, móvil, \
     celular, telefon*, téléphone, courrier, correo, posta, почты, 手机, 邮箱, 邮件, 华为, 小米, スマートフォン",
);
/// What else a client's footer is made of.
static FOOTER_FILLER: Lexicon = Lexicon::new(
    "my, a, the, for, on, app, with, secure, all new, wireless, and, or, so, please, excuse, pardon, forgive, apologies, \
     sorry, any, typo*, brevity, errors, spelling, autocorrect, search organize conquer, \
     von, meinem, mit, der, für, diese nachricht wurde, gerät, beziehen, herunterladen, de, depuis, mon, avec, pour, \
     à partir, appareil, desde, mi, para, do, meu, da, dal, mio, per, vanaf, mijn, met, voor, downloaden, från, min, \
     för, fra, z, mojego, с, из, моего, для, 我的, 從, 从, 版, 大师, 网易, 나의",
);
/// Whole lines that say nothing.
static STOCK_LINES: Lexicon = Lexicon::new(
    "external, external email, external sender, external message, extern, externe, ext, caution, use caution, \
     warning, confidential, confidentiality notice, disclaimer, legal notice, legal disclaimer, important notice, \
     privileged and confidential, this email is confidential, this message is confidential, internal, \
     sensitivity, classification, report suspicious, zjqcmqryfpfpt*, virus free, www avast com, www avg com, \
     this message is from an external sender, this message is from an untrusted sender, \
     you have not previously corresponded with this sender, learn why this is important, \
     please consider the environment before printing, think before you print, this email, this e mail, \
     please excuse typos, please excuse any typos, please excuse brevity, 外部邮件, 外部メール",
);

static NOTICE_OPENING: Lexicon = Lexicon::new(
    "notice, caution, warning, attention, important, disclaimer, confidential*, legal, privacy, privileged, \
     external, security, please note, note, this e mail, this email, this message, this mail, this communication, \
     this electronic, this transmission, the information, the content*, information in, information contained, \
     if you are not, if you have received, if you received, any views, any opinions, any unauthori*, e mail, email, \
     you dont often, some people who, you received this, you are receiving, to unsubscribe, reply to this email, \
     achtung, vorsicht, hinweis, wichtig*, vertraulich*, diese e mail, diese nachricht, der inhalt, wenn sie nicht, \
     avertissement, avis, ce message, ce courriel, cet e mail, ce mail, les informations, aviso, atención, \
     precaución, advertencia, atenção, este mensaje, este correo, este e mail, esta mensagem, la información, \
     attenzione, questo messaggio, questa e mail, le informazioni, let op, dit bericht, deze e mail, de informatie, \
     внимание, это сообщение, данное сообщение, 本邮件, 此邮件, 本电子邮件, 该邮件, 注意, 警告, 免责声明, 保密, このメール, 本メール",
);
/// One of these makes a paragraph a notice, given a second cue.
static NOTICE_SUBJECT: Lexicon = Lexicon::new(
    "confidential*, privileged, intended recipient*, intended only, intended solely, intended for, meant only, \
     meant for, solely for, addressee*, named recipient*, liability, virus*, malware, phishing, do not necessarily, \
     registered in, registered office, from outside, outside of, outside your, outside the, an external, \
     external email, external e mail, external message, external sender, click links, click on links, \
     open attachments, often get email, subscribed, unsubscribe, view it on, \
     vertraulich*, adressat*, außerhalb, externe*, externo, confidenti*, destinataire*, extérieur, confidencial*, \
     destinatari*, destinatário*, fuera de, riservat*, estern*, vertrouwelijk*, geadresseerde*, buiten, \
     конфиденциальн*, внешн*, 保密, 机密, 外部, 機密, 社外",
);
static NOTICE_CUE: Lexicon = Lexicon::new(
    "sender*, recipient*, attachment*, link*, click*, delete*, destroy, notify, in error, by mistake, prohibited, \
     unauthori*, disclos*, distribut*, copy, copying, disseminat*, organi*, company, scanned, checked for, software, \
     originated, suspicious, caution, careful, learn why, legal*, law, views, opinions, author, contract*, binding, \
     addressed, receiving this, received this, group, this email directly, absender*, anhänge*, empfänger*, \
     löschen, vernichten, irrtümlich, weitergabe, kopieren, unternehmen*, expéditeur, pièce*, lien*, détruire, \
     supprimer, erreur, diffusion, interdit*, remitente, remetente, adjunto*, anexo*, enlace*, error, engano, \
     elimin*, prohibid*, proibid*, mittente, allegat*, errore, vietat*, afzender, bijlage*, verwijder*, \
     отправител*, удалит*, ссылк*, вложени*, 收件人, 发件人, 删除, 附件, 链接, 禁止, 送信者, 削除, 添付, リンク",
);
static ABOUT_MAIL: Lexicon = Lexicon::new(
    "email*, e mail*, mail, message*, communication*, transmission, information*, content*, thank you, password*, \
     credentials, forward*, retain, rely, report, privacy, data, notice, reserved, nachricht*, courriel, mensaje, correo, mensagem, \
     messaggio, bericht, сообщени*, письм*, 邮件, メール",
);
/// A notice never speaks for one person, or to Steward.
static PERSONAL: Lexicon = Lexicon::new("i, im, ive, ill, my, ich, mein*, je, jai, 我");

pub(super) fn strip(lines: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut at = 0;
    while let Some(line) = lines.get(at) {
        let dropped = if is_footer(line) { 1 } else { notice(&lines[at..]) };
        if dropped == 0 {
            kept.push(line.clone());
        }
        at += dropped.max(1);
    }
    kept
}

/// The text without link targets and the stand-ins for pictures.
pub(super) fn without_links(text: &str) -> String {
    let links = pattern!(
        r"[<(\[]?(?:https?://|mailto:|tel:|cid:)[^ <>()\[\]]*[>)\]]?|\[(?:image|Image|logo)[^\]]{0,40}\]"
    );
    links.replace_all(text, " ").into_owned()
}

/// `Sent from my iPhone` and its kin.
fn is_footer(line: &str) -> bool {
    if line.trim().is_empty() || line.len() > 400 || line.contains(['?', '@']) && !line.contains("://") {
        return false;
    }
    let line = without_links(line);
    let words = Words::of(&line);
    if STOCK_LINES.covers(&words) {
        return true;
    }
    if !(SENT_FROM.is_in(&words) && DEVICE.is_in(&words)) || RETRACTIONS.is_in(&words) || WORK.is_in(&words) {
        return false;
    }
    // What is left must be the make and model, which never come first.
    let rest = FOOTER_FILLER.remove(&DEVICE.remove(&SENT_FROM.remove(&words)));
    let small = |word: &str| line.split(|c: char| !c.is_alphanumeric()).any(|typed| typed == word);
    let is_model = |word: &str| word.contains(|c: char| c.is_ascii_digit()) || !small(word);
    rest.iter().count() <= 5
        && rest.iter().all(is_model)
        && rest.iter().next() != words.iter().next()
        && !HEDGES.is_in(&rest)
}

/// How many of these lines are a banner or a legal notice. It ends before the first sentence that does not
/// sound like one, since people type right below it.
fn notice(lines: &[String]) -> usize {
    let first = Words::of(&lines[0]);
    let formal = NOTICE_CUE.count(&first) + NOTICE_SUBJECT.count(&first) >= 3 && !HEDGES.is_in(&first);
    if !(formal || NOTICE_OPENING.opens(&first)) {
        return 0;
    }
    let paragraph = lines.iter().take(MAX_NOTICE).take_while(|line| !line.trim().is_empty()).count();
    let (mut end, mut text, mut pending) = (0, String::new(), String::new());
    for (index, line) in lines[..paragraph].iter().enumerate() {
        // Microsoft's banner ends in a link, with no full stop.
        let line = without_links(line).replace("why this is important", "why this is important. ");
        let words = Words::of(&line);
        let mentions = line.split_whitespace().any(|word| word.starts_with(['@', '＠']));
        if mentions || PERSONAL.is_in(&words) || WORK.is_in(&words) || RETRACTIONS.opens(&words) {
            break;
        }
        pending = format!("{pending} {line}");
        let stops = line.trim_end_matches([' ', '*', ']', ')', '"']).ends_with(['.', '!', '。']);
        if !stops && line.len() >= WRAPPED && index + 1 < paragraph {
            continue;
        }
        let dangling = !stops && trails_off(&words, index > end);
        if dangling || !pattern!(r"[.!;] |。").split(&pending).all(sounds_like_notice) {
            break;
        }
        text.push_str(&std::mem::take(&mut pending));
        end = index + 1;
    }
    let words = Words::of(&text);
    let subjects = NOTICE_SUBJECT.count(&words);
    if subjects > 0 && subjects + NOTICE_CUE.count(&words) >= 2 { end } else { 0 }
}

/// Whether a line with no full stop ends in words that were typed onto the notice.
fn trails_off(words: &Words, wrapped: bool) -> bool {
    let formal = |word: &str| [&NOTICE_SUBJECT, &NOTICE_CUE].iter().any(|list| list.is_in(&Words::of(word)));
    let words: Vec<&str> = words.iter().collect();
    let last_formal = words.iter().rposition(|word| formal(word));
    let end = Words::of(&words[last_formal.unwrap_or(0)..].join(" "));
    RETRACTIONS.is_in(&end) || HEDGES.is_in(&end) || wrapped && last_formal.is_none()
}

fn sounds_like_notice(sentence: &str) -> bool {
    let words = Words::of(sentence);
    let formal = NOTICE_SUBJECT.is_in(&words) || NOTICE_CUE.is_in(&words);
    words.is_empty()
        || NOTICE_OPENING.covers(&words)
        || formal && (words.iter().count() > 8 || !RETRACTIONS.is_in(&words))
        || ABOUT_MAIL.is_in(&words) && !RETRACTIONS.is_in(&words)
}

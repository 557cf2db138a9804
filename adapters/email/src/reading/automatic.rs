//! Tells mail that software sent from mail that a person wrote.

use mail_parser::{Address, Message, MimeHeaders};
use steward_api::fresh::{Lexicon, UNSURE, Words};

use super::bounce;
use super::subject::Subject;

/// Headers that only software sets, whatever their value.
const MARKERS: [&str; 14] = [
    "x-autoreply",
    "x-autorespond",
    "x-autoresponder",
    "x-auto-reply",
    "x-autoreply-from",
    "x-mail-autoreply",
    "x-vacation",
    "x-failed-recipients",
    "x-ms-exchange-message-is-ndr",
    "x-ms-exchange-inbox-rules-loop",
    "x-ms-exchange-generated-message-source",
    "x-qq-auto-reply",
    "x-cron-env",
    "mailing-list",
];

static ROBOT: Lexicon = Lexicon::new(
    "noreply, no reply, donotreply, do not reply, autoreply, auto reply, autoresponder, bounce, bounces, listserv, \
     majordomo",
);
static AWAY: Lexicon = Lexicon::new(
    "automatic reply, automatic response, automated reply, automated response, auto reply, autoreply, \
     auto response, autorespons*, autoresponder, auto, out of office, out of the office, ooo, oof, away, \
     away from the office, away from my mail, on leave, on vacation, on holiday, vacation, vacation reply, \
     annual leave, parental leave, maternity leave, paternity leave, automatische antwort, abwesenheit*, abwesend, \
     nicht im büro, réponse automatique, absence, absent*, absence du bureau, message dabsence, \
     respuesta automática, fuera de la oficina, ausente, resposta automática, ausência temporária, \
     fora do escritório, risposta automatica, fuori sede, fuori ufficio, automatisch antwoord, afwezig*, \
     automatiskt svar, automatisk svar, autosvar, frånvaro, fravær, automaattinen vastaus, \
     odpowiedź automatyczna, automatyczna odpowiedź, autoodpowiedź, automatická odpověď, automatikus válasz, \
     otomatik yanıt, автоматический ответ, автоответ*, автоматична відповідь, \
     自动回复, 自动答复, 自動回覆, 自動回復, 自動返信, 自動応答, 不在通知, 不在, 자동 회신, 자동 응답, 부재중",
);
/// What may stand beside those words in a subject.
static AWAY_FILLER: Lexicon =
    Lexicon::new("i am, im, currently, notice, notification, message, reply, alert, qq, 来自, 邮箱的");
static RECEIPT: Lexicon = Lexicon::new(
    "read, not read, delivered, relayed, read receipt, return receipt, displayed, delivery receipt, accepted, \
     declined, tentative, recall, gelesen, nicht gelesen, zugestellt, lesebestätigung, empfangsbestätigung, lu, \
     non lu, accusé de réception, accusé de lecture, leído, no leído, lida, lido, letto, gelezen, läst, прочитано, \
     已读, 已讀, 開封済み, 開封, 읽음",
);
static CONFESSION: Lexicon = Lexicon::new(
    "this is an automatic*, this is an automated, this is an auto, this is an autoreply, this is an out of office, \
     this message was created automatically, this message was automatically generated, \
     this email was automatically generated, this email was sent automatically, this message was sent automatically, \
     this reply was sent automatically, this message was generated automatically, this mailbox is not monitored, \
     this mailbox is no longer, this inbox is not monitored, this address is no longer, \
     this email address is no longer, this is a return receipt, dies ist eine automatisch*, \
     diese nachricht wurde automatisch, diese e mail wurde automatisch, ceci est une réponse automatique, \
     ceci est un message automatique, esta es una respuesta automática, este es un mensaje automático, \
     esta é uma resposta automática, questa è una risposta automatica, dit is een automatisch*, \
     это автоматическ*, 这是自动回复, 这是一封自动, 此邮件为自动, 系统自动发送, 假期自动回复, このメールは自動",
);
static ABSENCE: Lexicon = Lexicon::new(
    "out of the office, out of office, away from the office, am away, am currently away, im away, on vacation, \
     on holiday, on leave, on annual leave, on parental leave, on maternity leave, no longer with, no longer work*, \
     nicht im büro, abwesend, im urlaub, außer haus, absent, absente, en congé*, fuera de la oficina, \
     de vacaciones, ausente, fuori ufficio, afwezig, в отпуске, 休假, 不在",
);
/// What a standing notice of absence says, and a person who answers by hand does not.
static STANDING: Lexicon = Lexicon::new(
    "thank you for your email, thank you for your e mail, thank you for your message, thanks for your email, \
     thanks for your message, access to email, access to my email, access to e mail, email access, limited access, \
     my return, when i return, urgent*, immediate assistance, in my absence, will not be forwarded, \
     ihre nachricht, ihre e mail, dringend*, meiner rückkehr, mon retour, urgence, votre message, mi regreso, \
     su mensaje, mio rientro, срочн*, 紧急, 尽快, 急ぎ",
);

/// Why the mail is taken to be automatic, if it is. `quotes` says whether it quotes another mail.
pub(super) fn reason(mail: &Message<'_>, subject: &Subject, fresh: &str, quotes: bool) -> Option<String> {
    by_header(mail)
        .or_else(|| by_form(mail, subject).or_else(|| by_wording(fresh, quotes)).map(str::to_owned))
}

fn by_header(mail: &Message<'_>) -> Option<String> {
    mail.headers_raw().find_map(|(name, value)| {
        let words = Words::of(value);
        let first = words.iter().next().unwrap_or_default();
        let automatic = match name.to_ascii_lowercase().as_str() {
            "auto-submitted" => !matches!(first, "no" | ""),
            "precedence" | "x-precedence" => matches!(first, "bulk" | "junk" | "list" | "auto" | "autoreply"),
            "return-path" => matches!(words.as_str(), "" | "mailer daemon"),
            // Exchange puts shorter lists on people's mail too.
            "x-auto-response-suppress" => first == "all",
            "x-autogenerated" => first == "reply",
            "x-apple-action" => first == "vacation",
            "list-id" | "list-post" | "list-unsubscribe" | "list-help" => true,
            name => MARKERS.contains(&name) && !matches!(first, "no" | "false"),
        };
        automatic.then(|| format!("its {name} header marks it as automatic"))
    })
}

fn by_form(mail: &Message<'_>, subject: &Subject) -> Option<&'static str> {
    let is_report = |part: &mail_parser::MessagePart<'_>| {
        let kinds =
            ["delivery-status", "global-delivery-status", "disposition-notification", "feedback-report"];
        part.is_content_type("multipart", "report")
            || kinds.iter().any(|kind| part.is_content_type("message", kind))
    };
    let answers = !mail.in_reply_to().is_empty() || !mail.references().is_empty() || subject.card().is_some();
    if mail.parts.iter().any(is_report) {
        Some("it is a report on another mail")
    } else if bounce::is_from_mail_system(mail) || bounce::is_announced(subject) {
        Some("it comes from a mail system")
    } else if is_from_robot(mail) {
        Some("it comes from an address that takes no replies")
    } else if is_away(subject, answers) {
        Some("its subject marks it as an automatic reply")
    } else if answers && subject.prefix().is_some_and(|prefix| RECEIPT.covers(&prefix)) {
        Some("it is a receipt")
    } else {
        None
    }
}

fn is_from_robot(mail: &Message<'_>) -> bool {
    let local =
        mail.from().and_then(Address::first).and_then(super::local_part).unwrap_or_default().to_lowercase();
    ROBOT.is_in(&Words::of(&local)) || local.starts_with("owner-") || local.ends_with("-request")
}

/// `Automatic reply: …` is automatic. `Re: Automatic reply: …` and `Out of office policy` are not.
fn is_away(subject: &Subject, answers: bool) -> bool {
    static NOTICE: Lexicon = Lexicon::new(
        "is out of the office, is out of office, out of office until, out of the office until, away until, \
         on leave until, on vacation until, ist außer haus, est absent*",
    );
    let only_away = |words: &Words| AWAY.is_in(words) && AWAY_FILLER.remove(&AWAY.remove(words)).is_empty();
    let lead = subject.prefix().unwrap_or_else(|| subject.words());
    let marked = only_away(&lead) || NOTICE.is_in(&lead) || answers && AWAY.is_in(&lead);
    !subject.responds() && marked || answers && only_away(&subject.suffix())
}

fn by_wording(fresh: &str, quotes: bool) -> Option<&'static str> {
    let own = fresh.lines().filter(|line| !line.starts_with(UNSURE)).take(12).collect::<Vec<_>>().join("\n");
    let words = Words::of(&own);
    if own.split(['.', '!', '\n', '。']).any(|sentence| CONFESSION.opens(&Words::of(sentence))) {
        Some("it says that it was sent automatically")
    } else if ABSENCE.is_in(&words) && STANDING.count(&words) > usize::from(quotes) {
        Some("it reads as a standing notice of absence")
    } else {
        None
    }
}

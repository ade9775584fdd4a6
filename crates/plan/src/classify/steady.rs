//! Takes out of a message what differs from one attempt to the next.

use regex::{Captures, regex};

/// The same error always gives the same text, on one line, so that repeating it causes no status write.
///
/// Ids of calls and operations, elapsed times, timestamps, local ports and the random ends of VM names become `*` or
/// go. Names, amounts, and the times at which a reservation starts or ends stay.
pub fn steady(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut text = words.collect::<Vec<_>>().join(" ");
    for (pattern, replacement) in [
        (regex!(r" ?\[EID: ?0x[0-9a-fA-F]*\]| ?\(Code: '[0-9A-Fa-f.-]+'\)"), ""),
        (regex!(r"(?-u:\b)((?:systemevent|operation|repair)-)[0-9]{10,}(?:-[0-9a-f]+)*"), "$1*"),
        (regex!(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "*"),
        (
            regex!(
                r#"((?i-u:(?:request|trace|tracking|error|debug)[ _-]?id|unique ?identifier|help token)"?[:=] ?"?)[A-Za-z0-9_/+=-]{6,}"#
            ),
            "$1*",
        ),
        (
            regex!(
                r"(?-u:\b)(after|within|took|elapsed:?|waited|(?:retry|retrying|again) in) (?:[0-9.]+(?:h|ms|m|s|µs|ns))+(?-u:\b)"
            ),
            "$1 *",
        ),
        (
            regex!(
                r"(?-u:\b)(after|took|elapsed:?|waited|(?:retry|retrying|again) in) [0-9.]+ ((?:milli)?second|minute)s?"
            ),
            "$1 * ${2}s",
        ),
        (regex!(r"(tcp|udp) [0-9a-f.:\[\]]+->[0-9a-f.:\[\]]+[0-9]"), "$1 *"),
        (regex!(r"(dial tcp) [0-9a-f.:\[\]]+:[0-9]+"), "$1 *"),
        (regex!(r"(gke-[a-z0-9-]+-[0-9a-f]{8}-)[a-z0-9]{4}($|[^a-z0-9-])"), "$1*$2"),
        (regex!(r#"((?:[Ii]nstance ['"]|/instances/|/disks/)[a-z0-9-]+-)[a-z0-9]{4}($|[^a-z0-9-])"#), "$1*$2"),
    ] {
        text = pattern.replace_all(&text, replacement).into_owned();
    }
    let timestamp = regex!(
        r#"((?i-u:\b(?:start|end)(?:s|ed)? ?(?:time|at|on)?)[ :'"]+)?[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?(?:Z| ?[+-][0-9]{2}:?[0-9]{2})?(?: UTC)?"#
    );
    let text = timestamp.replace_all(&text, |found: &Captures| found.get(1).map_or("*", |_| &found[0]).to_owned());
    text.trim().to_owned()
}

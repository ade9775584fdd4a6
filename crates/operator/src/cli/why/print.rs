//! The answers of `why` as a few lines each.

use std::io::{self, Write};

use slicekeeper_plan::diagnosis::why::Answer;

/// `-o json` has them all.
const MOST_EVIDENCE: usize = 3;

pub(super) fn answers(out: &mut impl Write, answers: &[Answer]) -> io::Result<()> {
    if answers.is_empty() {
        return writeln!(out, "Nothing is waiting.");
    }
    for (index, answer) in answers.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        print(out, answer)?;
    }
    Ok(())
}

fn print(out: &mut impl Write, answer: &Answer) -> io::Result<()> {
    let others = if answer.others > 0 { format!(" (and {} more)", answer.others) } else { String::new() };
    let verdict = match answer.cause {
        Some(cause) => format!("waits: {cause}"),
        None if answer.waiting => "waits".to_owned(),
        None => "is not waiting".to_owned(),
    };
    writeln!(out, "{}{others} {verdict}", answer.subject)?;
    // Events and statuses hold other people's text.
    let mut line = |label: &str, text: &str| writeln!(out, "  {label:<12} {}", text.replace(char::is_control, " "));
    line(if answer.cause.is_some() { "cause" } else { "state" }, &answer.message)?;
    answer.pool.iter().try_for_each(|pool| line("pool", pool))?;
    answer.reservation.iter().try_for_each(|reservation| line("reservation", reservation))?;
    if !answer.holders.is_empty() && !answer.message.contains("held by") {
        line("held by", &answer.holders.join(", "))?;
    }
    for evidence in answer.evidence.iter().take(MOST_EVIDENCE) {
        line("evidence", &format!("{} ({}): {}", evidence.source, evidence.reason, evidence.message))?;
    }
    answer.remedy.iter().try_for_each(|remedy| line("remedy", remedy))?;
    answer.notes.iter().try_for_each(|note| line("note", note))
}

//! `slicekeeper completions`: prints a completion script. kubectl takes no script, and asks at each Tab instead.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "slicekeeper", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub(super) struct Words {
    /// What follows `kubectl slicekeeper`; the last word is the unfinished one
    #[arg(last = true)]
    words: Vec<String>,
}

pub(super) fn answer_kubectl(Words { words }: &Words) -> anyhow::Result<ExitCode> {
    let candidates = candidates(words);
    // The last line is one of Cobra's directives: 0 lets the shell offer file names, and 4 does not.
    let directive = if candidates.is_empty() { ":0" } else { ":4" };
    writeln!(io::stdout(), "{}", [candidates, vec![directive.to_owned()]].concat().join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn candidates(words: &[String]) -> Vec<String> {
    let (unfinished, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let root = super::Cli::command();
    let command = before.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let arguments = || command.get_arguments().filter(|argument| !argument.is_hide_set());
    let values = |argument: &Arg| argument.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
    let awaits_value = |argument: &&Arg| {
        let spellings = [long(argument), argument.get_short().map(|short| format!("-{short}"))];
        argument.get_action().takes_values() && spellings.iter().flatten().any(|flag| Some(flag) == before.last())
    };
    let mut all: Vec<_> = match arguments().find(awaits_value) {
        Some(flag) => values(flag).collect(),
        None if unfinished.starts_with('-') => arguments().filter_map(long).collect(),
        None => {
            let commands = command.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name);
            commands.map(str::to_owned).chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    all.retain(|candidate| candidate.starts_with(unfinished));
    all
}

fn long(argument: &Arg) -> Option<String> {
    argument.get_long().map(|name| format!("--{name}"))
}

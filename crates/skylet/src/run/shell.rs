//! The shell that runs a user's script.
//!
//! Bash runs as an interactive shell, because that is the only way past the guard at the top of
//! most `.bashrc` files, also when a script sources its own `.bashrc` again halfway through. The
//! prelude takes back the side effects. The text reaches the shell in memory, never as an argument
//! or a file, so `pkill -f` cannot match it and no disk holds it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::environment::Environment;

/// A command that runs `script`, and the input that it needs. Both of the script's outputs go to the
/// command's standard output, and its standard error has only complaints about the missing terminal.
pub(super) fn command(script: &str, environment: &Environment) -> io::Result<(Command, File)> {
    let bash = environment.find_program("bash");
    let mut command = Command::new(bash.as_deref().unwrap_or("/bin/sh".as_ref()));
    environment.apply_to(&mut command);
    let text = if bash.is_some() {
        // With no name for it, bash neither reads nor shortens the user's history.
        command.args(["--norc", "--noediting", "-i"]).env("HISTFILE", "");
        for_bash(script, environment.pinned())
    } else {
        format!("exec </dev/null 2>&1; {script}\n")
    };
    let mut file = File::from(memfd_create("script", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    command.arg("/proc/self/fd/0");
    Ok((command, file))
}

fn for_bash<'a>(script: &str, pinned: impl Iterator<Item = &'a str>) -> String {
    let pinned: String = pinned
        .filter(|name| is_identifier(name))
        .map(|name| format!(" \"{name}=${name}\""))
        .collect();
    let prelude = [
        "exec </dev/null",
        // An interactive shell would ignore TERM, and go on to the next command.
        "trap 'enable exit; exit 143' TERM",
        &format!("_sky_pinned=(\"PWD=$PWD\"{pinned})"),
        // A `.bashrc` that ends in `exec zsh` must not replace the job.
        "enable -n exec exit",
        "if [ -r ~/.bashrc ]; then . ~/.bashrc >/dev/null; fi",
        "set +euxmH +o history",
        "enable exec exit",
        "export \"${_sky_pinned[@]}\"",
        "[ . -ef \"$PWD\" ] || builtin cd \"$PWD\"",
        "unset _sky_pinned HISTFILE",
        // Where these are aliases, they ask questions that nobody is there to answer. Making
        // them first is quicker than three complaints.
        "alias cp= mv= rm=; unalias cp mv rm",
        // The script is parsed at once, too early for it to turn this on itself.
        "shopt -s extglob",
        "exec 2>&1",
    ];
    // After `${NAME:?}` or a breach of `set -u`, an interactive shell drops only the current
    // command. The braces make that the whole script.
    format!("{}\n{{ :; {script}\n\n}}\n", prelude.join("; "))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

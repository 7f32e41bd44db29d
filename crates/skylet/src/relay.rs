//! `skylet relay`: runs the server's scripts on a machine that is no node, such as a login node.

use std::sync::Arc;
use std::{env, io};

use aloft_link::{ProcessShell, Relay};

/// Serves standard input and output. Scripts get this process's variables.
pub(crate) async fn run() -> io::Result<()> {
    let shell = ProcessShell::local().envs(env::vars_os());
    let shell = shell.envs([(Relay::AGENT_VARIABLE, aloft_link::own_program()?)]);
    Relay::serve(tokio::io::join(tokio::io::stdin(), tokio::io::stdout()), Arc::new(shell)).await
}

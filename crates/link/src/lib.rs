//! The agent's protocol, and the transports that carry it.
//!
//! A provider supplies a [`Shell`]. [`Agent::connect`] uses it to put the agent on the node and
//! start it, and then speaks HTTP/2 over that same session. The agent answers with [`serve`].

mod agent;
mod binaries;
mod bootstrap;
mod copy;
mod error;
pub mod layout;
mod own_program;
mod pipe;
mod process;
pub mod protocol;
mod quote;
mod relay;
mod results;
mod routes;
mod serve;
mod shell;
mod stderr;
mod tail;
mod tuning;
mod tunnel;

pub use agent::{Agent, LogStream};
pub use axum::http::Method;
pub use binaries::{AgentBinaries, AgentBinary};
pub use bootstrap::{AgentProcess, run_agent};
pub use error::LinkError;
pub use own_program::own_program;
pub use pipe::Pipe;
pub use process::{Delivery, ProcessShell};
pub use quote::{quote, quote_path};
pub use relay::Relay;
pub use serve::{accept_pipe, serve};
pub use shell::{Access, Duplex, Say, Session, Shell};
pub use tail::start_of_tail;
pub use tunnel::{Tunnel, accept_tunnel};

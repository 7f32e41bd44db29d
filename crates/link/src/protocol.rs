//! What the server says to an agent: JSON over HTTP/2.
//!
//! | Route | Body | Reply |
//! |---|---|---|
//! | `GET /hello` | | [`Hello`] |
//! | `POST /join` | [`Join`] | [`Identity`] |
//! | `PUT /config` | [`NodeConfig`] | |
//! | `PUT /autostop` | [`IdlePolicy`] | |
//! | `PUT /deadline` | [`Deadline`], or null | |
//! | `GET /status` | query [`StatusQuery`] | [`NodeStatus`] |
//! | `GET /usage` | query [`UsageQuery`] | [`Usage`] |
//! | `POST /halt` | [`HaltEvent`] | once the hooks have run and every process has ended |
//! | `POST /jobs` | [`JobSpec`] | [`Receipt`] |
//! | `POST /jobs/cancel` | [`Cancel`] | the ids that were cancelled |
//! | `GET /jobs/{id}/log` | query [`LogQuery`] | bytes; the header [`LOG_OFFSET`] says where they begin |
//! | `GET /jobs/{id}/results` | query [`LogQuery`] | a tar archive, from the offset on |
//! | `DELETE /jobs/{id}/results` | | once the head has let go of that archive |
//! | `GET /files` | query [`FilesQuery`] | a tar archive, from the offset in [`LOG_OFFSET`] |
//! | `GET /hooks/log` | query [`HookLogQuery`] | bytes |
//! | `POST /sync` | a stream, both ways | the conversation of `aloft-sync` |
//! | `POST /copy` | a line of [`CopyOrder`] | lines of [`CopyNews`] |
//! | `POST /ssh` | a stream, both ways | the agent's SSH server |
//! | `POST /tunnel` | query `port` or `socket`, and a stream, both ways | a connection to that [`Target`] |
//!
//! Every call can be repeated safely. A refusal is a status of 400 or more with a [`Refusal`].
//! Fields may be added when they have a default; any other change raises [`VERSION`].

mod bucket;
mod copy;
pub mod host;
mod job;
mod mount;
mod node;
mod results;
mod usage;

pub use bucket::*;
pub use copy::*;
pub use job::*;
pub use mount::*;
pub use node::*;
pub use results::*;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
pub use usage::*;

/// The version of this protocol.
pub const VERSION: u32 = 1;

/// The reply header that gives the offset of a log stream's first byte.
pub const LOG_OFFSET: &str = "aloft-log-offset";

/// Where on a node a tunnel leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// A TCP port of the loopback interface.
    Port(u16),
    /// A Unix socket. A path that is relative or begins with `~/` is under the node's HOME.
    Socket(String),
}

/// An agent's reason for not doing what it was asked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// No such job or log.
    NotFound,
    /// The request can never succeed on this cluster.
    Invalid,
    /// The node has halted or is halting, and takes no new work.
    Halted,
    /// The node failed at it, for instance with a full disk.
    #[serde(other)]
    Failed,
}

/// Text that crosses a link but stays out of `Debug` output.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<SecretString> for Secret {
    fn from(value: SecretString) -> Self {
        Self(value)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

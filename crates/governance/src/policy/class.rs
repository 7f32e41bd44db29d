//! A policy that is a Python class. It gets a process of its own for each request.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use aloft_spec::resolve_path;
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};

use super::{Policy, Refusal};

const RUNNER: &str = include_str!("runner.py");
const PATIENCE: Duration = Duration::from_secs(60);

/// Importing SkyPilot takes seconds of CPU, and much memory.
static RUNNING: Semaphore = Semaphore::const_new(4);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Replies(Vec<String>),
    Rejected(String),
    Failed(String),
}

pub(super) async fn ask(policy: &Policy, requests: &[String]) -> Result<Vec<String>, Refusal> {
    let _turn = RUNNING.acquire().await;
    let program = aloft_link::own_program().unwrap_or_default();
    let python = interpreter(policy, &program);
    let unusable = |error| Refusal::Failed(format!("cannot run `{}`: {error}", python.display()));
    let mut command = Command::new(&python);
    command.args(["-c", RUNNER]).current_dir("/").env("ALOFT_SKY", &program).kill_on_drop(true);
    // SkyPilot checks its config on import, and would refuse the keys that only Aloft has.
    command.envs([("SKYPILOT_CONFIG", "/dev/null"), ("SKYPILOT_DISABLE_USAGE_COLLECTION", "1")]);
    command.env_remove("SKYPILOT_DB_CONNECTION_URI");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(unusable)?;

    let folder = policy.home.join(".sky/policies").to_string_lossy().into_owned();
    let question = json!({"class": policy.location, "folder": folder, "requests": requests});
    let input = child.stdin.take();
    let send = async move {
        if let Some(mut input) = input {
            // If it has gone, its status says more than a broken pipe does.
            let _ = input.write_all(question.to_string().as_bytes()).await;
        }
    };
    let exchange = async { tokio::join!(send, child.wait_with_output()).1 };
    let late = |_| Refusal::Failed(format!("it did not answer in {} seconds", PATIENCE.as_secs()));
    let output = tokio::time::timeout(PATIENCE, exchange).await.map_err(late)?.map_err(unusable)?;
    let last_line =
        String::from_utf8_lossy(&output.stdout).lines().last().map(serde_json::from_str);
    match last_line {
        Some(Ok(Answer::Replies(replies))) => Ok(replies),
        Some(Ok(Answer::Rejected(reason))) => Err(Refusal::Rejected(reason)),
        Some(Ok(Answer::Failed(reason))) => Err(Refusal::Failed(reason)),
        _ => Err(Refusal::Failed(format!("Python ended without an answer ({})", output.status))),
    }
}

/// The one that is named, or that of the environment in which `sky` is installed, or any.
fn interpreter(policy: &Policy, program: &Path) -> PathBuf {
    match &policy.python {
        Some(path) if path.contains('/') => resolve_path(path, &policy.home, &policy.home),
        Some(name) => name.into(),
        None => Some(program.with_file_name("python3"))
            .filter(|beside| beside.exists())
            .unwrap_or_else(|| "python3".into()),
    }
}

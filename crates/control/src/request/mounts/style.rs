//! From a mount as a task writes it to what rclone is told. No I/O.

use std::collections::BTreeMap;

use aloft_api::{ApiError, ErrorCode};
use aloft_link::protocol::MountStyle;
use aloft_spec::{CachePreset, Config, StorageMode, StorageMount, StorageSource, StoreKind, Task};
use serde_json::Value;

use crate::Result;

const SIZES: [&str; 4] =
    ["buffer_size", "vfs_cache_max_size", "vfs_read_ahead", "vfs_read_chunk_size"];
const WRITE_BACK: &str = "vfs_write_back";
const DURATIONS: [&str; 2] = ["vfs_cache_max_age", WRITE_BACK];

/// Refuses the mounts that no node could make.
pub(crate) fn check(task: &Task) -> Result<()> {
    for (target, mount) in task.storage_mounts.iter().filter(|(_, mount)| is_mounted(mount)) {
        check_store(target, mount)?;
        style(mount, &Config::default())?;
    }
    Ok(())
}

/// Asks for nodes with FUSE if the task mounts anything.
pub(crate) fn require_fuse(task: &mut Task) {
    if task.storage_mounts.values().any(is_mounted) {
        task.resources.alternatives.iter_mut().for_each(|it| it.requires_fuse = true);
    }
}

fn is_mounted(mount: &StorageMount) -> bool {
    mount.mode != StorageMode::Copy && mount.store != Some(StoreKind::Volume)
}

fn check_store(target: &str, mount: &StorageMount) -> Result<()> {
    let store = match &mount.source {
        Some(StorageSource::Url(url)) => mount.store.or(StoreKind::of_url(url)),
        _ => mount.store,
    };
    let (message, hint) = if store == Some(StoreKind::HuggingFace) {
        let message =
            format!("Hugging Face cannot be mounted at `{target}`: rclone does not serve it");
        (message, "Add `mode: COPY`")
    } else if mount.config.get::<Value>(&["mount", "hf_mount_args"])?.is_some() {
        (format!("`hf_mount_args` has no meaning for the mount at `{target}`"), "Remove it")
    } else {
        return Ok(());
    };
    Err(ApiError::new(ErrorCode::NotSupported, message).with_hint(hint).into())
}

/// Whether nodes only read the bucket.
pub(crate) fn is_read_only(mount: &StorageMount) -> bool {
    let set = |section| mount.config.get(&[section, "read_only"]).ok().flatten();
    let by_preset = matches!(
        mount.preset,
        Some(CachePreset::CheckpointReadOnly | CachePreset::DatasetReadOnly)
    );
    set("mount_cached").or_else(|| set("mount")).unwrap_or(by_preset)
}

/// The mount's own settings win over its preset's, and those over the user's `config`.
pub(super) fn style(mount: &StorageMount, config: &Config) -> Result<MountStyle> {
    let cached = mount.mode == StorageMode::MountCached;
    let mut tuning = BTreeMap::new();
    if cached && config.get(&["data", "mount_cached", "sequential_upload"])? == Some(true) {
        tuning.insert("transfers".to_owned(), "1".to_owned());
    }
    let preset = mount.preset.map(preset).unwrap_or_default();
    tuning.extend(preset.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
    let own: Option<BTreeMap<String, Value>> = mount.config.get(&["mount_cached"])?;
    for (key, value) in own.into_iter().flatten() {
        let value = match value {
            Value::String(text) => checked(&key, text.trim())?,
            Value::Number(number) => number.to_string(),
            _ => continue,
        };
        tuning.insert(key, value);
    }
    Ok(MountStyle { read_only: is_read_only(mount), cached, tuning })
}

fn preset(preset: CachePreset) -> &'static [(&'static str, &'static str)] {
    const STREAMS: &str = "vfs_read_chunk_streams";
    const CHUNK: &str = "vfs_read_chunk_size";
    match preset {
        CachePreset::CheckpointReadOnly => &[(STREAMS, "16"), (CHUNK, "32M")],
        CachePreset::CheckpointReadWrite => &[(STREAMS, "16"), (CHUNK, "32M"), ("transfers", "8")],
        CachePreset::DatasetReadOnly => &[(STREAMS, "0"), (CHUNK, "8M")],
        CachePreset::DatasetReadWrite => &[(STREAMS, "0"), (CHUNK, "8M"), ("transfers", "16")],
    }
}

fn checked(key: &str, text: &str) -> Result<String> {
    let example = match key {
        _ if SIZES.contains(&key) && !is_size(text) => "a size such as `512M` or `20G`",
        _ if DURATIONS.contains(&key) && !is_duration(text) => "a time such as `5s` or `1h30m`",
        // With no delay at all, rclone would not retry a failed upload.
        WRITE_BACK if !text.contains(|c| matches!(c, '1'..='9')) => return Ok("100ms".to_owned()),
        _ => return Ok(text.to_owned()),
    };
    let error = ApiError::new(ErrorCode::Invalid, format!("`{key}` cannot be `{text}`"));
    Err(error.with_hint(format!("Give {example}")).into())
}

/// What follows the number that `text` begins with.
fn after_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    text[..text.len() - rest.len()].parse::<f64>().ok().map(|_| rest)
}

fn is_size(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let is_unit = |unit: &str| match unit.strip_prefix(['k', 'm', 'g', 't', 'p']) {
        Some(rest) => matches!(rest, "" | "i" | "ib"),
        None => matches!(unit, "" | "b"),
    };
    text == "off" || after_number(&text).is_some_and(is_unit)
}

/// Days and longer units stand alone; shorter ones can be strung together.
fn is_duration(text: &str) -> bool {
    fn is_string_of_units(text: &str) -> bool {
        let after_unit = |rest| {
            ["ns", "us", "ms", "s", "m", "h"].iter().find_map(|unit| str::strip_prefix(rest, unit))
        };
        let rest = after_number(text).and_then(after_unit);
        rest.is_some_and(|rest| rest.is_empty() || is_string_of_units(rest))
    }
    matches!(after_number(text), Some("" | "d" | "w" | "M" | "y")) || is_string_of_units(text)
}

#[cfg(test)]
mod tests {
    use aloft_spec::{Overrides, TaskSource};

    use super::*;

    fn task(mount: &str) -> Task {
        let text = format!("file_mounts: {{/data: {{source: 's3://bucket', {mount}}}}}");
        let source = TaskSource::from_command("", "/", Overrides::default());
        TaskSource { yaml: text, ..source }.load().unwrap().dag.into_single_task().unwrap()
    }

    /// Whether it is read-only, and its settings in one line.
    fn settings(mount: &str, config: &str) -> (bool, String) {
        let config = Config::parse("config.yaml", config).unwrap();
        let style = style(&task(mount).storage_mounts["/data"], &config).unwrap();
        let words: Vec<_> =
            style.tuning.iter().map(|(key, value)| format!("{key}={value}")).collect();
        (style.read_only, words.join(" ").replace("vfs_read_chunk_", ""))
    }

    #[test]
    fn a_mounts_settings_win_over_its_preset_and_that_over_the_config() {
        let sequential = "data: {mount_cached: {sequential_upload: true}}";
        for (rest, read_only, expected) in [
            ("", false, "transfers=1"),
            ("type: MODEL_CHECKPOINT_RO", true, "transfers=1 size=32M streams=16"),
            ("type: MODEL_CHECKPOINT_RW", false, "transfers=8 size=32M streams=16"),
            ("type: DATASET_RW", false, "transfers=16 size=8M streams=0"),
            (
                "type: DATASET_RO, config: {mount_cached: {read_only: false, transfers: 2, vfs_write_back: 0s}}",
                false,
                "transfers=2 size=8M streams=0 vfs_write_back=100ms",
            ),
        ] {
            let found = settings(&format!("mode: MOUNT_CACHED, {rest}"), sequential);
            assert_eq!(found, (read_only, expected.to_owned()), "{rest}");
        }
        assert_eq!(
            settings("config: {mount: {read_only: true}}", sequential),
            (true, String::new())
        );
    }

    #[test]
    fn only_a_task_that_mounts_asks_for_fuse() {
        for (mode, expected) in [("COPY", false), ("MOUNT", true), ("MOUNT_CACHED", true)] {
            let mut task = task(&format!("mode: {mode}"));
            check(&task).unwrap();
            require_fuse(&mut task);
            assert_eq!(task.resources.alternatives[0].requires_fuse, expected, "{mode}");
        }
        let error = check(&task("config: {mount: {hf_mount_args: [-v]}}")).unwrap_err();
        assert!(error.to_string().contains("`hf_mount_args`"), "{error}");
    }

    #[test]
    fn sizes_and_times_are_those_that_rclone_reads() {
        assert!(["64M", "1.5g", "10GiB", "512", "off"].into_iter().all(is_size));
        assert!(!["", "G", "10GB", "1 G", "-1", "1é"].into_iter().any(is_size));
        assert!(["5s", "1h30m", "100ms", "2d", "30"].into_iter().all(is_duration));
        assert!(!["", "s", "1d2h", "5 s", "1m30"].into_iter().any(is_duration));
    }
}

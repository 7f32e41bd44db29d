//! Every claim is checked on SQLite and on PostgreSQL.
#![allow(clippy::unwrap_used)]

mod managed;
mod replicas;
mod transfer;

use aloft_store::{ClusterRow, JobBacklog, RequestFilter, SealKey, Store, StoreError, Subject};
use managed::*;

type Row = ClusterRow<String, String>;

fn key(dir: &tempfile::TempDir) -> SealKey {
    SealKey::load_or_create(&dir.path().join("key")).unwrap()
}

macro_rules! on_both_databases {
    ($($claim:ident),* $(,)?) => {$(
        mod $claim {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                let dir = tempfile::tempdir().unwrap();
                let path = dir.path().join("odd ?#% name.db");
                $claim(Store::open_sqlite(&path, key(&dir)).await.unwrap()).await;
                assert!(path.metadata().unwrap().len() > 0);
            }

            #[tokio::test]
            async fn postgres() {
                let Some(url) = aloft_testbed::postgres() else { return };
                let dir = tempfile::tempdir().unwrap();
                let open = || Store::open_postgres(&url, key(&dir));
                let (first, second) = tokio::join!(open(), open());
                second.unwrap().close().await;
                $claim(first.unwrap()).await;
            }
        }
    )*};
}

on_both_databases!(
    a_removed_cluster_frees_its_name_and_keeps_its_row,
    a_request_is_stored_once_and_finishes_once,
    requests_are_found_by_literal_prefix,
    events_resume_after_a_sequence_number,
    the_backlog_follows_jobs_to_the_archive,
    results_outlive_their_cluster_and_are_found_by_its_name,
    the_first_setting_stays,
    a_buckets_context_outlasts_changes_to_its_record,
    managed_jobs_are_found_by_each_filter,
    a_source_is_spent_with_its_last_managed_job,
    a_fleet_is_changed_only_by_who_read_it_last,
    a_volumes_name_is_taken_until_its_row_goes,
    an_account_is_dropped_once_it_is_out_of_use,
    a_burst_of_writers_meets_no_lock,
    callers_that_wait_for_the_disk_at_once_never_hold_each_other_up,
);

fn cluster(id: &str, name: &str) -> Row {
    let (id, name) = (id.into(), name.into());
    Row {
        id,
        name,
        created_at: 1 << 41,
        removed_at: None,
        wanted: "up".into(),
        state: "new".into(),
    }
}

async fn a_removed_cluster_frees_its_name_and_keeps_its_row(store: Store) {
    assert!(store.insert_cluster(&cluster("1", "dev"), None, &"profile").await.unwrap());
    assert!(!store.insert_cluster(&cluster("2", "dev"), None, &"profile").await.unwrap());
    assert_eq!(store.cluster_context("1").await.unwrap(), Some("profile".to_owned()));

    store.remove_cluster("1", &"gone", 7).await.unwrap();
    assert!(!store.set_cluster_wanted("1", &"stopped").await.unwrap());
    assert!(store.insert_cluster(&cluster("2", "dev"), None, &"profile").await.unwrap());

    assert_eq!(store.clusters().await.unwrap(), [cluster("2", "dev")]);
    assert_eq!(store.cluster_by_name("dev").await.unwrap(), Some(cluster("2", "dev")));
    assert_eq!(store.clusters_since::<String, String>(7).await.unwrap().len(), 2);
    assert_eq!(store.clusters_since(8).await.unwrap(), [cluster("2", "dev")]);
    let removed = Row { removed_at: Some(7), state: "gone".into(), ..cluster("1", "dev") };
    assert_eq!(store.cluster_by_id("1").await.unwrap(), Some(removed));
    assert_eq!(store.cluster_context::<String>("1").await.unwrap(), None);
}

async fn a_request_is_stored_once_and_finishes_once(store: Store) {
    assert!(store.insert_request("a", None, "default", &"pending", &"body").await.unwrap());
    assert!(!store.insert_request("a", None, "default", &"other", &"other").await.unwrap());
    store.set_request_checkpoint("a", &"half").await.unwrap();
    assert_eq!(store.request_checkpoint::<String>("a").await.unwrap().as_deref(), Some("half"));
    store.clear_request_checkpoint("a").await.unwrap();
    assert!(!store.has_request_checkpoint("a").await.unwrap());
    assert_eq!(store.request_body("a").await.unwrap(), Some("body".to_owned()));

    store.finish_request("a", &"succeeded", 10).await.unwrap();
    store.finish_request("a", &"cancelled", 11).await.unwrap();
    store.update_request("a", &"running").await.unwrap();
    store.prune_requests(10).await.unwrap();
    assert_eq!(store.request("a").await.unwrap(), Some("succeeded".to_owned()));
    assert_eq!(store.request_body::<String>("a").await.unwrap(), None);

    store.prune_requests(11).await.unwrap();
    assert_eq!(store.request::<String>("a").await.unwrap(), None);
}

async fn requests_are_found_by_literal_prefix(store: Store) {
    for (id, cluster) in [("ab", Some("x")), ("ac", Some("y")), ("b", None)] {
        store.insert_request(id, cluster, "default", &id, &()).await.unwrap();
    }
    store.finish_request("ac", &"ac", 1).await.unwrap();
    let all = RequestFilter { include_finished: true, ..RequestFilter::default() };
    let found = async |filter| store.requests::<String>(filter).await.unwrap();

    assert_eq!(found(RequestFilter::default()).await, ["b", "ab"]);
    assert_eq!(found(RequestFilter { id_prefix: "a", ..all }).await, ["ac", "ab"]);
    assert_eq!(found(RequestFilter { id_prefix: "%", ..all }).await, [""; 0]);
    assert_eq!(found(RequestFilter { cluster_name: Some("y"), ..all }).await, ["ac"]);
    assert_eq!(found(RequestFilter { limit: Some(1), ..all }).await, ["b"]);
}

async fn events_resume_after_a_sequence_number(store: Store) {
    let both = Subject { cluster_id: Some("c".into()), request_id: Some("r".into()) };
    let request = Subject { cluster_id: None, ..both.clone() };
    store.append_events(&[(request, 1, "nul\0 byte"), (both, 2, "second")]).await.unwrap();

    let events = store.request_events::<String>("r", 0).await.unwrap();
    assert_eq!(events[0].record, "nul\0 byte");
    assert_eq!(store.request_events("r", events[0].sequence).await.unwrap(), events[1..]);
    assert_eq!(store.cluster_events("c").await.unwrap(), events[1..]);
    store.prune_events(2).await.unwrap();
    assert_eq!(store.request_events("r", 0).await.unwrap(), events[1..]);
}

async fn the_backlog_follows_jobs_to_the_archive(store: Store) {
    use aloft_store::JobStage::{Archived, Finished, Unfinished};
    store.put_jobs("c", &[(1, Unfinished, "running"), (2, Unfinished, "pending")]).await.unwrap();
    store.put_jobs("c", &[(1, Finished, "failed")]).await.unwrap();
    let backlog = JobBacklog { unfinished: vec![2], unarchived: vec![1] };
    assert_eq!(store.job_backlog("c").await.unwrap(), backlog);

    store.mark_log_archived("c", 1).await.unwrap();
    assert_eq!(store.job_backlog("c").await.unwrap(), JobBacklog { unarchived: vec![], ..backlog });
    assert_eq!(store.jobs::<String>("c").await.unwrap(), ["failed", "pending"]);
    assert_eq!(store.job("c", None).await.unwrap(), Some("pending".to_owned()));
    assert_eq!(store.job::<String>("c", Some(u64::MAX)).await.unwrap(), None);

    store.put_jobs("c", &[(1, Finished, "failed"), (2, Archived, "short")]).await.unwrap();
    assert_eq!(store.job_backlog("c").await.unwrap(), JobBacklog::default());
    store.put_jobs("c", &[(2, Unfinished, "older word")]).await.unwrap();
    assert_eq!(store.jobs::<String>("c").await.unwrap(), ["failed", "short"]);

    store.insert_cluster(&cluster("c", "dev"), None, &"profile").await.unwrap();
    store.put_jobs("c", &[(3, Unfinished, "running"), (4, Unfinished, "running")]).await.unwrap();
    store.expect_job("c", 3, Unfinished, &"pending").await.unwrap();
    store.expect_job("c", 4, Archived, &"done").await.unwrap();
    assert_eq!(store.jobs::<String>("c").await.unwrap()[2..], ["running", "done"]);
    assert_eq!(store.job_backlog("c").await.unwrap().unfinished, [3]);
}

async fn an_account_is_dropped_once_it_is_out_of_use(store: Store) {
    for (id, access, used_at) in [("a", "old", 1), ("b", "stale", 2), ("a", "new", 5)] {
        store.put_account(id, &access, used_at).await.unwrap();
    }
    assert_eq!(store.recent_accounts::<String>(3).await.unwrap(), ["new"]);
    assert_eq!(store.recent_accounts::<String>(0).await.unwrap(), ["new"]);
}

async fn results_outlive_their_cluster_and_are_found_by_its_name(store: Store) {
    use aloft_store::{ResultsFilter, ResultsRow};
    let row = |id: &str, created_at, record: &str| ResultsRow {
        id: id.into(),
        cluster_id: format!("c{created_at}"),
        cluster_name: "train".into(),
        job_id: None,
        created_at,
        record: record.to_owned(),
    };
    for row in [row("a", 1, "old"), row("b", 2, "new"), row("a", 3, "repeated")] {
        store.insert_results(&row).await.unwrap();
    }
    store.set_results_job("b", 7).await.unwrap();
    store.update_results("b", &"kept").await.unwrap();
    store.remove_cluster("c2", &"gone", 9).await.unwrap();
    let both = [ResultsRow { job_id: Some(7), ..row("b", 2, "kept") }, row("a", 1, "old")];
    assert_eq!(store.results(ResultsFilter::ClusterName("train")).await.unwrap(), both);
    assert_eq!(store.results(ResultsFilter::ClusterId("c2")).await.unwrap(), both[..1]);
    assert_eq!(store.results(ResultsFilter::Id("a")).await.unwrap(), both[1..]);
    store.remove_results("b").await.unwrap();
    assert_eq!(store.results(ResultsFilter::All).await.unwrap(), both[1..]);
}

async fn a_fleet_is_changed_only_by_who_read_it_last(store: Store) {
    let edition = |id| store.fleet_edition::<String>(id);
    assert!(store.insert_fleet("f1", "web", &"new", &"v1").await.unwrap());
    assert!(!store.insert_fleet("f2", "web", &"other", &"v1").await.unwrap());
    assert_eq!(edition("f2").await.unwrap(), None);

    let (_, revision) = store.fleet::<String>("web").await.unwrap().unwrap();
    assert!(store.update_fleet("f1", revision, &"first").await.unwrap());
    assert!(!store.update_fleet("f1", revision, &"late").await.unwrap());
    assert_eq!(store.fleets::<String>().await.unwrap(), ["first"]);

    store.put_fleet_edition("f1", "e2", &"draft").await.unwrap();
    store.put_fleet_edition("f1", "e2", &"v2").await.unwrap();
    store.remove_fleet_edition("f1").await.unwrap();
    assert_eq!(edition("f1").await.unwrap(), None);
    assert_eq!(edition("e2").await.unwrap().as_deref(), Some("v2"));

    store.remove_fleet("f1").await.unwrap();
    store.put_fleet_edition("f1", "e3", &"orphan").await.unwrap();
    assert_eq!((edition("e2").await.unwrap(), edition("e3").await.unwrap()), (None, None));
    assert!(store.insert_fleet("f2", "web", &"other", &"v1").await.unwrap());
}

async fn the_first_setting_stays(store: Store) {
    assert_eq!(store.setting("installation", "first").await.unwrap(), "first");
    assert_eq!(store.setting("installation", "second").await.unwrap(), "first");
}

async fn callers_that_wait_for_the_disk_at_once_never_hold_each_other_up(store: Store) {
    let mut waits = tokio::task::JoinSet::new();
    for store in vec![store; 20] {
        waits.spawn(async move { store.settle().await.and(store.drain().await) });
    }
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), waits.join_all()).await;
    assert!(ended.unwrap().iter().all(Result::is_ok));
}

async fn a_burst_of_writers_meets_no_lock(store: Store) {
    let mut writers = tokio::task::JoinSet::new();
    for number in 0..200 {
        let store = store.clone();
        writers.spawn(async move {
            store.put_jobs("c", &[(number, aloft_store::JobStage::Unfinished, number)]).await?;
            store.jobs::<u64>("c").await
        });
    }
    assert!(writers.join_all().await.iter().all(Result::is_ok));
    assert_eq!(store.jobs::<u64>("c").await.unwrap().len(), 200);
}

#[tokio::test]
async fn a_database_from_a_later_release_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state.db");
    Store::open_sqlite(&path, key(&dir)).await.unwrap().close().await;
    let later = rusqlite::Connection::open(&path).unwrap();
    later.execute_batch("INSERT INTO migrations VALUES (999)").unwrap();

    let opened = Store::open_sqlite(&path, key(&dir)).await;
    assert!(matches!(opened, Err(StoreError::TooNew { found: 999, .. })));
}

async fn a_volumes_name_is_taken_until_its_row_goes(store: Store) {
    assert!(store.insert_volume("1", "data", &"creating").await.unwrap());
    assert!(!store.insert_volume("2", "data", &"other").await.unwrap());
    store.update_volume("1", &"made").await.unwrap();
    assert_eq!(store.volumes::<String>().await.unwrap(), ["made"]);

    store.remove_volume("1").await.unwrap();
    assert!(store.insert_volume("2", "data", &"other").await.unwrap());
    store.update_volume("1", &"late").await.unwrap();
    assert_eq!(store.volume::<String>("data").await.unwrap().unwrap(), "other");
}

async fn a_buckets_context_outlasts_changes_to_its_record(store: Store) {
    store.put_bucket("s3://b", &"asked", &"old keys").await.unwrap();
    store.put_bucket("s3://b", &"made", &"new keys").await.unwrap();
    store.update_bucket("s3://b", &"filled").await.unwrap();
    assert_eq!(store.buckets::<String>().await.unwrap(), ["filled"]);
    assert_eq!(store.bucket_context::<String>("s3://b").await.unwrap().unwrap(), "new keys");

    store.remove_bucket("s3://b").await.unwrap();
    store.update_bucket("s3://b", &"late").await.unwrap();
    assert_eq!(store.bucket::<String>("s3://b").await.unwrap(), None);
}

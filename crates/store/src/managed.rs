//! Managed jobs. A job's controller alone writes its record, and requests alone its cancellation.

use std::collections::BTreeSet;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Result, Store, decode, encode,
    sql::{self, Durable},
};

/// The columns that never change.
#[derive(Debug, Clone, Copy, Default)]
pub struct ManagedOrigin<'a> {
    /// `None` takes the next ids.
    pub first_id: Option<u64>,
    /// The request that submitted it, along with its copies.
    pub request_id: &'a str,
    pub user_id: &'a str,
    pub workspace: &'a str,
    pub name: &'a str,
    pub submitted_at: i64,
    /// The job group that it has joined.
    pub group_id: Option<u64>,
    pub pool: Option<&'a str>,
}

/// The columns that follow the record.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManagedStanding {
    pub status: String,
    /// The status is final.
    pub finished: bool,
    /// Nothing is left to clear up.
    pub done: bool,
    /// The cloud, region and zone of each task that has had a place.
    pub places: Vec<[String; 3]>,
}

/// Whatever is set must match.
#[derive(Debug, Clone, Default)]
pub struct ManagedFilter<'a> {
    pub id: Option<u64>,
    pub request_id: Option<&'a str>,
    pub user_id: Option<&'a str>,
    pub workspaces: Option<&'a BTreeSet<String>>,
    pub name: Option<&'a str>,
    /// A part of the name, in any letter case.
    pub search: Option<&'a str>,
    pub group_id: Option<u64>,
    pub pool: Option<&'a str>,
    pub unfinished: bool,
    pub undone: bool,
    /// Any of these, if there are any.
    pub statuses: Vec<String>,
    /// A cloud, a region and a zone, in any letter case.
    pub place: [Option<String>; 3],
    pub submitted_after: Option<i64>,
    pub submitted_before: Option<i64>,
    /// A column to order by before the id.
    pub sort: Option<&'static str>,
    pub ascending: bool,
    pub limit: Option<u32>,
    pub offset: u32,
}

impl ManagedFilter<'_> {
    /// What follows `FROM`, and the texts to bind. Only the conditions in use are written, since
    /// one that may be switched off keeps the database from its indexes.
    fn render(&self) -> (String, Vec<String>) {
        let (mut conditions, mut texts) = (vec!["1 = 1".to_owned()], Vec::new());
        let mut bind = |text: &str| {
            texts.push(text.to_owned());
            format!("${}", texts.len())
        };
        let named = [
            ("request_id", self.request_id),
            ("user_id", self.user_id),
            ("name", self.name),
            ("pool", self.pool),
        ];
        for (column, text) in named {
            conditions.extend(text.map(|text| format!("{column} = {}", bind(text))));
        }
        if let Some(names) = self.workspaces {
            let names: String = names.iter().map(|name| format!(", {}", bind(name))).collect();
            conditions.push(format!("workspace IN (''{names})"));
        }
        if let Some(part) = self.search {
            let pattern = format!("%{}%", literal_pattern(&part.to_lowercase()));
            conditions.push(format!("lower(name) LIKE {} ESCAPE '!'", bind(&pattern)));
        }
        if !self.statuses.is_empty() {
            let statuses: Vec<_> = self.statuses.iter().map(|status| bind(status)).collect();
            conditions.push(format!("status IN ({})", statuses.join(", ")));
        }
        if self.place.iter().any(Option::is_some) {
            let part = |part: &Option<String>| part.as_deref().map_or("%".into(), literal_pattern);
            let pattern = format!("%{}%", place_text(self.place.each_ref().map(part)));
            conditions.push(format!("places LIKE {} ESCAPE '!'", bind(&pattern)));
        }
        let numbered = [
            ("id =", self.id.map(u64::cast_signed)),
            ("group_id =", self.group_id.map(u64::cast_signed)),
            ("finished =", self.unfinished.then_some(0)),
            ("done =", self.undone.then_some(0)),
            ("submitted_at >=", self.submitted_after),
            ("submitted_at <=", self.submitted_before),
        ];
        conditions
            .extend(numbered.iter().filter_map(|(test, it)| Some(format!("{test} {}", (*it)?))));
        (format!("managed_jobs WHERE {}", conditions.join(" AND ")), texts)
    }

    fn order(&self) -> String {
        let limit = self.limit.map_or(i64::MAX, i64::from);
        let way = if self.ascending { "ASC" } else { "DESC" };
        let first = self.sort.map(|column| format!("{column} {way}, ")).unwrap_or_default();
        format!("ORDER BY {first}id {way} LIMIT {limit} OFFSET {}", self.offset)
    }
}

fn literal_pattern(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

fn place_text([cloud, region, zone]: [String; 3]) -> String {
    format!("<{cloud}|{region}|{zone}>").to_lowercase()
}

impl Store {
    /// Stores a job for each record, all or none, and returns their ids in that order. `source` may
    /// hold secrets: it is sealed, and kept until the last of these jobs is done.
    pub async fn insert_managed_jobs<R: Serialize>(
        &self,
        origin: ManagedOrigin<'_>,
        status: &str,
        records: &[R],
        source: &impl Serialize,
    ) -> Result<Vec<u64>> {
        macro_rules! insert {
            ($column:literal, $mark:literal) => {
                sql::query(concat!(
                    "INSERT INTO managed_jobs (request_id, user_id, name, submitted_at, group_id, ",
                    "pool, status, record, workspace",
                    $column,
                    ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9",
                    $mark,
                    ") RETURNING id"
                ))
            };
        }
        let keep =
            sql::query("INSERT INTO managed_sources (request_id, sealed_source) VALUES ($1, $2)");
        let mut queries =
            vec![keep.bind(origin.request_id).bind(self.key.seal(origin.request_id, source)?)];
        for (index, record) in (0..).zip(records) {
            let given = origin.first_id.map(|first| first.saturating_add(index).cast_signed());
            let query = if given.is_some() { insert!(", id", ", $10") } else { insert!("", "") };
            let query = query
                .bind_all([origin.request_id, origin.user_id, origin.name])
                .bind_all([origin.submitted_at, origin.group_id.unwrap_or(0).cast_signed()])
                .bind_all([
                    origin.pool.unwrap_or_default(),
                    status,
                    &encode(record)?,
                    origin.workspace,
                ]);
            queries.push(query.bind_all(given));
        }
        let answers = self.database.commit(queries, Durable::Now).await?;
        answers.into_iter().skip(1).map(|answer| answer.one().map(i64::cast_unsigned)).collect()
    }

    /// A power cut may undo this, unless a request has been stored or [`Self::settle`] called since.
    pub async fn update_managed_job(
        &self,
        id: u64,
        standing: &ManagedStanding,
        record: &impl Serialize,
    ) -> Result<()> {
        sql::query(
            "UPDATE managed_jobs SET status = $1, finished = $2, done = $3, places = $4, record = $5
             WHERE id = $6",
        )
        .bind(standing.status.as_str())
        .bind(i64::from(standing.finished))
        .bind(i64::from(standing.done))
        .bind(standing.places.iter().cloned().map(place_text).collect::<String>())
        .bind(encode(record)?)
        .bind(id.cast_signed())
        .execute_in_order(&self.database).await
    }

    /// Ids and records, newest first.
    pub async fn managed_jobs<R: DeserializeOwned>(
        &self,
        filter: &ManagedFilter<'_>,
    ) -> Result<Vec<(u64, R)>> {
        let (from, texts) = filter.render();
        let query =
            sql::query(format!("SELECT id, record FROM {from} {}", filter.order())).bind_all(texts);
        let rows: Vec<(i64, String)> = query.fetch_all(&self.database).await?;
        rows.iter().map(|(id, record)| Ok((id.cast_unsigned(), decode(record)?))).collect()
    }

    /// Newest first.
    pub async fn managed_job_ids(&self, filter: &ManagedFilter<'_>) -> Result<Vec<u64>> {
        let (from, texts) = filter.render();
        let query = sql::query(format!("SELECT id FROM {from} {}", filter.order())).bind_all(texts);
        let ids: Vec<i64> = query.fetch_all(&self.database).await?;
        Ok(ids.into_iter().map(i64::cast_unsigned).collect())
    }

    /// How many jobs have each status.
    pub async fn count_managed_jobs(
        &self,
        filter: &ManagedFilter<'_>,
    ) -> Result<Vec<(String, u64)>> {
        let (from, texts) = filter.render();
        let query = sql::query(format!("SELECT status, COUNT(*) FROM {from} GROUP BY status"))
            .bind_all(texts);
        let counts: Vec<(String, i64)> = query.fetch_all(&self.database).await?;
        Ok(counts.into_iter().map(|(status, count)| (status, count.cast_unsigned())).collect())
    }

    /// Marks those of these jobs that have not finished, and returns their ids.
    pub async fn cancel_managed_jobs(&self, ids: &[u64], how: &impl Serialize) -> Result<Vec<u64>> {
        let how = encode(how)?;
        let mark = |id: &u64| {
            let query = "UPDATE managed_jobs SET cancellation = $1 WHERE id = $2 AND finished = 0";
            sql::query(query).bind(&how).bind(id.cast_signed())
        };
        let answers = self.database.commit(ids.iter().map(mark).collect(), Durable::Now).await?;
        let marked = ids.iter().zip(answers).filter(|(_, answer)| answer.changed == 1);
        Ok(marked.map(|(id, _)| *id).collect())
    }

    pub async fn managed_cancellation<C: DeserializeOwned>(&self, id: u64) -> Result<Option<C>> {
        let query =
            "SELECT cancellation FROM managed_jobs WHERE id = $1 AND cancellation IS NOT NULL";
        let how: Option<String> =
            sql::query(query).bind(id.cast_signed()).fetch_optional(&self.database).await?;
        how.as_deref().map(decode).transpose()
    }

    pub async fn managed_source<S: DeserializeOwned>(&self, request_id: &str) -> Result<Option<S>> {
        let query = "SELECT sealed_source FROM managed_sources WHERE request_id = $1";
        let sealed: Option<String> =
            sql::query(query).bind(request_id).fetch_optional(&self.database).await?;
        sealed.map(|sealed| self.key.open(request_id, &sealed)).transpose()
    }

    /// Whether one of the jobs that this request submitted is not done.
    pub async fn needs_managed_source(&self, request_id: &str) -> Result<bool> {
        let query = "SELECT id FROM managed_jobs WHERE request_id = $1 AND done = 0 LIMIT 1";
        let id: Option<i64> =
            sql::query(query).bind(request_id).fetch_optional(&self.database).await?;
        Ok(id.is_some())
    }

    /// The requests whose source is kept although all of their jobs are done.
    pub async fn spent_managed_sources(&self) -> Result<Vec<String>> {
        let query = "SELECT request_id FROM managed_sources WHERE NOT EXISTS (
            SELECT 1 FROM managed_jobs WHERE request_id = managed_sources.request_id AND done = 0)";
        sql::query(query).fetch_all(&self.database).await
    }

    pub async fn remove_managed_source(&self, request_id: &str) -> Result<()> {
        let query = sql::query("DELETE FROM managed_sources WHERE request_id = $1");
        query.bind(request_id).execute(&self.database).await?;
        Ok(())
    }
}

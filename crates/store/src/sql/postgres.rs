//! Statements on PostgreSQL.

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Either, PgExecutor, PgPool, Row as _,
    postgres::{PgArguments, PgRow},
};

use super::{Answer, Query, Row, Value};
use crate::Result;

pub(super) async fn run(query: Query, executor: impl PgExecutor<'_>) -> Result<Answer> {
    let (mut answer, mut news) =
        (Answer { changed: 0, rows: Vec::new() }, executor.fetch_many(statement(query)));
    while let Some(item) = news.try_next().await? {
        match item {
            Either::Left(done) => answer.changed += done.rows_affected(),
            Either::Right(found) => answer.rows.push(row(&found)?),
        }
    }
    Ok(answer)
}

pub(crate) fn statement(query: Query) -> sqlx::query::Query<'static, sqlx::Postgres, PgArguments> {
    let is_constant = query.is_constant();
    let bare = sqlx::query(AssertSqlSafe(query.sql.into_owned())).persistent(is_constant);
    query.values.into_iter().fold(bare, |statement, value| match value {
        Value::Number(number) => statement.bind(number),
        Value::Text(text) => statement.bind(text),
    })
}

pub(crate) fn row(found: &PgRow) -> Result<Row> {
    // A column that holds no numbers refuses to be read as one.
    let value = |index| {
        found.try_get(index).map(Value::Number).or_else(|_| found.try_get(index).map(Value::Text))
    };
    Ok((0..found.len()).map(value).collect::<sqlx::Result<_>>()?)
}

pub(super) async fn commit(queries: Vec<Query>, pool: &PgPool) -> Result<Vec<Answer>> {
    let queries = match <[Query; 1]>::try_from(queries) {
        Ok([query]) => return Ok(vec![run(query, pool).await?]),
        Err(queries) => queries,
    };
    let (mut transaction, mut answers) = (pool.begin().await?, Vec::new());
    for query in queries {
        answers.push(run(query, &mut *transaction).await?);
    }
    transaction.commit().await?;
    Ok(answers)
}

/// A connection returns to its pool only when its last statement has ended.
pub(super) async fn drain(pool: &PgPool) -> Result<()> {
    let mut idle = Vec::new();
    for _ in 0..pool.options().get_max_connections() {
        idle.push(pool.acquire().await?);
    }
    Ok(())
}

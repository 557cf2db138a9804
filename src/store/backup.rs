//! Copies the whole database out, and into another.
//!
//! Tables, sequences and keys are read from Postgres's catalog, so a migration needs no change here. A backup holds rows
//! alone: the migrations that it names make its schema again, and later ones then run over the rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::migrate::Migrate;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};

use super::schema::{self, MIGRATOR};

/// How many bytes of rows are held at once, unless one row is larger.
const BATCH: usize = 8 << 20;

/// What a backup is of.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub taken_at: DateTime<Utc>,
    /// A node was at work, so more has happened since.
    pub was_running: bool,
    /// The checksum of each.
    migrations: BTreeMap<i64, String>,
    /// The last value of each that has had one.
    sequences: BTreeMap<String, i64>,
    pub tables: BTreeSet<String>,
}

/// The database as it was at one moment, however nodes go on.
pub struct Snapshot {
    db: PgConnection,
}

impl Snapshot {
    /// Migrates nothing, so a newer Steward can back up what it is about to upgrade.
    pub async fn take(options: PgConnectOptions) -> Result<(Self, Contents)> {
        let mut db = connect(options).await?;
        run(&mut db, "begin isolation level repeatable read, read only").await?;
        let tables = tables(&mut db).await?;
        ensure!(!tables.is_empty() && is_migrated(&mut db).await?, "Steward has never used this database");
        run(&mut db, format!("lock table {} in access share mode", listed(&tables))).await?;
        let sequences = "select sequencename::text, last_value from pg_sequences
                         where schemaname = current_schema() and last_value is not null";
        let contents = Contents {
            taken_at: sqlx::query_scalar("select clock()").fetch_one(&mut db).await?,
            was_running: has_node(&mut db).await?,
            migrations: migrations(&mut db).await?,
            sequences: sqlx::query_as(sequences).fetch_all(&mut db).await?.into_iter().collect(),
            tables,
        };
        Ok((Self { db }, contents))
    }

    /// Gives a table's rows to `take` in batches, each in the text format of `COPY` with a header.
    pub async fn read(&mut self, table: &str, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut rows = self.db.copy_out_raw(&format!("copy {} to stdout (header)", quoted(table))).await?;
        let header = rows.try_next().await?.unwrap_or_default();
        let mut batch = header.to_vec();
        while let Some(row) = rows.try_next().await? {
            if batch.len() >= BATCH {
                take(&batch)?;
                batch.truncate(header.len());
            }
            batch.extend_from_slice(&row);
        }
        take(&batch)
    }
}

/// A database that is being filled in one transaction. Until that commits, it is as it was.
pub struct Refill<'a> {
    db: &'a mut PgConnection,
    tables: &'a BTreeSet<String>,
}

impl Refill<'_> {
    /// Makes the backup's schema, has `fill` write its rows, brings them up to date and commits. Unless nothing has
    /// followed the backup, the time since is a [gap](super::gaps).
    pub async fn with<T>(
        options: PgConnectOptions,
        contents: &Contents,
        is_latest: bool,
        fill: impl AsyncFnOnce(Refill<'_>) -> Result<T>,
    ) -> Result<T> {
        for (version, checksum) in &contents.migrations {
            match MIGRATOR.iter().find(|known| known.version == *version) {
                Some(known) if hex::encode(&known.checksum) == *checksum => {}
                Some(_) => return Err(schema::of_another_build("the backup", *version)),
                None => return Err(schema::too_new("the backup", *version)),
            }
        }
        let mut connection = connect(options).await?;
        // A process that starts meanwhile waits here, until the connection ends.
        connection.lock().await?;
        // sqlx has to know of the transaction, or each migration would commit it.
        let mut db = connection.begin().await?;
        check_unused(&mut db, contents).await?;
        MIGRATOR.run_direct(contents.migrations.keys().max().copied(), &mut *db, false).await?;
        let tables = tables(&mut db).await?;
        if let Some(missing) = tables.difference(&contents.tables).next() {
            bail!("the backup has no table `{missing}`");
        }

        // Rows refer to each other in circles, and their triggers have fired once. Unlike
        // `session_replication_role`, this needs no superuser, and checks every key afterwards.
        let sql = "select format('alter table %s drop constraint %I', conrelid::regclass, conname),
                          format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
                   from pg_constraint where contype = 'f' and conparentid = 0 and conrelid = any($1::text[]::regclass[])
                   union all
                   select format('alter table %s disable trigger user', name), format('alter table %s enable trigger user', name)
                   from unnest($1::text[]) as name";
        let names: Vec<_> = tables.iter().map(|table| quoted(table)).collect();
        let switches: Vec<(String, String)> = sqlx::query_as(sql).bind(names).fetch_all(&mut *db).await?;
        let (off, on): (Vec<_>, Vec<_>) = switches.into_iter().unzip();
        run(&mut db, format!("{}; truncate {}", off.join(";"), listed(&tables))).await?;

        let sql = "select setval(to_regclass(quote_ident(name)), last) from unnest($1::text[], $2::bigint[]) as it (name, last)";
        let (names, lasts): (Vec<_>, Vec<_>) = contents.sequences.clone().into_iter().unzip();
        sqlx::query(sql).bind(names).bind(lasts).execute(&mut *db).await?;
        let filled = fill(Refill { db: &mut db, tables: &tables }).await?;
        run(&mut db, format!("{}; analyze {}", on.join(";"), listed(&tables))).await?;

        schema::migrate(&mut db).await?;
        if !is_latest {
            super::gaps::open(&mut db, contents.taken_at).await?;
        }
        db.commit().await?;
        Ok(filled)
    }

    /// Whether the table is Steward's, rather than somebody's that shared its schema.
    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    pub async fn write(&mut self, table: &str, batch: &[u8]) -> Result<()> {
        let mut copy =
            self.db.copy_in_raw(&format!("copy {} from stdin (header match)", quoted(table))).await?;
        copy.send(batch).await?;
        copy.finish().await.map(drop).with_context(|| format!("cannot fill the table `{table}`"))
    }
}

async fn check_unused(db: &mut PgConnection, contents: &Contents) -> Result<()> {
    const FIX: &str =
        "Restore into a new one or, for the private Postgres, move `postgres` out of `data_dir`";
    if tables(db).await?.is_empty() {
        return Ok(());
    }
    ensure!(is_migrated(db).await?, "this database has another program's tables. {FIX}");
    let is_used: bool = sqlx::query_scalar("select exists (select from event)").fetch_one(&mut *db).await?;
    ensure!(
        !is_used && !has_node(db).await?,
        "this database is in use: it has a node, or has stored an event, as even `status` does. {FIX}"
    );
    let is_later = migrations(db).await?.keys().max() > contents.migrations.keys().max();
    ensure!(!is_later, "this database has a later schema than the backup. {FIX}");
    Ok(())
}

async fn connect(options: PgConnectOptions) -> Result<PgConnection> {
    let settings = [
        ("statement_timeout", "0"),
        ("idle_in_transaction_session_timeout", "0"),
        ("client_min_messages", "warning"),
        ("IntervalStyle", "postgres"),
    ];
    let options = options.application_name("steward backup").options(settings).disable_statement_logging();
    options.connect().await.context("cannot connect to the database")
}

async fn run(db: &mut PgConnection, sql: impl Into<String>) -> Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql.into())).execute(db).await?;
    Ok(())
}

/// Those that hold rows, but for extensions' and the list of migrations.
async fn tables(db: &mut PgConnection) -> Result<BTreeSet<String>> {
    let sql = "select relname::text from pg_class
               where relnamespace = (select oid from pg_namespace where nspname = current_schema()) and relkind = 'r'
                 and relname <> '_sqlx_migrations'
                 and not exists (select from pg_depend where objid = pg_class.oid and deptype = 'e')";
    Ok(sqlx::query_scalar(sql).fetch_all(db).await?.into_iter().collect())
}

async fn is_migrated(db: &mut PgConnection) -> Result<bool> {
    let sql = "select to_regclass('_sqlx_migrations') is not null and to_regproc('clock') is not null";
    Ok(sqlx::query_scalar(sql).fetch_one(db).await?)
}

async fn migrations(db: &mut PgConnection) -> Result<BTreeMap<i64, String>> {
    let sql = "select version, encode(checksum, 'hex') from _sqlx_migrations";
    Ok(sqlx::query_as(sql).fetch_all(db).await?.into_iter().collect())
}

async fn has_node(db: &mut PgConnection) -> Result<bool> {
    Ok(sqlx::query_scalar("select exists (select from node where alive_until > now())").fetch_one(db).await?)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn listed(tables: &BTreeSet<String>) -> String {
    tables.iter().map(|table| quoted(table)).collect::<Vec<_>>().join(", ")
}

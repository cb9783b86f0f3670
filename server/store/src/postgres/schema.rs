//! Making the schema, bringing it up to date, and checking that the database is fit for it.

use super::{PostgresStore, connection::PATIENCE};
use crate::StoreError;

/// Each takes the schema from the format before it to its own. Never change one that is released.
const STEPS: [&str; 1] = [include_str!("format_1.sql")];
/// Any number that all nodes agree on: this one spells "belfry".
const LOCK: i64 = 0x6265_6c66_7279;

impl PostgresStore {
    pub(super) fn migrate(&self) -> Result<(), StoreError> {
        self.check_settings()?;
        self.run(self.data.execute(&script(&self.schema), PATIENCE))?;
        let found: i32 = self.value("SELECT format FROM {schema}.deployment", &[])?;
        if found.unsigned_abs() as usize > STEPS.len() {
            return Err(self.unusable(format!(
                "its schema has format {found}, but this Belfry reads only format {}; run the \
                 newer Belfry that wrote it. Nothing was changed",
                STEPS.len()
            )));
        }
        Ok(())
    }

    fn check_settings(&self) -> Result<(), StoreError> {
        let setting =
            |name| self.value::<String>(&format!("SELECT current_setting('{name}')"), &[]);
        if setting("default_transaction_isolation")? != "read committed" {
            return Err(self.unusable(
                "Belfry needs the usual isolation level; run `ALTER ROLE ... SET \
                 default_transaction_isolation = 'read committed'` for its user"
                    .into(),
            ));
        }
        if setting("fsync")? != "on" {
            tracing::warn!("the database has fsync off, so a power cut can lose acknowledged runs");
        }
        Ok(())
    }
}

/// One message, and so one transaction. Nodes that start together take turns at it, and all but
/// the first find nothing to do.
fn script(schema: &str) -> String {
    let steps = STEPS.iter().enumerate().map(|(before, step)| {
        format!(
            "IF (SELECT format FROM deployment) = {before} THEN
                 EXECUTE $step${step}$step$;
                 UPDATE deployment SET format = format + 1;
             END IF;"
        )
    });
    let steps: String = steps.collect();
    format!(
        "DO $migration$ BEGIN
             PERFORM pg_advisory_xact_lock({LOCK});
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
                 CREATE SCHEMA \"{schema}\";
             END IF;
             SET LOCAL search_path = \"{schema}\";
             IF NOT EXISTS (
                 SELECT FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'deployment'
             ) THEN
                 CREATE TABLE deployment (
                     is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
                     format integer NOT NULL DEFAULT 0,
                     revision bigint NOT NULL DEFAULT 0,
                     is_restoring boolean NOT NULL DEFAULT false
                 );
                 INSERT INTO deployment DEFAULT VALUES;
             END IF;
             {steps}
         END $migration$"
    )
}

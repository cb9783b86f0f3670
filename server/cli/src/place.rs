//! Where a server's data is kept.

use std::{env, path::PathBuf};

use belfry_node::{Config, PostgresUrl};
use belfry_proto::variables;

use crate::exit::BadInput;

#[derive(clap::Args)]
pub struct Place {
    /// The folder that holds the store [default: belfry-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The PostgreSQL database that holds it instead, for a cluster. Give a URL that has a password
    /// in BELFRY_POSTGRES, where other users cannot read it
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

impl Place {
    pub fn folder(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(|| Config::default().data_dir)
    }

    pub fn database(&self) -> Result<Option<PostgresUrl>, BadInput> {
        match (&self.postgres, env::var_os(variables::POSTGRES)) {
            (Some(url), _) => parse_url("--postgres", url).map(Some),
            (None, Some(url)) => parse_url(variables::POSTGRES, &url.to_string_lossy()).map(Some),
            (None, None) => Ok(None),
        }
    }

    /// For a command that has no use for a folder beside a database.
    pub fn check_is_one(&self) -> Result<(), BadInput> {
        if self.data_dir.is_some() && self.database()?.is_some() {
            let variable = variables::POSTGRES;
            return Err(BadInput(format!("give either --data-dir, or --postgres or {variable}")));
        }
        Ok(())
    }
}

/// Not by the parser of options, whose errors would quote the password.
pub fn parse_url(source: &str, text: &str) -> Result<PostgresUrl, BadInput> {
    text.parse().map_err(|problem| BadInput(format!("{source}: {problem}")))
}

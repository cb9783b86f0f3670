//! `belfry token`

use belfry_client::proto::{self, token::Role};
use belfry_runner::spelling;
use futures_util::TryStreamExt;

use crate::{connection::Connection, text, values};

const HEADER: [&str; 6] = ["TOKEN", "ROLE", "NAMESPACES", "SECRETS", "CREATED", "BY"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a token for --namespace, and print its secret, which is never shown again
    Create {
        /// What events will call it
        name: String,
        /// What it may do: admin, submit, worker or read
        #[arg(long, value_parser = |text: &str| spelling::choice(text, Role::as_str_name))]
        role: Role,
        /// Several namespaces, in place of --namespace
        #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = values::name)]
        namespaces: Vec<String>,
        /// Every namespace, present and future
        #[arg(long, conflicts_with = "namespaces")]
        all_namespaces: bool,
    },
    /// List the tokens that you may manage
    List,
    /// Print a new secret for a token. The old one works until `revoke --old-secrets`
    Rotate {
        /// The token's name
        name: String,
    },
    /// Remove a token, and end its open streams
    Revoke {
        /// The token's name
        name: String,
        /// Keep the token and its newest secret
        #[arg(long)]
        old_secrets: bool,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::Create { name, role, mut namespaces, all_namespaces } => {
            if namespaces.is_empty() && !all_namespaces {
                namespaces.push(args.connection.namespace);
            }
            let (role, request_id) = (role.into(), String::new());
            let request =
                proto::CreateTokenRequest { name, role, namespaces, all_namespaces, request_id };
            client.create_token(request).await?
        }
        Action::List => {
            let tokens: Vec<_> = client.list_tokens().try_collect().await?;
            text::table(HEADER, tokens.into_iter().map(row))
        }
        Action::Rotate { name } => client.rotate_token(name).await?,
        Action::Revoke { name, old_secrets: true } => {
            client.revoke_old_secrets(&name).await?;
            format!("Revoked all but the newest secret of {name}")
        }
        Action::Revoke { name, old_secrets: false } => {
            client.revoke_token(&name).await?;
            format!("Revoked {name}")
        }
    };
    Ok(text::print(&report)?)
}

fn row(token: proto::Token) -> [String; 6] {
    let role = text::word(token.role().as_str_name());
    let namespaces = if token.all_namespaces { "*".into() } else { token.namespaces.join(", ") };
    let (secrets, created) = (token.secrets.to_string(), text::time_cell(token.create_time));
    [token.name, role, namespaces, secrets, created, token.creator].map(text::cell)
}

//! `belfry job backfill`

use belfry_client::{Client, Timestamp, proto::BackfillRequest};

use crate::{text, values};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Where the range starts: a time, or a duration ago
    #[arg(long, visible_alias = "since", value_name = "TIME", value_parser = values::past)]
    from: Timestamp,
    /// The range ends before this
    #[arg(long, visible_alias = "until", value_name = "TIME", value_parser = values::past, default_value = "now")]
    to: Timestamp,
    /// Only this one of the job's triggers
    #[arg(long, value_parser = values::name)]
    trigger: Option<String>,
    /// Only list the slots
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, client: &Client) -> anyhow::Result<String> {
    let request = BackfillRequest {
        job: args.name,
        trigger: args.trigger.unwrap_or_default(),
        start_time: Some(args.from),
        end_time: Some(args.to),
        dry_run: args.dry_run,
        ..Default::default()
    };
    let made = client.backfill(request).await?;
    let runs = text::count(made.times.len() as u64, "run");
    let times = made.times.into_iter().map(|time| text::time_cell(Some(time)));
    Ok(match args.dry_run {
        _ if times.len() == 0 => "The job has no slot in that range".into(),
        true => format!("{}\nWould make {runs}", text::table(["SLOT"], times.map(|time| [time]))),
        false => {
            let rows = times.zip(made.ids).map(<[_; 2]>::from);
            format!("{}\nMade {runs}", text::table(["SLOT", "RUN"], rows))
        }
    })
}

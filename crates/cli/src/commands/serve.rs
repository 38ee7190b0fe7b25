//! `serve` and `mcp`.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tablemill_engine::{Host, Overrides, QueryLimits, RunReport};
use tablemill_model::options::parse_duration;
use tablemill_model::{Error, Limit, Result};
use tablemill_project::Config;
use tablemill_server::{Console, ServeOptions, Site};

use crate::arguments::Cli;
use crate::diagnostic::{Level, render};
use crate::output::{err, out};
use crate::progress::Progress;

#[derive(Args)]
pub struct ServeArgs {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8645)]
    port: u16,
    /// How often to ask other systems for new versions [default: 5s to 60s, by how long that takes]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    poll: Option<Duration>,
    #[command(flatten)]
    queries: QueryArgs,
}

#[derive(Args)]
pub struct QueryArgs {
    /// How long a caller's query may take
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30s")]
    query_time: Duration,
    /// How many megabytes of memory it may use
    #[arg(long, value_name = "MB", default_value_t = 1000)]
    query_memory: u32,
    /// How many rows it may give
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    query_rows: u32,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let year = Duration::from_secs(366 * 86400);
    parse_duration(text).filter(|time| !time.is_zero() && *time <= year).ok_or("write it like `30s` or `5m`")
}

impl QueryArgs {
    fn limits(&self) -> QueryLimits {
        let memory = u64::from(self.query_memory) * 1_000_000;
        QueryLimits {
            time: self.query_time,
            memory,
            disk: 4 * memory,
            rows: self.query_rows as usize,
            bytes: 32_000_000,
        }
    }
}

impl Console for Progress {
    fn errors(&self, errors: &[Error]) {
        err(&errors.iter().map(|error| render(error, &self.root(), Level::Error)).collect::<String>());
    }

    fn finished(&self, report: &RunReport) {
        self.errors(&report.errors);
        if report.run.is_some() {
            err(&super::run::summary(report));
        }
    }
}

pub fn site(cli: &Cli, overrides: &Overrides, host: &Host, progress: &Arc<Progress>) -> Result<Site> {
    let folder = Config::load(&cli.folder, overrides)?.root;
    progress.set_root(&folder);
    Ok(Site { folder, overrides: overrides.clone(), host: host.clone(), reporter: progress.clone() })
}

pub fn serve(site: Site, arguments: &ServeArgs, limit: &Limit, json: bool) -> Result<()> {
    let options =
        ServeOptions { port: arguments.port, poll: arguments.poll, queries: arguments.queries.limits() };
    let root = site.folder.clone();
    tablemill_server::serve(site, &options, limit, |address, file| {
        err(&format!(
            "Serving; the API's token is in {}\n",
            file.strip_prefix(root).unwrap_or(file).display()
        ));
        match json {
            true => out(&format!("{}\n", serde_json::to_string(address)?)),
            false => out(&format!("{}\nOpen the page, signed in: {}\n", address.url, address.link)),
        }
    })
}

pub fn mcp(site: Site, arguments: &QueryArgs, limit: &Limit) -> Result<()> {
    tablemill_server::assist(site, arguments.limits(), limit)
}

//! `sky gpus list`

use aloft_catalog::capabilities;
use aloft_optimizer::{
    GpuCounts, GpuListing, GpuOffering, GpuQuery, Machine, Market, Site, SiteGpus, list_gpus,
    listed_clouds,
};
use aloft_spec::{Cloud, Infra};

use crate::{
    context::Context,
    error::{Error, Exit, Result},
    flags::{ConfigFlags, OutputFlag},
    output::{
        Cell, Table, style,
        text::{list, number, printable},
    },
};

/// List accelerators, their prices, and what is free on your own machines.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show the prices of `NAME` or `NAME:COUNT`.
    accelerator: Option<String>,
    /// Show every accelerator, with its prices.
    #[arg(short, long)]
    all: bool,
    /// Look only here: `CLOUD`, `CLOUD/REGION`, `ssh/POOL` or `local`.
    #[arg(long, conflicts_with_all = ["cloud", "region"])]
    infra: Option<String>,
    #[arg(long, hide = true)]
    cloud: Option<String>,
    #[arg(long, hide = true)]
    region: Option<String>,
    /// Show the price in every region, and not only the lowest.
    #[arg(long)]
    all_regions: bool,
    /// Also show each of your machines when they are many.
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    config: ConfigFlags,
}

/// The machines of a site that are listed without `--verbose`.
const FEW_MACHINES: usize = 20;

impl Args {
    pub(crate) async fn run(self, context: &Context<'_>) -> Result {
        let printer = context.printer;
        let query = self.query().map_err(Error::bad_flag)?;
        let market = self.market(context, query.infra.cloud).await?;
        let listing = list_gpus(&market, &query)?;
        if let Some(cloud) = query.infra.cloud.filter(|cloud| capabilities(*cloud).is_live())
            && !market.sites.iter().any(|site| site.lies_in(&query.infra))
        {
            printer.hint(what_is_set_up(&market, cloud));
        }
        if self.output.is_json() {
            printer.json(&listing.summary());
            return Ok(Exit::Success);
        }
        let tables = self.tables(&listing);
        if tables.is_empty() {
            let name =
                self.accelerator.as_deref().map(|name| format!(" match `{}`", printable(name)));
            printer.line(format_args!("No accelerators{}.", name.as_deref().unwrap_or(" found")));
        } else {
            printer.line(tables.join("\n\n"));
        }
        if !self.all && (tables.is_empty() || self.accelerator.is_none()) {
            printer.hint("`sky gpus list --all` shows every accelerator, with prices");
        }
        Ok(Exit::Success)
    }

    fn query(&self) -> std::result::Result<GpuQuery, aloft_spec::Diagnostic> {
        let mut infra: Infra =
            self.infra.as_ref().or(self.cloud.as_ref()).map_or("*", |it| it).parse()?;
        infra.region = infra.region.or(self.region.clone());
        let (accelerator, all, all_regions) =
            (self.accelerator.clone(), self.all, self.all_regions);
        let query = GpuQuery { accelerator, infra, all, all_regions };
        query.check().map(|()| query)
    }

    async fn market(&self, context: &Context<'_>, only: Option<Cloud>) -> Result<Market> {
        let sites = match only {
            Some(cloud) if capabilities(cloud).is_live() => self.sites(context).await?,
            Some(_) => Vec::new(),
            // The price lists are worth showing without the server.
            None => self.sites(context).await.unwrap_or_else(|error| {
                context
                    .printer
                    .warning(format_args!("Showing price lists only. {}", error.message));
                Vec::new()
            }),
        };
        let mut listed = listed_clouds();
        listed.retain(|cloud| only.is_none_or(|only| only == *cloud));
        let mut market =
            Market { prices: context.prices(&listed).await, ..Market::of_sites(sites) };
        market.enabled.extend(listed);
        Ok(market)
    }

    async fn sites(&self, context: &Context<'_>) -> Result<Vec<Site>> {
        let session = context.session(&self.config)?;
        let found = session.client.sites(&session.caller()).await?;
        found.warnings.iter().for_each(|warning| context.printer.warning(warning));
        Ok(found.sites)
    }

    fn tables(&self, listing: &GpuListing) -> Vec<String> {
        let by_name = self.accelerator.is_some();
        let mut tables: Vec<_> = listing.sites.iter().map(|site| self.site_tables(site)).collect();
        let overviews = [
            ("COMMON_GPU", &listing.common, !by_name),
            ("GOOGLE_TPU", &listing.tpus, !by_name),
            ("OTHER_GPU", &listing.other, self.all),
        ];
        for (header, rows, shown) in overviews {
            tables.extend((shown && !rows.is_empty()).then(|| counts_table(header, rows)));
        }
        if by_name || self.all {
            let models =
                listing.offerings.chunk_by(|a, b| a.accelerator.name == b.accelerator.name);
            tables.extend(models.map(|rows| prices_table(rows, !self.all)));
        }
        tables
    }

    fn site_tables(&self, site: &SiteGpus) -> String {
        let has_count = self.accelerator.as_ref().is_some_and(|text| text.contains(':'));
        let counts = if has_count { "QTY_FILTER" } else { "REQUESTABLE_QTY_PER_NODE" };
        let models = Table::of(&site.models)
            .column("GPU", |model| Cell::new(&model.name))
            .column(counts, |model| Cell::new(list(&model.counts)))
            .column("UTILIZATION", |model| utilization(model.free, model.total));
        let (title, infra) = (style::TITLE, site.infra.to_string());
        let mut text = format!("{title}GPUs on {}{title:#}\n{models}", printable(&infra));
        if self.verbose || site.machines.len() <= FEW_MACHINES {
            text += &format!("\n\n{}", machines_table(&site.machines));
        }
        text
    }
}

/// An empty list may mean a mistyped name, or no credentials.
fn what_is_set_up(market: &Market, cloud: Cloud) -> String {
    let sites = market.sites.iter().filter(|site| site.cloud == cloud);
    let name = |site: &Site| Infra { cloud: Some(cloud), region: site.region.clone(), zone: None };
    let mut names: Vec<_> = sites.map(|site| format!("`{}`", name(site))).collect();
    names.dedup();
    match names.is_empty() {
        true => format!("No {cloud} is set up; `sky check {}` says why", cloud.name()),
        false => format!("What is set up: {}", printable(&names.join(", "))),
    }
}

fn counts_table(header: &str, rows: &[GpuCounts]) -> String {
    Table::of(rows)
        .column(header, |row| Cell::new(&row.name))
        .column("AVAILABLE_QUANTITIES", |row| Cell::new(list(&row.counts)))
        .to_string()
}

fn prices_table(rows: &[GpuOffering], regions: bool) -> String {
    let gigabytes = |size: Option<f64>| Cell::optional(size.map(|size| format!("{size:.0}GB")));
    let dollars = |price: Option<f64>| Cell::optional(price.map(|price| format!("$ {price:.3}")));
    Table::of(rows)
        .column("GPU", |row| Cell::new(&row.accelerator.name))
        .column("QTY", |row| Cell::new(row.accelerator.count))
        .column("CLOUD", |row| Cell::new(row.cloud))
        .column("INSTANCE_TYPE", |row| Cell::new(&row.instance_type))
        .column("DEVICE_MEM", |row| gigabytes(row.device_memory_gb))
        .column("vCPUs", |row| Cell::optional(row.cpus.map(number)))
        .column("HOST_MEM", |row| gigabytes(row.memory_gb))
        .column("HOURLY_PRICE", |row| dollars(row.price))
        .column("HOURLY_SPOT_PRICE", |row| dollars(row.spot_price))
        .column_if(regions, "REGION", |row| Cell::new(&row.region))
        .to_string()
}

fn machines_table(machines: &[Machine]) -> Table<'_, Machine> {
    let total = |machine: &Machine| machine.gpus.as_ref().map_or(0.0, |gpus| gpus.count);
    Table::of(machines)
        .column("NODE", |it| Cell::new(&it.name))
        .column("vCPU", |it| Cell::new(number(it.cpus)))
        .column("Memory (GB)", |it| Cell::new(number(it.memory_gb)))
        .column("GPU", |it| Cell::optional(it.gpus.as_ref().map(|gpus| &gpus.name)))
        .column("GPU UTILIZATION", |it| utilization(it.free_gpus, total(it)))
        .column("NODE STATUS", |it| Cell::new(it.unusable.as_deref().unwrap_or("Healthy")))
}

fn utilization(free: f64, total: f64) -> Cell {
    Cell::new(format_args!("{} of {} free", number(free), number(total)))
}

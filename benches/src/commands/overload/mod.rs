//! Load far above the service's capacity. A client whose request is shed ignores `Retry-After`, and
//! retries immediately unless `--retry-delay` is set.

mod outcomes;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use tokio::time::{sleep, timeout};

use super::{parse_seconds, select_variants, start_and_print_preamble};
use crate::report::{
    self, format_count, format_megabytes, format_millis, format_number, format_optional,
    format_percent, get_label, print_row,
};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::curator::{Curator, encode_bulk_body};
use crate::{ids, load, usage};
use outcomes::{Outcomes, REQUEST_TIMEOUT};

/// The service's limits for one request.
const MAX_IDS: usize = 50_000;
const MAX_BODY_BYTES: usize = 4 << 20;

#[derive(Args)]
pub struct Options {
    /// Run only these requests
    #[arg(long, value_delimiter = ',')]
    requests: Vec<RequestKind>,
    /// Client counts, instead of the defaults of each kind of request. The first one defines the peak rate
    #[arg(long, value_delimiter = ',')]
    clients: Vec<usize>,
    /// The duration of each measurement, after a warm-up a quarter as long
    #[arg(long, default_value = "5", value_parser = parse_seconds)]
    seconds: Duration,
    /// The seconds that a client sleeps after a request that was not served
    #[arg(long, default_value = "0", value_parser = parse_seconds)]
    retry_delay: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum RequestKind {
    /// acquire one
    Single,
    /// read 1,000 ids, all held
    BulkRead,
    /// acquire 1,000
    BulkWrite,
    /// acquire 50,000
    MaxIds,
    /// read 50,000 ids in a 4 MiB body, a tenth held
    MaxBody,
}

impl RequestKind {
    /// The first count gives the service's peak rate, and the others overload it.
    fn get_client_counts(self) -> &'static [usize] {
        match self {
            Self::Single => &[64, 640, 3500],
            Self::BulkRead | Self::BulkWrite => &[4, 640, 3500],
            Self::MaxIds | Self::MaxBody => &[2, 256],
        }
    }

    /// Creates a fixed number of holders for the clients to share, so that the table's size does
    /// not depend on the number of clients.
    async fn create_holders(self, service: &Holdfast) -> Result<Vec<Holder>> {
        let (holder_count, id_count, held_count) = match self {
            Self::Single => (3500, 1, 1),
            Self::BulkRead | Self::BulkWrite => (64, 1000, 1000),
            Self::MaxIds => (4, MAX_IDS, MAX_IDS),
            Self::MaxBody => (4, MAX_IDS, MAX_IDS / 10),
        };
        let mut holders = Vec::new();
        for _ in 0..holder_count {
            let (mut curator, mut ids) = (service.create_curator(), ids::allocate_ids(id_count));
            let mut query_body = encode_bulk_body(&ids);
            if let Self::MaxBody = self {
                query_body.resize(MAX_BODY_BYTES, b' ');
            }
            ids.truncate(held_count);
            curator.acquire_locks(&ids).await?;
            holders.push(Holder { name: curator.name, held_ids: ids, query_body });
        }
        Ok(holders)
    }

    async fn send_request(self, curator: &mut Curator, holder: &Holder) -> Result<()> {
        match self {
            Self::Single | Self::BulkWrite | Self::MaxIds => {
                curator.acquire_locks(&holder.held_ids).await
            }
            Self::BulkRead | Self::MaxBody => {
                curator.query_locks(&holder.query_body, &holder.held_ids).await
            }
        }
    }
}

struct Holder {
    name: String,
    held_ids: Vec<u64>,
    /// The body of a query for `held_ids`, and for `RequestKind::MaxBody` also for ids that are not held.
    query_body: Vec<u8>,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    drop(start_and_print_preamble().await?);
    report::print_table_header(
        "Overload",
        &format!(
            "Request | Clients | Served per second | Relative to peak | Served p99 | Shed with 503 \
             | 503 p50 | 503 p99 | Connection errors | No response in {REQUEST_TIMEOUT:?} \
             | Peak RSS"
        ),
    );
    for &kind in select_variants(&options.requests) {
        // Each kind of request gets a new service, so that it inherits no memory or backlog.
        let service = Holdfast::start().await?;
        let holders = kind.create_holders(&service).await?;
        let client_counts =
            if options.clients.is_empty() { kind.get_client_counts() } else { &options.clients };
        let mut peak_rate = None;
        for &client_count in client_counts {
            let outcomes = run_overload(&service, kind, &holders, client_count, &options).await?;
            let get_shed_quantile = |quantile| {
                (outcomes.shed.count() > 0).then(|| outcomes.shed.get_quantile(quantile))
            };
            let rate = outcomes.served.count() as f64 / options.seconds.as_secs_f64();
            print_row!(
                get_label(&kind),
                format_count(client_count),
                format_number(rate),
                format_percent(rate / *peak_rate.get_or_insert(rate)),
                format_millis(outcomes.served.get_quantile(0.99)),
                format_percent(outcomes.compute_shed_fraction()),
                format_optional(get_shed_quantile(0.5), format_millis),
                format_optional(get_shed_quantile(0.99), format_millis),
                format_count(outcomes.connection_error_count),
                format_count(outcomes.timeout_count),
                format_megabytes(usage::take_peak_rss(service.pid())?),
            );
        }
    }
    Ok(())
}

async fn run_overload(
    service: &Holdfast,
    kind: RequestKind,
    holders: &[Holder],
    client_count: usize,
    options: &Options,
) -> Result<Outcomes> {
    let mut clients: Vec<_> = holders
        .iter()
        .cycle()
        .take(client_count)
        .map(|holder| (service.create_named_curator(holder.name.clone()), holder))
        .collect();
    // One loop covers the warm-up and the measurement, so that the load never pauses.
    let warm_up = options.seconds / 4;
    let outcomes = RefCell::new(Outcomes::new(warm_up, options.seconds));
    let send_request = async |(curator, holder): &mut (Curator, &Holder)| {
        let started_at = Instant::now();
        let result = timeout(REQUEST_TIMEOUT, kind.send_request(curator, holder)).await;
        let is_served = outcomes.borrow_mut().record_result(started_at, result.ok())?;
        if !is_served && !options.retry_delay.is_zero() {
            sleep(options.retry_delay).await;
        }
        Ok(())
    };
    load::run_closed_loop(&mut clients, warm_up + options.seconds, send_request).await?;
    Ok(outcomes.into_inner())
}

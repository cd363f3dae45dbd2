//! The same requests with each type of token. Every client has its own scoped token or JWT.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use super::issuer::Issuer;
use crate::ids;
use crate::load::measure_closed_loop;
use crate::report::{self, format_micros, format_number, get_label, print_row};
use crate::systems::System;
use crate::systems::holdfast::{Holdfast, IssuedToken, curator::Curator};
use crate::workload::Workload;

#[derive(Clone, Copy, ValueEnum)]
enum TokenType {
    /// an API token
    Api,
    /// a scoped token for 1,000 datasets
    Scoped,
    /// a JWT, signed with RS256
    Jwt,
}

pub async fn measure_token_types(first_instance: &Holdfast, duration: Duration) -> Result<()> {
    let issuer = Issuer::start().await?;
    let service =
        first_instance.start_second_instance(|command| issuer.add_oidc_flags(command)).await?;
    let (client_count, pids) = (Workload::Read.get_client_count(), service.get_pids());
    report::print_table_header(
        &format!(
            "Requests per second from {client_count} clients, and holdfast's CPU time for each"
        ),
        "Token | Read one | CPU time | Refresh | CPU time",
    );
    for &token_type in TokenType::value_variants() {
        let mut clients = Vec::new();
        for _ in 0..client_count {
            let scope_ids = ids::allocate_ids(1000);
            let mut curator = create_curator(token_type, &scope_ids, &service, &issuer).await?;
            let held_ids = [scope_ids[0]];
            curator.acquire_locks(&held_ids).await?;
            clients.push((curator, held_ids));
        }
        let reads = measure_closed_loop(&pids, &mut clients, duration, async |(curator, ids)| {
            curator.read_locks(ids, ids).await
        })
        .await?;
        let refreshes =
            measure_closed_loop(&pids, &mut clients, duration, async |(curator, ids)| {
                curator.refresh_locks(ids).await
            })
            .await?;
        let cells = [reads, refreshes].map(|measurement| {
            [format_number(measurement.rate), format_micros(measurement.cpu.server)]
        });
        print_row!(get_label(&token_type), cells.as_flattened().join(" | "));
    }
    Ok(())
}

async fn create_curator(
    token_type: TokenType,
    scope_ids: &[u64],
    service: &Holdfast,
    issuer: &Issuer,
) -> Result<Curator> {
    let name = ids::allocate_name();
    let token = match token_type {
        TokenType::Api => return Ok(service.create_named_curator(name)),
        TokenType::Scoped => {
            let body =
                json!({"name": name, "role": "curator", "datasetIds": scope_ids}).to_string();
            let response = service.connect_as_admin().post("/v1/tokens", body.as_bytes()).await?;
            response.expect_json::<IssuedToken>(201)?.token
        }
        TokenType::Jwt => issuer.sign_jwt(&name)?,
    };
    Ok(Curator::new(service.connect_with_token(&token), name))
}

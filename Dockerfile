FROM rust:1.100-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
COPY migrations migrations
COPY sql sql
COPY console/public console/public
COPY clients/javascript/src clients/javascript/src
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The CA certificates verify TLS connections to the database and to a single sign-on issuer.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/target/release/holdfast /usr/local/bin/holdfast
USER 65532:65532
ENV HOLDFAST_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=6s --start-period=10s CMD ["holdfast", "healthcheck"]
ENTRYPOINT ["holdfast"]
CMD ["serve"]

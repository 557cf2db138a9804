# From the root of the checkout: docker build -f deploy/docker/Dockerfile -t steward .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# Workspaces need bubblewrap and git, and tini reaps what their commands leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 steward \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/steward --shell /usr/sbin/nologin steward \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/steward
COPY --from=build /out/bin/steward /usr/local/bin/steward
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/steward/

ENV STEWARD_CONFIG=/etc/steward/steward.toml \
    STEWARD_DATA_DIR=/var/lib/steward \
    STEWARD_LISTEN=0.0.0.0:8420
USER 10001:10001
WORKDIR /var/lib/steward
VOLUME /var/lib/steward
EXPOSE 8420
HEALTHCHECK --start-period=1m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8420/readyz"]
ENTRYPOINT ["tini", "--", "steward"]
CMD ["run"]

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin tokenweir

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --user-group tokenweir \
    && install -d -o tokenweir -g tokenweir /var/lib/tokenweir /var/cache/tokenweir
COPY --from=build /source/target/release/tokenweir /usr/bin/
USER 10001
ENV STATE_DIRECTORY=/var/lib/tokenweir CACHE_DIRECTORY=/var/cache/tokenweir
VOLUME ["/var/lib/tokenweir", "/var/cache/tokenweir"]
EXPOSE 8080 9090
ENTRYPOINT ["tokenweir"]
CMD ["serve", "-c", "/etc/tokenweir/tokenweir.yaml"]

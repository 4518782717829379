# From the repository's root: docker build -f ops/Dockerfile -t runclerk .
# For workers, build on this image and add the compilers that your tasks need.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/runclerk ./cmd/runclerk

FROM node:22-bookworm AS runners
COPY ops/scripts/get-tools.sh /
RUN /get-tools.sh /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git openssl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home runclerk \
    && install -d -o runclerk -g runclerk /var/lib/runclerk \
        /run/keys/server /run/keys/worker /run/keys/worker-1 /run/keys/worker-2 /run/keys/grafana
COPY --from=build /out/runclerk /usr/local/bin/
COPY --from=runners /out/bin/just /out/bin/mise /usr/local/bin/
COPY ops/compose/setup.sh /usr/local/bin/runclerk-setup
USER 10001
ENV HOME=/home/runclerk RUNCLERK_HOME=/var/lib/runclerk
ENTRYPOINT ["runclerk"]
CMD ["--help"]

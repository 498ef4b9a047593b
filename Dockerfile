# koloni with git and bash, as a user who is not root. docs/in-a-container.md says how to run it.

# BUILD_IMAGE has Go, or else a finished /koloni. BASE_IMAGE has apt-get, or else git and bash.
ARG BUILD_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:13-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN test -x /koloni || go mod download
COPY . .
RUN test -x /koloni || CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -ldflags=-s -o /koloni ./cmd/koloni

FROM ${BASE_IMAGE}
RUN if ! command -v git || ! command -v bash; then \
        apt-get update && \
        apt-get install -y --no-install-recommends bash ca-certificates git && \
        rm -r /var/lib/apt/lists/*; \
    fi && \
    echo koloni:x:1000:1000::/home/koloni:/bin/bash >>/etc/passwd && \
    echo koloni:x:1000: >>/etc/group && \
    mkdir -p /home/koloni /project && \
    chown 1000:1000 /home/koloni /project && \
    chmod 1777 /home/koloni
COPY --from=build /koloni /usr/local/bin/koloni

# A number lets Kubernetes see that it is not root. Any other can use this home too.
USER 1000:1000
ENV HOME=/home/koloni
# The container's root is an overlay, and koloni cannot keep its own overlays on that.
VOLUME /home/koloni
WORKDIR /project
ENTRYPOINT ["koloni"]
CMD ["--help"]

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o noren ./cmd/noren
RUN scripts/licences $TARGETOS >LICENSES.txt
RUN mkdir -p /state/noren

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/noren /usr/local/bin/noren
COPY --from=build /src/LICENSES.txt /usr/share/doc/noren/copyright
COPY --from=build /usr/share/doc/ca-certificates/copyright /usr/share/doc/ca-certificates/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /state/ /var/lib/
# Every command looks for noren.yaml here.
WORKDIR /etc/noren
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/noren"]
CMD ["serve"]

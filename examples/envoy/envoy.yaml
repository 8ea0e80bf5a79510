# Envoy asks noren about each request: noren serve -c ../forward-auth.yaml
# Try it with: envoy -c envoy.yaml
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 8080}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # Adds the caller's address to x-forwarded-for. Without it, callers name themselves.
                use_remote_address: true
                # Some APIs would take X_API_Key for X-API-Key, which noren would not have seen.
                common_http_protocol_options: {headers_with_underscores_action: DROP_HEADER}
                route_config:
                  # A caller could make these up.
                  request_headers_to_remove:
                    [forwarded, x-real-ip, x-client-ip, true-client-ip, cf-connecting-ip, x-original-url, x-rewrite-url,
                     x-forwarded-host, x-forwarded-port, x-forwarded-prefix, x-forwarded-scheme, x-forwarded-ssl]
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: api}}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: false
                      status_on_error: {code: ServiceUnavailable}
                      # noren sees only these and Authorization. Add any other that your config reads.
                      allowed_headers:
                        patterns:
                          - exact: x-forwarded-for
                          - exact: x-api-key
                          - exact: cookie
                          - exact: origin
                          - exact: access-control-request-method
                          - exact: x-http-method-override
                          - exact: x-http-method
                          - exact: x-method-override
                          - exact: x-request-id
                          - exact: traceparent
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8082", cluster: noren, timeout: 10s}
                        path_prefix: /envoy
                        authorization_response:
                          # These replace a caller's own copies.
                          allowed_upstream_headers:
                            patterns:
                              - exact: x-noren-client
                              - exact: x-noren-user
                              - exact: x-noren-plan
                              - exact: x-request-id
                          # A refusal reaches the caller with all its headers.
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: x-ratelimit-
                              - prefix: ratelimit
                              - exact: x-request-id
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: noren
      load_assignment:
        cluster_name: noren
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}
    - name: api
      load_assignment:
        cluster_name: api
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9001}}}

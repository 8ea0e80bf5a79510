# The routing that traefik.yml loads.
http:
  middlewares:
    noren:
      forwardAuth:
        address: http://127.0.0.1:8082/
        # Traefik describes the request itself, whatever headers the caller sent.
        trustForwardHeader: false
        # These replace a caller's own copies.
        authResponseHeaders: [X-Noren-Client, X-Noren-User, X-Noren-Plan, X-Request-Id]
    # A caller could make these up. An empty value removes the header.
    no-claims:
      headers:
        customRequestHeaders:
          Forwarded: ""
          X-Client-IP: ""
          True-Client-IP: ""
          CF-Connecting-IP: ""
          X-Original-URL: ""
          X-Rewrite-URL: ""
          X-Forwarded-Prefix: ""
          X-Forwarded-Scheme: ""
          X-Forwarded-Ssl: ""
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [noren, no-claims]
      service: api
  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001

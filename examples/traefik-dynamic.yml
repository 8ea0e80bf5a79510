# The routing that traefik.yml loads.
http:
  middlewares:
    noren:
      forwardAuth:
        address: http://127.0.0.1:8082/
        # Traefik describes the request itself, whatever headers the caller sent.
        trustForwardHeader: false
        # These replace a caller's own copies.
        authResponseHeaders: [X-Noren-Client, X-Noren-User, X-Noren-Plan]
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [noren]
      service: api
  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001

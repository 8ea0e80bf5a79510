# Envoy Gateway asks the Service "noren" about each request to the HTTPRoute "api".
# noren needs forward_auth: {listen: ":8082"}, and Envoy's pods in trusted_proxies.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: noren
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  extAuth:
    failOpen: false
    statusOnError: 503 # version 1.7 and older lack this setting: remove it, and they say 403
    timeout: 10s
    # noren sees only these and Authorization. Add any other that your config reads.
    headersToExtAuth:
      [x-forwarded-for, x-api-key, cookie, origin, access-control-request-method,
       x-http-method-override, x-http-method, x-method-override, x-request-id, traceparent]
    http:
      backendRefs:
        - {name: noren, port: 8082}
      path: /envoy
      # These replace a caller's own copies.
      headersToBackend: [x-noren-client, x-noren-user, x-noren-plan, x-request-id]

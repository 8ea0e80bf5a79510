# Istio's ingress gateway asks the Service "noren" in the namespace "default" about each request.
# noren needs forward_auth: {listen: ":8082"}, and the gateway's pods in trusted_proxies.
#
# This first document is for istioctl install -f. Merge it into your own.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    extensionProviders:
      - name: noren
        envoyExtAuthzHttp:
          service: noren.default.svc.cluster.local
          port: 8082
          pathPrefix: /envoy
          timeout: 10s
          failOpen: false
          statusOnError: "503"
          # noren sees only these and Authorization. Add any other that your config reads.
          includeRequestHeadersInCheck:
            [x-forwarded-for, x-api-key, cookie, origin, access-control-request-method,
             x-http-method-override, x-http-method, x-method-override, x-request-id, traceparent]
          # These replace a caller's own copies.
          headersToUpstreamOnAllow: [x-noren-client, x-noren-user, x-noren-plan, x-request-id]
          # Without headersToDownstreamOnDeny, a refusal reaches the caller with all its headers.
          headersToDownstreamOnAllow: ["x-ratelimit-*", "ratelimit*", x-request-id]
---
# This one is for kubectl apply. Select a gateway, not a sidecar: a sidecar does not add
# its peer to x-forwarded-for, so callers would name themselves.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: noren
  namespace: istio-system
spec:
  selector:
    matchLabels: {istio: ingressgateway}
  action: CUSTOM
  provider: {name: noren}
  rules:
    - {}

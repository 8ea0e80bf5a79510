# Two services behind a load balancer, called from a web page.
listen: 127.0.0.1:8080
trusted_proxies: [10.0.0.0/8]            # the balancer; it names the caller in X-Forwarded-For
cors_origins: ["https://app.example.com"] # this page may read a 429 and its headers

routes:
  - name: search
    match: {path: /search/}
    upstream: http://127.0.0.1:9002
    strip_prefix: /search
  - name: api
    upstream: http://127.0.0.1:9001

limits:
  # A page load may send 50 at once. The office is exempt.
  - name: visitor
    rate: 10/s
    burst: 50
    except: {ip: 192.0.2.0/24}

  # Search takes 200 a second from everyone together. A spike waits, up to half a second.
  - name: search-capacity
    key: global
    rate: 200/s
    queue: 100
    status: 503
    match: {route: search}

  # On trial: the access log shows whom it would refuse.
  - name: stricter-visitor
    rate: 100/1m
    dry_run: true

# Three limits on one request: its address, its API key, and one costly operation.
# A request that any of them refuses spends nothing from the others.
upstream: http://127.0.0.1:9001

clients:
  # These are the digests of the keys "demo-key-1" and "demo-key-2". For your own:
  #   printf %s "$KEY" | sha256sum
  app01:
    keys: ["sha256:0b2c109e25ac7d47cc0c56f999832031c7391890ee1893f299b5df9a9256f1d1"]
  app02:
    keys: ["sha256:fb26de5bd8d2479f8dff2c28ddb73a4617bd9d89d91800a592c056bff6f6cdb2"]

limits:
  # Holds back floods, and callers who guess keys.
  - name: address
    key: ip
    rate: 2000/5m
    except: {path: /healthz}

  # A fair share for each customer. Without a known key, the answer is 401.
  - name: key
    key: client
    rate: 100/s
    on_missing_key: reject
    except: {path: /healthz}

  # Guards the operation that costs the backend most.
  - name: export
    key: client
    rate: 10/1m
    match: {method: POST, path: "/reports/{id}/export"}

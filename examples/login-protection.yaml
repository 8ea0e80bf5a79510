# Slows down password guessing, from one address or from many. See docs/login.md.
upstream: http://127.0.0.1:9001
max_body: 64KiB   # of a login; no other body is read

limits:
  # Five failures in a quarter of an hour cost an address an hour.
  - name: failed-logins
    rate: 5/15m
    match: {path: /login, method: POST}
    count_if: {status: [401, 403]}
    ban: 1h

  # All addresses together get twenty guesses an hour at one account. While someone
  # keeps using them up, the account's owner cannot log in either.
  - name: failed-by-account
    key: "body:email"
    rate: 20/1h
    match: {path: /login, method: POST}
    count_if: {status: [401, 403]}
    on_missing_key: reject

  # Checking a password is costly, whether or not it is right.
  - name: all-logins
    rate: 60/1m
    match: {path: /login, method: POST}

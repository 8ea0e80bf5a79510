# Slows down password guessing. Correct logins count only against the second limit.
upstream: http://127.0.0.1:9001

limits:
  # Five failures in a quarter of an hour cost an address an hour.
  - name: failed-logins
    rate: 5/15m
    match: {path: /login, method: POST}
    count_if: {status: [401, 403]}
    ban: 1h

  # Checking a password is costly, whether or not it is right.
  - name: all-logins
    rate: 60/1m
    match: {path: /login, method: POST}

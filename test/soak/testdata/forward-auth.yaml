# The soak adds limits.yaml and a store.
forward_auth: {listen: "${FORWARD_AUTH}"}
access_log: access.log
admin: {listen: "127.0.0.1:0", token: "${ADMIN_TOKEN}"}

limits:

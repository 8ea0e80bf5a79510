# Traefik asks noren about each request: noren serve -c forward-auth.yaml
# Try it from this folder with: traefik --configFile traefik.yml
global:
  checkNewVersion: false
  sendAnonymousUsage: false
entryPoints:
  web:
    address: 127.0.0.1:8080
providers:
  file:
    filename: traefik-dynamic.yml

listen: "{{.Address}}"
upstream: http://{{.Backend}}
admin: {listen: "127.0.0.1:0"}
access_log: {{if .Layered}}access.log{{else}}off{{end}}
{{- if .Certificate}}
tls: {cert: "{{.Certificate}}", key: "{{.Certificate}}"}
{{- end}}
{{- if .Capacity}}
capacity: auto
{{- end}}
{{- if .NoFastLane}}
fast_lane: false
{{- end}}
{{- if .Redis}}
store: {redis: "redis://{{.Redis}}", prefix: "{{.Address}}:", timeout: 5s}
{{- end}}
{{- if .OtherRoutes}}
routes:
{{- range $i, $_ := .OtherRoutes}}
  - {name: r{{$i}}, match: {path: /service-{{$i}}/}}
{{- end}}
  - {name: orders, match: {path: /orders}}
{{- end}}
{{- if .Example}}
{{.Example}}
{{- else}}
limits:
{{- range $i, $_ := .OtherRoutes}}
  - {name: l{{$i}}, rate: 100/s, match: {{if lt $i 500}}{route: r{{$i}}}{{else}}{path: "/service-{{$i}}/{id}"}{{end}}}
{{- end}}
  - name: key
    key: header:X-API-Key
    rate: {{if .Spent}}1/1h{{else if .Roomy}}1000000/s{{else}}100/s{{end}}
{{- if .Redis}}
    on_store_error: refuse # counting locally would flatter the figure
{{- end}}
{{- if .Layered}}
  - {name: address, key: ip, rate: 1000000/s}
  - {name: orders, key: "header:X-API-Key", rate: 5000/1m, match: {path: /orders}}
  - {name: quota, key: "header:X-API-Key", quota: 1000000/month}
{{- end}}
{{- end}}

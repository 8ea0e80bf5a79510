package logread

// This file lists the formats that are recognised. To add one, add a row.

// A field is a fact about a request that logs have under various names.
type field int

const (
	arrivalTime field = iota
	endTime           // or the time of day alone, beside a date
	date

	address        // or a host name, or a list as in X-Forwarded-For
	addressAndPort // whose IPv6 address may have no brackets
	leadingFields  // all that stands before the time in the common format

	requestLine
	method
	target // the path and query, or a whole URL, as sent
	path   // which the server may have decoded
	query
	host
	user

	status
	bytesSent
	bytesReceived
	cost

	seconds
	milliseconds
	nanoseconds
	durationWithUnit // such as "0.25s"

	fieldCount
)

// fieldNames lists the names of each field, the best first. Letter case and the
// characters "_-.@" make no difference, so client_ip is also ClientIP and client.ip.
type fieldNames [fieldCount]string

// A dialect has names that mean something else, or nothing, in other logs.
type dialect struct {
	name   string
	marker string // a field that tells it from the others
	names  fieldNames
}

var dialects = []dialect{
	{name: "Caddy", marker: "request.remote_ip", names: fieldNames{seconds: "duration"}},
	{name: "Caddy", marker: "request.remote_addr", names: fieldNames{seconds: "duration"}},
	{name: "Traefik", marker: "StartUTC", names: fieldNames{nanoseconds: "Duration"}},
	{name: "Envoy", marker: "response_flags", names: fieldNames{milliseconds: "duration"}},
	{name: "Envoy", marker: "downstream_remote_address", names: fieldNames{milliseconds: "duration"}},
	{name: "Cloudflare", marker: "EdgeStartTimestamp", names: fieldNames{
		arrivalTime: "EdgeStartTimestamp",
		method:      "ClientRequestMethod",
		target:      "ClientRequestURI ClientRequestPath",
		host:        "ClientRequestHost",
		status:      "EdgeResponseStatus",
		bytesSent:   "EdgeResponseBodyBytes EdgeResponseBytes",
	}},
	{name: "Google Cloud", marker: "httpRequest.requestUrl", names: fieldNames{arrivalTime: "timestamp"}},
	{name: "AWS API Gateway", marker: "httpMethod", names: fieldNames{
		arrivalTime:  "requestTimeEpoch requestTime",
		path:         "path resourcePath",
		host:         "domainName",
		milliseconds: "responseLatency",
	}},
	{name: "CloudFront", marker: "x-edge-location", names: fieldNames{host: "x-host-header", seconds: "time-taken"}},
}

// commonNames mean the same in every log. nginx's variables and W3C's fields are among
// them. A bare "duration" is not, since its unit could be any.
var commonNames = fieldNames{
	arrivalTime: "StartUTC start_time started_at request_creation_time",
	endTime:     "msec ts time_iso8601 time_local timestamp time datetime date",
	date:        "date",

	address: "client_ip ClientHost c-ip remote_addr remote_ip ClientAddr downstream_remote_address remote_address " +
		"client_address remote_host source_ip src_ip ip_address ip x_forwarded_for http_x_forwarded_for " +
		"http_x_real_ip http_cf_connecting_ip",
	addressAndPort: addressAndPortVariable,
	leadingFields:  "leading_fields",

	requestLine: "request request_line",
	method:      "request_method cs-method http_method method verb",
	target:      "request_uri RequestPath cs-uri request_url url.original",
	path:        "cs-uri-stem uri path url.path url request",
	query:       "args query_string cs-uri-query url.query",
	host:        "host http_host RequestHost cs-host authority server_name vhost url.domain",
	user:        "remote_user user_id ClientUsername cs-username user",

	status:        "status DownstreamStatus sc-status status_code response_code response.status response.status_code res.statusCode",
	bytesSent:     "body_bytes_sent bytes_sent size DownstreamContentSize sc-bytes bytes response_size response_length response.body.bytes",
	bytesReceived: "bytes_read RequestContentSize cs-bytes bytes_received request_size request_bytes content_length request_length",
	cost:          "cost",

	seconds:          "request_time duration_seconds",
	milliseconds:     "time-taken duration_ms latency_ms response_time_ms",
	durationWithUnit: "duration latency",
}

// headerNames are the fields that hold a request header, but have no prefix that says so.
var headerNames = map[string]string{
	"X-Forwarded-For":  "x_forwarded_for forwarded_for xff",
	"X-Real-Ip":        "x_real_ip",
	"Cf-Connecting-Ip": "cf_connecting_ip",
	"User-Agent":       "user_agent ClientRequestUserAgent",
	"Referer":          "referer referrer ClientRequestReferer",
}

// These begin the name of a field that holds a header.
var (
	requestHeaderPrefixes  = []string{"http_", "cs(", "headers.", "requestheaders.", "request_headers."}
	responseHeaderPrefixes = []string{"sent_http_", "upstream_http_", "sc(", "resp_headers.", "responseheaders.", "downstream_", "origin_"}
)

// containers are the JSON objects whose members are read as if they stood outside them.
var containers = []string{"request", "req", "http", "httprequest", "jsonpayload", "fields", "attributes", "identity", "_source"}

const (
	commonFields   = `[$time_local] "$request" $status $body_bytes_sent`
	combinedFields = ` "$http_referer" "$http_user_agent"`

	loadBalancerFields = `$time $balancer $remote_addr:$remote_port $backend $t1 $request_time $t3 $status $backend_status ` +
		`$bytes_received $bytes_sent "$request"`

	envoyStart = `[$start_time] "$request" $status $flags `
	envoyEnd   = `$bytes_received $bytes_sent $duration_ms $upstream_ms "$http_x_forwarded_for" "$http_user_agent" "$id" "$host"`
	istioEnd   = ` "$upstream" $cluster $upstream_local $downstream_local $remote_addr`
)

// textFormats are written as --format is. A line may end anywhere in the optional part,
// and may have more fields behind it. A variable that is no field's name is passed over.
var textFormats = []struct {
	name               string
	required, optional string

	// mayEndInForwardedFor means that people often add X-Forwarded-For behind the last field.
	mayEndInForwardedFor bool
}{
	{name: "combined", required: `$leading_fields ` + commonFields, optional: combinedFields, mayEndInForwardedFor: true},
	{name: "ingress-nginx", required: `$remote_addr - [$real_ip] - $remote_user ` + commonFields, optional: combinedFields},
	{
		name:     "AWS ALB",
		required: `$type ` + loadBalancerFields,
		optional: ` "$http_user_agent" $cipher $tls $group "$trace" "$domain" "$certificate" $priority $request_creation_time`,
	},
	{name: "AWS ELB", required: loadBalancerFields, optional: ` "$http_user_agent"`},
	{name: "Envoy", required: envoyStart + envoyEnd},
	{name: "Istio", required: envoyStart + `"$failure" ` + envoyEnd, optional: istioEnd},
	{name: "Istio", required: envoyStart + `"$policy" "$failure" ` + envoyEnd, optional: istioEnd},
	{
		name:     "HAProxy",
		required: `$remote_addr:$remote_port [$start_time] $frontend $backend $t1/$t2/$t3/$t4/$duration_ms $status $bytes_sent $others "$request"`,
	},
}

package nginx

import (
	"regexp"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// names matches any of the space-separated names, in which * stands for any text.
func names(list string) *regexp.Regexp {
	alternatives := strings.Join(strings.Fields(list), "|")
	return regexp.MustCompile("^(" + strings.ReplaceAll(alternatives, "*", ".*") + ")$")
}

// handledElsewhere are the directives that are translated, or reported where their effect is known.
var handledElsewhere = names(`server location upstream geo map listen server_name set return try_files error_page
	limit_req limit_conn limit_(req|conn)_(zone|status|dry_run) set_real_ip_from real_ip_* root alias internal allow satisfy
	(proxy|grpc|fastcgi|uwsgi|scgi)_pass (proxy|grpc)_(set_header|read_timeout) ssl ssl_certificate ssl_certificate_key`)

// harmless are the directives that tune nginx, or only matter to what is reported anyway.
// Any that is not listed is reported, since it may do anything.
var harmless = names(`user pid daemon env events load_module master_process worker_* pcre_jit thread_pool lock_file timer_resolution
	*_log log_* *_log_level open_* *_hash_* *_temp_* *buffer* *_pool_size *_timeout keepalive_* lingering_* reset_timedout_connection
	sendfile* tcp_no* aio* directio* postpone_output gzip* gunzip brotli* zstd* http2* http3* quic_* resolver server_tokens msie_*
	ssl_(protocols|ciphers|prefer_server_ciphers|session_*|dhparam|ecdh_curve|stapling*|trusted_certificate|early_data|conf_command)
	ssl_(client_certificate|verify_depth) auth_basic_user_file auth_request_set lua_* init_by_lua* split_clients
	default_type types charset* index autoindex* etag expires if_modified_since *_in_redirect absolute_redirect recursive_error_pages
	keepalive least_conn least_time random zone
	underscores_in_headers ignore_invalid_headers chunked_transfer_encoding limit_rate_after stub_status fastcgi_* uwsgi_* scgi_*
	proxy_(http_version|next_upstream*|ignore_*|pass_header|socket_keepalive|no_cache|cache_*|ssl_(server_name|protocols|verify*))`)

// differences say what is lost with a directive. The first entry that has its name counts.
var differences = []struct {
	names *regexp.Regexp
	kind  importer.Kind
	cause string
}{
	{names(`deny limit_except auth_* secure_link* ssl_verify_client`), importer.Serving, "noren has no such access rule, and forwards the requests that it stops"},
	{names(`rewrite if js_content *_by_lua*`), importer.Serving, "it can change where a request goes, which noren decides by host and path alone"},
	{names(`client_max_body_size`), importer.Serving, "noren forwards a body of any size, so the upstream must bound it"},
	{names(`ip_hash hash sticky`), importer.Serving, "noren does not keep a caller on one replica"},
	{names(`limit_rate`), importer.Serving, "noren does not slow down a response; a bandwidth limit caps the bytes in a period"},
	{names(`proxy_cache`), importer.Remark, "noren has no cache, so every request reaches the upstream"},
	{names(`add_header more_set_headers`), importer.Remark, "noren adds no headers to a response; have the upstream send them"},
	{names(`*limit_(req|conn)*`), importer.Changed, "it is not a directive of nginx's own limits, and is not applied"},
	{names(`*`), importer.Serving, "noren has nothing like it"},
}

// reviewTree reviews a server or a location, and the locations inside it.
func (t *translator) reviewTree(b *block) {
	for _, l := range b.locations {
		if l.kind == unusableLocation {
			t.leaveOut(l, l.problem)
		} else {
			t.reviewTree(l.block)
		}
	}
	// Where nginx only denies or answers, nothing else in the block has an effect on the API.
	closer, _ := b.closedBy()
	isDeadEnd := b.returnsEarly() || (closer != nil && closer.name == "deny")
	if !isDeadEnd || b.locations != nil {
		t.review(b.directive)
		t.reviewRewrites(b)
	}
}

// review reports the directives of one level that are not translated.
func (t *translator) review(level *directive) {
	for _, d := range level.body {
		switch {
		case d.name == "stream":
			t.lose("noren limits HTTP only", limitsIn(d)...)
			t.reportDifference(d)
		case d.name == "set" && t.variables[variableName(d.arg(0))] != nil:
			t.noteAs(importer.Changed, d, "set "+d.arg(0), "it overrides a geo or map, and a key that reads the variable follows only that block")
		case d.name == "if":
			t.reportDifference(d)
			t.review(d)
		case handledElsewhere.MatchString(d.name), d.isLimit(), isNeutral(d):
		case harmless.MatchString(d.name):
			t.ignoredDirectives[d.name] = true
		case d.name == "add_header" && strings.HasPrefix(strings.ToLower(d.arg(0)), "access-control-"):
			t.noteAs(importer.Serving, d, d.name+" "+d.arg(0), "browsers need it, and noren adds no headers to a response; have the upstream send it")
		default:
			t.reportDifference(d)
		}
	}
}

// isNeutral reports whether the directive only turns its feature off.
func isNeutral(d *directive) bool {
	switch {
	case d.name == "merge_slashes" || strings.HasPrefix(d.name, "proxy_pass_request_"):
		return d.arg(0) == "on"
	case d.name == "client_max_body_size" || d.name == "limit_rate":
		return d.arg(0) == "0"
	default:
		return len(d.args) == 1 && (d.arg(0) == "off" || d.arg(0) == "default")
	}
}

func (t *translator) reportDifference(d *directive) {
	for _, difference := range differences {
		if !difference.names.MatchString(d.name) {
			continue
		}
		if !t.LimitsOnly || difference.kind == importer.Changed {
			t.note(difference.kind, d, difference.cause)
		}
		return
	}
}

// reviewRewrites reports the rewrites that make nginx choose a location again, if limits differ
// by location. nginx then applies the limits of the new path, and noren those of the old.
func (t *translator) reviewRewrites(b *block) {
	rewrites := b.settings["rewrite"]
	for _, condition := range b.settings["if"] {
		rewrites = append(rewrites, condition.body...)
	}
	for _, d := range rewrites {
		flag := d.arg(2)
		redirects := flag == "redirect" || flag == "permanent" || strings.Contains(d.arg(1), "://")
		stays := flag == "break" && b != b.server()
		if d.name == "rewrite" && !redirects && !stays && b.server().limitsDifferByLocation() {
			t.note(importer.Changed, d, "nginx applies the limits of the rewritten path, and noren those of the path that the caller sent")
		}
	}
}

func (b *block) limitsDifferByLocation() bool {
	for _, l := range b.locations {
		if l.ownLimits() != nil || l.limitsDifferByLocation() {
			return true
		}
	}
	return false
}

package nginx

import "strings"

// skipDirective handles a directive that is not translated. It is a gap if losing it
// would change which requests get through. Any other is only listed in a comment.
func (t *translator) skipDirective(d *directive) {
	switch {
	case restrictsAccess(d):
		t.addGap(d, "%s: noren has no such access rule, and forwards the requests that it stops", d.name)
	case mayReroute(d):
		t.addGap(d, "%s: it can change where a request goes, which noren decides by host and path alone", d.name)
	case altersForwarding(d):
		t.addGap(d, "%s: noren forwards what this would hold back or replace", d.name)
	case d.name == "limit_rate" && d.arg(0) != "0":
		t.addGap(d, "limit_rate: noren does not slow down a response; a bandwidth limit caps the bytes in a period")
	case d.name == "merge_slashes" && d.arg(0) == "off":
		t.addGap(d, "merge_slashes off: noren always merges slashes to match a path")
	case d.name == "stream":
		t.addGap(d, "stream: noren limits HTTP only")
	case d.name == "error_page" && (d.hasArg("429") || d.hasArg("503")):
		t.addGap(d, "error_page: a refusal's answer is not translated; give the limit a status and a body")
	default:
		t.ignoredDirectives[d.name] = true
	}
}

func restrictsAccess(d *directive) bool {
	switch d.name {
	case "deny", "internal", "limit_except", "ssl_verify_client",
		"auth_basic", "auth_request", "auth_jwt",
		"secure_link", "secure_link_secret":
		return d.arg(0) != "off"
	default:
		return false
	}
}

func mayReroute(d *directive) bool {
	switch d.name {
	case "rewrite", "if", "try_files", "js_content":
		return true
	default:
		return strings.Contains(d.name, "_by_lua")
	}
}

func altersForwarding(d *directive) bool {
	switch d.name {
	case "proxy_method", "proxy_set_body", "proxy_hide_header":
		return true
	default:
		return strings.HasPrefix(d.name, "proxy_pass_request_") && d.arg(0) == "off"
	}
}

package llm

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// A Vendor is the maker of an API and of the SDKs that call it.
type Vendor uint8

// The vendors.
const (
	OpenAI Vendor = iota
	Anthropic
	Google
	Bedrock
)

// An Error is a refusal, to be put in a vendor's shape.
type Error struct {
	Status  int
	Message string
	IsQuota bool // a budget is spent, as against a rate
}

// names are what the vendors call an error.
type names struct{ openAIType, openAICode, anthropic, google, bedrock string }

func (e Error) names() names {
	switch {
	case e.IsQuota:
		return names{"insufficient_quota", "insufficient_quota", "rate_limit_error", "RESOURCE_EXHAUSTED", "ServiceQuotaExceededException"}
	case e.Status == http.StatusTooManyRequests:
		return names{"rate_limit_error", "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"}
	case e.Status == http.StatusUnauthorized:
		return names{"invalid_request_error", "invalid_api_key", "authentication_error", "UNAUTHENTICATED", "AccessDeniedException"}
	case e.Status == http.StatusForbidden:
		return names{"invalid_request_error", "permission_denied", "permission_error", "PERMISSION_DENIED", "AccessDeniedException"}
	case e.Status >= http.StatusInternalServerError:
		return names{"server_error", "server_error", "api_error", "UNAVAILABLE", "ServiceUnavailableException"}
	default:
		return names{"invalid_request_error", "invalid_request", "invalid_request_error", "INVALID_ARGUMENT", "ValidationException"}
	}
}

// AppendJSON adds the error to dst as the vendor's SDKs expect it.
func (e Error) AppendJSON(dst []byte, vendor Vendor) []byte {
	message, _ := json.Marshal(e.Message)
	n := e.names()
	switch vendor {
	case Anthropic:
		return fmt.Appendf(dst, `{"type":"error","error":{"type":%q,"message":%s}}`+"\n", n.anthropic, message)
	case Google:
		return fmt.Appendf(dst, `{"error":{"code":%d,"message":%s,"status":%q}}`+"\n", e.Status, message, n.google)
	case Bedrock:
		return fmt.Appendf(dst, `{"__type":%q,"message":%s}`+"\n", n.bedrock, message)
	default:
		return fmt.Appendf(dst, `{"error":{"message":%s,"type":%q,"param":null,"code":%q}}`+"\n", message, n.openAIType, n.openAICode)
	}
}

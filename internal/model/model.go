// Package model finds which language model a request calls.
package model

import (
	"bufio"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
)

// maxNameBytes is how much of a name is read.
const maxNameBytes = 256

// pathsWithName match the paths of Gemini and Vertex, of Azure OpenAI, and of Bedrock.
var pathsWithName = []*regexp.Regexp{
	regexp.MustCompile(`(?i)/(?:models|tunedModels)/([^/]+):[A-Za-z]+$`),
	regexp.MustCompile(`(?i)/openai/deployments/([^/]+)/`),
	regexp.MustCompile(`(?i)/model/(.+)/(?:converse|invoke)[a-z-]*$`),
}

// pathsWithNameInBody matches the endpoints of language models. In any other API, a
// field called "model" may mean something else, such as the model of a car.
var pathsWithNameInBody = regexp.MustCompile(`/(?:chat|completions?|responses|compact|messages|count_tokens|input_tokens|` +
	`generate|generations?|interactions|embed|embeddings|rerank|classify|moderations|ocr|` +
	`images/(?:edits|variations)|audio/[a-z]+|videos)/?$`)

// InPath returns the model that a request names in its path, or "".
func InPath(method, path string) string {
	if method != http.MethodPost {
		return ""
	}
	for _, pattern := range pathsWithName {
		if match := pattern.FindStringSubmatch(path); match != nil {
			return match[1]
		}
	}
	return ""
}

// MayBeInBody reports whether an endpoint takes the model from the body.
func MayBeInBody(method, path string) bool {
	return method == http.MethodPost && pathsWithNameInBody.MatchString(path) && InPath(method, path) == ""
}

// InBody returns the field "model" of a JSON object or a multipart form, or "".
// Its memory does not grow with the body.
func InBody(body io.Reader, contentType string) string {
	media, parameters, _ := mime.ParseMediaType(contentType)
	if media == "multipart/form-data" {
		return inForm(multipart.NewReader(body, parameters["boundary"]))
	}
	return inJSON(bufio.NewReader(body))
}

func inForm(form *multipart.Reader) string {
	for {
		part, err := form.NextRawPart()
		if err != nil {
			return ""
		}
		if part.FormName() == "model" {
			name, _ := io.ReadAll(io.LimitReader(part, maxNameBytes))
			return string(name)
		}
	}
}

// inJSON scans for the top-level field "model", without checking the syntax. It avoids
// encoding/json, which would hold each whole string in memory, even a large image.
func inJSON(body *bufio.Reader) string {
	var lastString []byte
	modelIsNext := false
	depth := 0
	for {
		c, err := body.ReadByte()
		if err != nil {
			return ""
		}
		switch c {
		case '"':
			lastString = readString(body, lastString[:0])
			if modelIsNext {
				return string(lastString)
			}
		case ':':
			modelIsNext = depth == 1 && string(lastString) == "model"
		case '{', '[':
			depth++
			modelIsNext = false
		case '}', ']':
			depth--
		case ',':
			modelIsNext = false
		}
	}
}

// readString reads up to a string's closing quote, and appends its start to text.
// It drops the backslash of an escape, so that "a\/b" is "a/b".
func readString(body *bufio.Reader, text []byte) []byte {
	for {
		c, err := body.ReadByte()
		if err != nil || c == '"' {
			return text
		}
		if c == '\\' {
			c, _ = body.ReadByte()
		}
		if len(text) < maxNameBytes {
			text = append(text, c)
		}
	}
}

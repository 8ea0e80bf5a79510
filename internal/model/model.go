// Package model finds which language model a request calls.
package model

import (
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"

	"github.com/noren/noren/internal/jsonscan"
)

// maxNameBytes is how much of a name in a form is read. A [jsonscan.Scanner] keeps as much.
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
	return inJSON(body)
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

// inJSON stops reading soon after the top-level field "model". It ignores faults in the syntax.
func inJSON(body io.Reader) string {
	var finder nameFinder
	scanner := jsonscan.NewScanner(&finder)
	piece := make([]byte, 4<<10)
	for !finder.found {
		n, err := body.Read(piece)
		_, _ = scanner.Write(piece[:n])
		if err != nil {
			break
		}
	}
	return finder.name
}

// A nameFinder keeps the first string that is given for the top-level field "model".
type nameFinder struct {
	name  string
	found bool
}

func (f *nameFinder) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	isModel := len(path) == 1 && path[0].Is("model") && value.Kind == jsonscan.String
	if isModel && !f.found {
		f.name = string(jsonscan.Unescape(value.Text))
		f.found = true
	}
}

// Package page holds the look that the dashboard and the replay report share.
package page

import _ "embed" // for the style sheet

// CSS is the style sheet.
//
//go:embed page.css
var CSS string

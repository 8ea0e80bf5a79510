package docs

import (
	"regexp"
	"strings"
	"testing"
)

// proof finds a folder in backquotes, and the tests that are listed behind it.
var proof = regexp.MustCompile("`([./\\w]+)`:((?:,?\\s+`(?:Test|Fuzz)\\w+`)+)")

func TestEachPromiseNamesTestsThatExist(t *testing.T) {
	files := read(t, "promises.md", "testing.md")
	page := files["testing.md"]
	promises := regexp.MustCompile(`(?m)^(\d)\. \*\*(.+?)\.\*\*`).FindAllStringSubmatch(files["promises.md"], -1)
	if len(promises) == 0 {
		t.Fatal("no promises")
	}
	for _, promise := range promises {
		row := regexp.MustCompile(`(?m)^\| ` + promise[1] + `\. ` + promise[2] + ` \|.*`).FindString(page)
		if !proof.MatchString(row) {
			t.Errorf("%q names no test", promise[2])
		}
	}

	for _, list := range proof.FindAllStringSubmatch(page, -1) {
		var source strings.Builder
		for _, file := range read(t, "../"+list[1]+"/*_test.go") {
			source.WriteString(file)
		}
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(list[2], -1) {
			if !strings.Contains(source.String(), "\nfunc "+name+"(") {
				t.Errorf("%s has no %s", list[1], name)
			}
		}
	}
	if stray := regexp.MustCompile("`Test\\w+`").FindAllString(proof.ReplaceAllString(page, ""), -1); stray != nil {
		t.Errorf("named without a folder, and so not checked: %v", stray)
	}
}

package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
)

func TestTheDashboardListsAQuotasCustomersAndTheBlocks(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := start(t, `admin: {listen: "127.0.0.1:0", token: open-sesame}
jwt: {secret: `+tokenSecret+`, plan_claim: plan}
limits: [{name: monthly, key: user, quota: 4/month, plans: {pro: {quota: 2/month, overage: allow}}}]`)
		user := func(name, plan string) string {
			return hmacToken(tokenSecret, fmt.Sprintf(`"sub":%q,"plan":%q`, name, plan))
		}
		ann := user("Ann Lee", "pro")
		r.expect("200 200 200", "/", ann)
		r.wait(31 * 24 * time.Hour)
		r.expect("200", "/", ann)
		r.expect("200 200 200", "/", user(markup, ""))
		for i := range 120 {
			r.expect("200", "/", user(fmt.Sprintf("user-%03d", i), ""))
		}
		b := r.openDashboard(size)
		b.shows("#login", "Admin token")
		b.press("open-sesame", kb.Enter)

		b.click(limitCard("monthly"), "Customers")
		b.shows("#report-summary", "The fullest 100 of 122 rows")
		b.shows("#report-rows button", markup+" Ann Lee user-000")
		b.shows("#report-rows tbody tr:first-child", "3 4 75%")
		b.tookNoMarkup()
		polls := b.requestsFor("/api/status")
		r.eventually("two polls", func() bool { return b.requestsFor("/api/status") >= polls+2 })
		equal(r, "reports", b.requestsFor("/api/report"), 1)
		csv := b.download("monthly-running.csv", func() { b.click("#report", "Download CSV") })
		equal(r, "lines of the CSV", strings.Count(csv, "\n"), 123)

		b.fill("#report-containing", "user-119")
		b.press(kb.Enter)
		b.shows("#report-summary", "1 row.")
		b.shows("#report-rows", "user-119")
		b.fill("#report-containing", "")
		b.choose("#report-period", "date")
		b.fill("#report-date", "yesterday")
		b.press(kb.Enter)
		b.shows("#report-summary", "The period: write last")
		b.choose("#report-period", "last")
		b.shows("#report-rows", "Ann Lee pro 3 2 1 150% 1 Feb 2030, 09:00 GMT+9")

		b.click("#report-rows", "Ann Lee")
		b.click(keyCard("monthly"), "Use by period")
		b.shows(keyCard("monthly"), "Used 1 of 2 Left 1", "1 Feb 2030, 09:00 GMT+9 pro 1 2 0 1 Jan 2030, 09:00 GMT+9 pro 3 2 1")
		b.click("#caller", "Block user")
		b.press("24h", kb.Enter)
		b.shows("#outcome", "Blocked the user Ann Lee until 2 Feb 2030, 09:00 GMT+9.")
		r.expect("403", "/", ann)

		b.click("nav", "Blocks")
		b.confirm("#block-rows", "Unblock")
		b.shows("#block-rows", "Nothing is blocked.")
		r.expect("200", "/", ann)
		b.fill("#block-value", "127.0.0.0/8")
		b.confirm("#new-block", "Block")
		b.shows("#block-rows", "127.0.0.0/8 address no end")
		r.expect("403", "/", ann)
	})
}

package config

import (
	"errors"
	"slices"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/usage"
)

// Notify says where to post an event when a key's use crosses a threshold.
type Notify struct {
	URL    string
	Signer *webhooks.Webhook
}

const maxThresholds = 10

func (rd *reader) readNotify(v value) {
	if !v.present() {
		return
	}
	s := v.settings(notifySettings)
	rd.Notify = new(Notify)
	parseInto(&rd.Notify.URL, s["url"].asSecret(), parseServiceURL)
	parseInto(&rd.Notify.Signer, s["secret"].asSecret(), parseWebhookSecret)
	rd.Thresholds = []int64{80, usage.UsedUp}
	if at := s["at"]; at.present() {
		rd.Thresholds = nonEmptyListOf(at, percentParser(1))
		slices.Sort(rd.Thresholds)
		rd.Thresholds = slices.Compact(rd.Thresholds)
	}

	switch {
	case len(rd.Thresholds) > maxThresholds:
		s["at"].failf("at has %d thresholds; the most is %d", len(rd.Thresholds), maxThresholds)
	case !s["url"].present() || !s["secret"].present():
		v.failf(`notify needs the url to post to, and a secret to sign with, such as secret: "${HOOK_SECRET}"`)
	case !rd.Store.KeepsRecords() && rd.isFile:
		v.failf("notify needs a state file or Redis, which keep an event until it is delivered; remove store.path: none")
	case len(v.Problems) == 0 && !slices.ContainsFunc(rd.Limits, isReportable):
		v.failf("notify has no effect without a quota or a bandwidth limit whose key is made of %s", ReportedKinds)
	}
}

// ReportedKinds lists the kinds of key whose usage is kept.
const ReportedKinds = "client, group, user, claim, model, route or global"

func isReportable(r *rule.Rule) bool { return r.Limit.Period != nil && r.Key.IsReportable() }

func parseWebhookSecret(text string) (*webhooks.Webhook, error) {
	signer, err := webhooks.NewWebhook(text)
	if err != nil {
		return nil, errors.New(`it must be whsec_ and then base64, as from: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return signer, nil
}

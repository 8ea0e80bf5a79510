package header

import "time"

// Write adds the dialect's fields to f. The dialects that can describe only one
// limit describe all[primary].
func (d Dialect) Write(f *Fields, now time.Time, all []Allowance, primary int) {
	switch d {
	case XRateLimit:
		writeXRateLimit(f, &all[primary])
	case Draft6:
		writeDraft6(f, now, all, &all[primary])
	case Draft8:
		writeDraft8(f, now, all)
	case Draft12:
		writeDraft12(f, now, all)
	}
}

func writeXRateLimit(f *Fields, a *Allowance) {
	f.AddInt(xRateLimitFields.limit, a.Decision.Limit)
	f.AddInt(xRateLimitFields.remaining, a.Decision.Remaining)
	if reset, ok := a.Reset(); ok {
		f.AddInt(xRateLimitFields.reset, reset)
	}
}

func writeDraft6(f *Fields, now time.Time, all []Allowance, primary *Allowance) {
	f.AddInt(draft6Fields.limit, capInteger(primary.Decision.Limit))
	f.AddInt(draft6Fields.remaining, capInteger(primary.Decision.Remaining))
	if window, ok := primary.effectiveWindow(now); ok {
		f.AddInt(draft6Fields.reset, window)
	}
	f.addList(policyField, all, func(a *Allowance) {
		f.appendPolicy("", a)
	})
}

func writeDraft8(f *Fields, now time.Time, all []Allowance) {
	f.addList(stateField, all, func(a *Allowance) {
		f.appendText(a.Name.quoted)
		f.appendInt(";r=", capInteger(a.Decision.Remaining))
		if window, ok := a.effectiveWindow(now); ok {
			f.appendInt(";t=", window)
		}
	})
	f.addList(policyField, all, func(a *Allowance) {
		f.appendText(a.Name.quoted)
		f.appendPolicy(";q=", a)
	})
}

func writeDraft12(f *Fields, now time.Time, all []Allowance) {
	f.addList(stateField, all, func(a *Allowance) {
		f.appendText(a.Name.shortest)
		f.appendInt(";a=", capInteger(a.Decision.Remaining))
		if window, ok := a.effectiveWindow(now); ok {
			f.appendInt(";w=", window)
		}
		if a.Cost != 1 {
			f.appendInt(";c=", capInteger(a.Cost))
		}
	})
	f.addList(policyField, all, func(a *Allowance) {
		f.appendText(a.Name.shortest)
		f.appendPolicy(";q=", a)
	})
}

// addList adds a field whose value has one member for each allowance.
func (f *Fields) addList(name string, all []Allowance, appendMember func(*Allowance)) {
	f.begin(name)
	for i := range all {
		if i > 0 {
			f.appendText(", ")
		}
		appendMember(&all[i])
	}
}

// appendPolicy writes the limit's rate after prefix. The drafts know only whole
// seconds, so a rate over any other window is converted, and rounded down.
func (f *Fields) appendPolicy(prefix string, a *Allowance) {
	quota := a.Limit.Rate + a.Decision.Granted
	per := a.Per()
	if per%time.Second != 0 {
		roundedPer := time.Duration(Seconds(per)) * time.Second
		quota = int64(float64(quota) * float64(roundedPer) / float64(per))
	}
	f.appendInt(prefix, capInteger(quota))
	if a.Unit != "" {
		f.appendText(`;qu="`)
		f.appendText(a.Unit)
		f.appendText(`"`)
	}
	if per > 0 {
		f.appendInt(";w=", Seconds(per))
	}
}

// capInteger caps n at the 15 digits that a structured field's integer may have.
func capInteger(n int64) int64 { return min(n, 999_999_999_999_999) }

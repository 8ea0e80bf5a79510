package config

import (
	"strings"
	"testing"
	"time"
)

func TestRatesAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[rate][]string{
		{100, time.Second}:         {"100/s", "100/1s", "100 / S", "100r/s", "100 per second", "100 requests a second", "100.0/s"},
		{30, time.Minute}:          {"30r/m", "30/1m", "30 req/min", "30 Calls Per Minute", "30/60s", "30/MIN"},
		{2000, 5 * time.Minute}:    {"2000/5min", "2,000/5m", "2 000 every 5 minutes", "2_000/5m", "2k/300s", "2\u00a0000/5m"},
		{1000, time.Hour}:          {"1000 per hour", "1,000/h", "1000 an hour"},
		{1, 2 * time.Second}:       {"0.5/s", ".5/s", "0.500/s"},
		{3, 2 * time.Second}:       {"1.5/s"},
		{1e6, day}:                 {"1M/day", "1,000,000/24h"},
		{5, 90 * time.Minute}:      {"5/1h30m", "5/1.5h", "5/1 hour 30 min"},
		{0, time.Second}:           {"0/s"},
		{1, 10 * time.Millisecond}: {"1/10ms"},
	} {
		for _, text := range texts {
			if got, err := parseRate(text); err != nil || got != want {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestAnUnclearRateSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"100/M":               "minutes or months",
		"1,5/s":               "ambiguous",
		"1,0000/s":            "ambiguous",
		"1.000/s":             "thousands or a fraction",
		"1.000.000/s":         "ambiguous",
		"100":                 "an amount and a length of time",
		"100/60":              "needs a unit",
		"100/":                "needs a unit",
		"-1/s":                "negative",
		"many/s":              "start with a number",
		"10m/s":               "unknown unit",
		"10/fortnight":        "unit of time is unknown",
		"10/month":            "vary in length",
		"10/0s":               "between 1ms and 366 days",
		"10/367d":             "between 1ms and 366 days",
		"0.0001/day":          "too fine",
		"10000000000000000/s": "10^15",
	} {
		if got, err := parseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestSizesKnowBothKindsOfUnit(t *testing.T) {
	for text, want := range map[string]int64{
		"256MB": 256e6, "256 mb": 256e6, "256M": 256e6, "1.5GiB": 3 << 29, "512Mi": 512 << 20, "1KB": 1000, "1KiB": 1024, "4,096": 4096,
	} {
		if got, err := parseSize(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

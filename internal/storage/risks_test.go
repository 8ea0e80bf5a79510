package storage

import (
	"strings"
	"testing"

	"github.com/noren/noren/internal/redistest"
)

func TestRisksNameTheSettingsThatLoseQuotas(t *testing.T) {
	t.Parallel()
	for want, settings := range map[string][]string{
		"":                 {"appendonly yes", "maxmemory 100mb"},
		"append-only file": nil,
		"evicts keys":      {"appendonly yes", "maxmemory 100mb", "maxmemory-policy volatile-lru"},
	} {
		risks, err := findRisks(t.Context(), redistest.Start(t, settings...).Client)
		if err != nil || len(risks) != min(len(want), 1) || !strings.Contains(strings.Join(risks, ""), want) {
			t.Errorf("%v: got %q, %v", settings, risks, err)
		}
	}
}

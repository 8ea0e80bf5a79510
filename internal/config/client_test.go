package config

import "testing"

func TestAClientWithoutAGroupIsNotBilledUnderAGroupsName(t *testing.T) {
	const member = "\nclients:\n  ann: {keys: [a], group: acme}\n"
	byGroup := limit("key: group, quota: 9/day")
	expectOneProblem(t, map[string]string{
		byGroup + member + "  acme: {keys: [b]}": "a group has this client's name",
	})
	expectValid(t,
		byGroup+member+"  acme: {keys: [b], group: acme}",
		limit("key: client, quota: 9/day")+member+"  acme: {keys: [b]}",
		limit("key: group, rate: 9/s")+member+"  acme: {keys: [b]}",
	)
}

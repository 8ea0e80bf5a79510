// Package llm tests budgets of tokens and money. It runs the noren binary between the
// vendors' own SDKs and a stand-in for their APIs, which keeps a bill to compare with.
//
// scripts/test-tools installs the SDKs that package.json pins.
package llm

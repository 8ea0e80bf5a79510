package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/rule/key"
)

// A Cost says what a request counts as.
type Cost struct {
	// Amount is charged up front. If the response tells the real cost, it is an estimate.
	Amount int64

	// Where the response tells it: in a header, in its JSON, by a call from its
	// handler, or in the way of a language model's API.
	Header   string
	Paths    []meter.Path
	Reported bool
	Tokens   bool

	// LearnsEstimate means that no estimate was given. Amount then serves only until
	// a response has told its cost.
	LearnsEstimate bool
}

// FromResponse reports whether Amount is an estimate.
func (c *Cost) FromResponse() bool {
	return c.Header != "" || len(c.Paths) > 0 || c.Reported || c.Tokens
}

// ReadsUsage reports whether the cost comes from the usage that a language model's API reports.
func (c *Cost) ReadsUsage() bool {
	return c.Tokens || slices.ContainsFunc(c.Paths, func(p meter.Path) bool { return p.UsageField() != "" })
}

// Scale returns what a number in a response is multiplied by: money is told in whole
// units, and counted in millionths.
func (r *Rule) Scale() int64 {
	if r.Currency != "" {
		return money.Unit
	}
	return 1
}

// CostSource names where a response tells the rule's cost. Rules with the same source
// read the same cost from a response.
func (r *Rule) CostSource() string { return r.derived.costSource }

func describeCostSource(r *Rule) string {
	var places []string
	switch {
	case r.Kind == Bandwidth:
		places = append(places, "bytes")
	case r.Cost.Tokens:
		places = append(places, "tokens")
	case r.Cost.Header != "":
		places = append(places, "header:"+r.Cost.Header)
	case r.Cost.Reported:
		places = append(places, "reported")
	}
	for _, path := range r.Cost.Paths {
		places = append(places, "json:"+path.String())
	}
	source := strings.Join(places, "+")
	if r.Currency != "" {
		return source + " in millionths"
	}
	return source
}

// A Tariff turns one call's tokens into a cost under one rule.
type Tariff struct {
	model           *llm.Model
	tier            string // that the call asks for
	mayBeDowngraded bool
	isMoney         bool
}

// An UnmeteredError says why a rule that counts tokens cannot count a request.
type UnmeteredError struct{ why string }

func (e *UnmeteredError) Error() string { return e.why }

// Unmetered returns the error for something that spends where a rule cannot see it.
func (r *Rule) Unmetered(what string) error {
	return &UnmeteredError{why: fmt.Sprintf(
		"The limit %q cannot see what %s spends. To let it pass uncounted, add it to the limit's except.", r.Name, what)}
}

func (r *Rule) unpriced(what string) error {
	return &UnmeteredError{why: fmt.Sprintf(
		"The limit %q has no price for %s. Add one under models, or add the model to the limit's except.", r.Name, what)}
}

// TariffFor returns the tariff of the request's model at a service tier. The error may
// be an [UnmeteredError].
func (r *Rule) TariffFor(s *Subject, tier string) (Tariff, error) {
	name, err := key.ModelOf(&s.Subject)
	if err != nil {
		return Tariff{}, err
	}
	t := Tariff{model: s.set.Models.Find(name), tier: tier, isMoney: r.Currency != ""}
	switch {
	case !t.isMoney:
	case name == "" && t.model.Prices == nil:
		return t, r.unpriced("a call that names no model")
	case t.model.Prices == nil:
		return t, r.unpriced(fmt.Sprintf("the model %+q", name))
	case t.model.PricesAt(tier) == nil:
		return t, &UnmeteredError{why: fmt.Sprintf(
			"The limit %q has no price for the model %+q at the service tier %+.40q. Add one under its tiers in models.", r.Name, name, tier)}
	}
	return t, nil
}

// A Reservation is what a call may cost, before it has run.
type Reservation struct {
	Tariff
	Tokens llm.Tokens // that Amount is for
	Amount int64      // to be reserved
	IsMost bool       // that the call can cost
	Likely int64
}

// ReservationFor prices the request's call. A quota reserves the most that it can cost,
// so that it is never overspent by more. A rate reserves the likely cost, and carries any debt.
func (r *Rule) ReservationFor(s *Subject) (Reservation, error) {
	call := s.Call
	tariff, err := r.TariffFor(s, call.Tier)
	switch {
	case call.Background:
		return Reservation{}, r.Unmetered("a call in background mode")
	case err != nil:
		return Reservation{}, err
	case tariff.isMoney && call.OtherModels:
		return Reservation{}, r.Unmetered("a call that may use other models")
	case tariff.isMoney && call.Writes() && !tariff.prices("").HasOutput:
		return Reservation{}, r.unpriced("this model's output")
	}

	tariff.mayBeDowngraded = call.MayBeDowngraded
	likely := call.Likely(tariff.model.MaxOutput)
	reservation := Reservation{Tariff: tariff, Tokens: likely, Likely: max(1, tariff.CostOf(llm.Usage{Input: likely.Input, Output: likely.Output}))}
	reservation.Amount = reservation.Likely
	if r.Kind == Quota || s.KeepsUsageHidden() {
		reservation.IsMost = true
		reservation.Tokens = call.Most(tariff.model.MaxOutput)
		reservation.Amount = max(1, tariff.mostCostOf(reservation.Tokens))
	}
	return reservation, nil
}

// prices returns those of the tier that served a call, if they are known, or else of the
// one that it asked for.
func (t Tariff) prices(servedTier string) *llm.Prices {
	if served := t.model.Tiers[servedTier]; served != nil {
		return served
	}
	if servedTier == llm.DefaultTier && t.mayBeDowngraded {
		return t.model.Prices
	}
	return t.model.PricesAt(t.tier)
}

// CostOf returns what usage comes to.
func (t Tariff) CostOf(usage llm.Usage) int64 {
	if !t.isMoney {
		return min(usage.Total(), noren.MaxAmount)
	}
	return t.prices(usage.Tier).Cost(usage)
}

func (t Tariff) mostCostOf(tokens llm.Tokens) int64 {
	if !t.isMoney {
		return min(tokens.Input+tokens.Output, noren.MaxAmount)
	}
	most := t.prices("").MostCost(tokens)
	if t.tier == "" { // the provider's own settings may choose any tier
		for _, prices := range t.model.Tiers {
			most = max(most, prices.MostCost(tokens))
		}
	}
	return most
}

// Package llm knows the APIs of language models: which requests spend tokens, the
// most that one can spend, and where its response tells what it did spend.
package llm

// An API is one endpoint that spends tokens and reports them. To add one, add it to apis.
type API struct {
	Vendor Vendor

	// pathEnds are the ways in which its path may end.
	pathEnds []string

	// outputCaps are the request's fields that cap each answer's tokens. An API without
	// any writes no answer.
	outputCaps []string

	// answerCounts are the request's fields that say how many answers there are.
	answerCounts []string

	// usageIsOptional means that a stream tells its usage only if the request asks.
	usageIsOptional bool

	// usageAt lists the objects of a response, or of its events, that hold the usage.
	// A field that comes again replaces its earlier value.
	usageAt []string
	usage   func(fields) Usage

	// finalAt lists the values that show that the usage will not grow any more.
	finalAt []string

	// tellsRunningTotals means that the usage is also final when the response ends.
	tellsRunningTotals bool
}

var apis = []*API{
	{
		Vendor:          OpenAI,
		pathEnds:        []string{"/completions"}, // and /chat/completions
		outputCaps:      []string{"max_completion_tokens", "max_tokens"},
		answerCounts:    []string{"n", "best_of"},
		usageIsOptional: true,
		usageAt:         []string{"usage"},
		usage:           openAIUsage("prompt_tokens", "completion_tokens"),
		finalAt:         []string{"usage"},
	},
	{
		Vendor:     OpenAI,
		pathEnds:   []string{"/responses", "/responses/compact"},
		outputCaps: []string{"max_output_tokens"},
		usageAt:    []string{"usage", "response.usage"},
		usage:      openAIUsage("input_tokens", "output_tokens"),
		finalAt:    []string{"usage", "response.usage"},
	},
	{
		Vendor:   OpenAI,
		pathEnds: []string{"/embeddings"},
		usageAt:  []string{"usage"},
		usage:    embeddingsUsage,
		finalAt:  []string{"usage"},
	},
	{
		Vendor:     Anthropic,
		pathEnds:   []string{"/v1/messages", ":rawPredict", ":streamRawPredict"},
		outputCaps: []string{"max_tokens"},
		usageAt:    []string{"usage", "message.usage"},
		usage:      anthropicUsage,
		finalAt:    []string{"usage"},
	},
	{
		Vendor:             Google,
		pathEnds:           []string{":generateContent", ":streamGenerateContent"},
		outputCaps:         []string{"generationConfig.maxOutputTokens", "generation_config.max_output_tokens"},
		answerCounts:       []string{"generationConfig.candidateCount"},
		usageAt:            []string{"usageMetadata"},
		usage:              geminiUsage,
		finalAt:            []string{"candidates.0.finishReason", "promptFeedback.blockReason"},
		tellsRunningTotals: true,
	},
	{
		Vendor:     Bedrock,
		pathEnds:   []string{"/converse", "/converse-stream"},
		outputCaps: []string{"inferenceConfig.maxTokens"},
		usageAt:    []string{"usage"},
		usage:      converseUsage,
		finalAt:    []string{"usage"},
	},
}

// freePathEnds are the POSTs that spend no tokens. A * stands for one segment.
var freePathEnds = []string{
	"/responses/input_tokens", "/responses/*/cancel", "/chat/completions/*",
	"/messages/count_tokens", "/count-tokens:rawPredict", ":countTokens", ":computeTokens", "/count-tokens",
}

// Fields of a request that mean the same in every API that has them.
var (
	// tierFields choose other prices than the model's usual ones.
	tierFields = []string{"service_tier", "speed", "serviceTier.type", "performanceConfig.latency"}

	// ordinaryTiers are the values of those that mean the usual prices.
	ordinaryTiers = []string{"", "auto", "default", "standard", "standard_only", "unspecified", "on_demand", "traffic_type_unspecified"}

	// attachmentFields hold an image, a sound or a document, or point to one. They may
	// stand at any depth.
	attachmentFields = []string{"image_url", "input_audio", "file_data", "file_id", "file_url", "inlineData", "source"}

	// referenceFields bring in input that the provider holds or fetches.
	referenceFields = []string{
		"previous_response_id", "conversation", "web_search_options", "container", "mcp_servers", "thread",
		"cachedContent", "continuationToken", "promptVariables",
	}

	// ownTools are the types of tool that the caller runs itself. Any other is hosted.
	ownTools = []string{"function", "custom", "functionDeclarations"}
)

// A response says at these which tier has served it.
var servedTierAt = []string{
	"service_tier", "response.service_tier", "usage.service_tier", "message.usage.service_tier",
	"usageMetadata.serviceTier", "usageMetadata.trafficType", "serviceTier.type",
}

// vertexTierPrefix is what Vertex puts before the name of a tier.
const vertexTierPrefix = "on_demand_"

func openAIUsage(input, output string) func(fields) Usage {
	return func(f fields) Usage {
		details := input + "_details."
		u := Usage{
			Cached:         f.number(details + "cached_tokens"),
			CacheWriteLong: f.number(details + "cache_write_tokens_details.ttl_12h_tokens"),
		}
		u.CacheWrite = max(0, f.number(details+"cache_write_tokens")-u.CacheWriteLong)
		u.Input = max(0, f.number(input)-u.AllInput())
		// Some imitators count reasoning only in the total.
		u.Output = max(f.number(output), f.number("total_tokens")-f.number(input))
		return u
	}
}

func embeddingsUsage(f fields) Usage {
	return Usage{Input: max(f.number("prompt_tokens"), f.number("total_tokens"))}
}

func anthropicUsage(f fields) Usage {
	read := func(prefix string) Usage {
		long := f.number(prefix + "cache_creation.ephemeral_1h_input_tokens")
		return Usage{
			Input:          f.number(prefix + "input_tokens"),
			Cached:         f.number(prefix + "cache_read_input_tokens"),
			CacheWrite:     max(0, f.number(prefix+"cache_creation_input_tokens")-long),
			CacheWriteLong: long,
			Output:         f.number(prefix + "output_tokens"),
		}
	}
	u := read("")
	for _, kind := range []string{"compaction", "advisor_message"} { // the totals leave these out
		for _, iteration := range f.elementsWhere("iterations", "type", kind) {
			u = u.plus(read(iteration))
		}
	}
	return u
}

func geminiUsage(f fields) Usage {
	input := f.number("promptTokenCount") + f.number("toolUsePromptTokenCount")
	output := f.number("candidatesTokenCount") + f.number("thoughtsTokenCount")
	cached := f.number("cachedContentTokenCount")
	return Usage{Input: max(0, input-cached), Cached: cached, Output: max(output, f.number("totalTokenCount")-input)}
}

func converseUsage(f fields) Usage {
	u := Usage{Input: f.number("inputTokens"), Cached: f.number("cacheReadInputTokens"), Output: f.number("outputTokens")}
	for _, detail := range f.elementsWhere("cacheDetails", "ttl", "1h") {
		u.CacheWriteLong += f.number(detail + "inputTokens")
	}
	u.CacheWrite = max(0, f.number("cacheWriteInputTokens")-u.CacheWriteLong)
	return u
}

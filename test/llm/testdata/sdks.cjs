// Makes one call for each line of JSON on stdin, and prints a line of JSON about it.
// The line "hang up" aborts the call in progress. Each SDK is given its base URL and
// its key, and no other option.
const readline = require("node:readline");
const { OpenAI } = require("openai");
const { Anthropic } = require("@anthropic-ai/sdk");
const { GoogleGenAI, ApiError } = require("@google/genai");

const messages = [{ role: "user", content: "Say hello." }];

const openAI = ({ url, key }) => new OpenAI({ baseURL: url + "/v1", apiKey: key });

// For each API: how to call it, the text of a plain answer, and a summary of an event.
const apis = {
  chat: {
    call: (order, signal) =>
      openAI(order).chat.completions.create({ model: "gpt-test", messages, ...order.params }, { signal }),
    text: (answer) => answer.choices[0].message.content,
    event: (chunk) => (chunk.choices.length ? (chunk.choices[0].delta.content ?? "stop") : "usage"),
  },
  responses: {
    call: (order, signal) =>
      openAI(order).responses.create({ model: "gpt-test", input: "Say hello.", ...order.params }, { signal }),
    text: (answer) => answer.output_text,
    event: (event) => event.delta ?? event.type,
  },
  anthropic: {
    call: ({ url, key, params }, signal) =>
      new Anthropic({ baseURL: url, apiKey: key }).messages.create(
        { model: "claude-test", max_tokens: 1024, messages, ...params },
        { signal },
      ),
    text: (answer) => answer.content[0].text,
    event: (event) => event.delta?.text ?? event.type,
  },
  gemini: {
    call: ({ url, key, params }, abortSignal) => {
      const { models } = new GoogleGenAI({ apiKey: key, httpOptions: { baseUrl: url } });
      const request = { model: "gemini-test", contents: "Say hello.", config: { abortSignal } };
      return params?.stream ? models.generateContentStream(request) : models.generateContent(request);
    },
    text: (answer) => answer.text,
    event: (chunk) => chunk.text,
  },
};

function describe(error) {
  const isOwn = error instanceof OpenAI.APIError || error instanceof Anthropic.APIError || error instanceof ApiError;
  return { class: isOwn ? error.constructor.name : "foreign", status: error.status, message: error.message };
}

async function run(order, controller) {
  const api = apis[order.api];
  const seen = [];
  try {
    const answer = await api.call(order, controller.signal);
    if (!order.params?.stream) {
      return { seen: [api.text(answer)] };
    }
    for await (const event of answer) {
      seen.push(api.event(event));
      if (order.hangUpAtFirstEvent) {
        controller.abort();
      }
    }
    return { seen };
  } catch (error) {
    return { seen, error: describe(error) };
  }
}

let controller;
readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  if (line === "hang up") {
    controller.abort();
    return;
  }
  controller = new AbortController();
  console.log("result " + JSON.stringify(await run(JSON.parse(line), controller)));
});

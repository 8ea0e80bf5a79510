// Calls to the gateway's JSON API, with the admin token.

const TIMEOUT_MS = 30_000;

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// An ApiError has no status if the gateway gave no answer.
class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const asSentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/(?<![.?])$/, ".");

// send returns the headers of a successful response, and what read makes of its body.
async function send(path, { body, signal, timeout = TIMEOUT_MS, read = (response) => response.json() }) {
  // fetch takes a header as one character for each byte, and throws at any other.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get()));
  const signals = [AbortSignal.timeout(timeout), signal].filter(Boolean);
  let failure;
  try {
    const response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${bytes}` },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any(signals),
    });
    if (response.ok) {
      return { headers: response.headers, content: await read(response) };
    }
    const { error } = await response.json();
    failure = new ApiError(asSentence(error), response.status);
  } catch {
    failure = new ApiError("The gateway does not answer.");
  }
  throw failure;
}

export async function get(path, options = {}) {
  const { content } = await send(path, options);
  return content;
}

export const post = (path, body, options = {}) => get(path, { ...options, body });

export async function getReport(query, signal) {
  const { headers, content } = await send(`report?${new URLSearchParams(query)}`, { signal });
  return { lines: content, total: Number(headers.get("X-Total-Count")) };
}

export function getReportFile(query) {
  return get(`report?${new URLSearchParams({ ...query, format: "csv" })}`, { read: (response) => response.blob() });
}

// A Loader runs one request at a time, so that a slow answer never replaces a newer one.
export class Loader {
  #controller;

  cancel() {
    this.#controller?.abort();
  }

  // load calls show or fail, unless it has been cancelled or overtaken by then.
  async load(request, show, fail) {
    this.cancel();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const [outcome] = await Promise.allSettled([request(signal)]);
    if (signal.aborted) {
      return;
    }
    if (outcome.status === "fulfilled") {
      show(outcome.value);
    } else {
      fail(outcome.reason);
    }
  }
}

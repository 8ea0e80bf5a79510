// The gateway's health in the header, and an alert for each kind of trouble.

import { byId, setLines, setText } from "./dom.js";
import { clock, list, plural, time } from "./format.js";

const storeNames = { memory: "Memory", sqlite: "State file", redis: "Redis" };
const MAX_PROBLEMS = 5;

export function showHeadline(text, tone, facts = []) {
  setText(byId("health"), text);
  byId("health").className = tone;
  setText(byId("store"), facts.map((fact) => `· ${fact}`).join(" "));
}

const showAlerts = (lines) => setLines(byId("alerts"), lines, "p", "note trouble");

export function showHealth(status) {
  const { text, tone } = headlineOf(status);
  showHeadline(text, tone, factsOf(status.store));
  showAlerts(alertsOf(status));
}

export function showFailure(error, lastHeard) {
  showHeadline(error.message.replace(/\.$/, ""), "bad");
  if (lastHeard) {
    showAlerts([`The gateway last answered at ${clock(lastHeard)}. It may be stopped, frozen or out of reach, and these figures are from then.`]);
  }
}

function headlineOf({ draining, store, config, requests }) {
  const name = storeNames[store.kind];
  if (draining) {
    return { text: "The gateway is stopping", tone: "bad" };
  }
  if (store.trouble) {
    return { text: `${name} is failing`, tone: "bad" };
  }
  if (config.rejected) {
    return { text: "A config edit was rejected", tone: "bad" };
  }
  if (requests.refusals.identity_unavailable) {
    return { text: "Checks of credentials have failed", tone: "bad" };
  }
  return { text: `${name} is healthy`, tone: "good" };
}

function factsOf(store) {
  return [
    store.kind === "redis" && plural(store.nodes, "gateway"),
    plural(store.keys, "counter"),
    `${Math.round(100 * store.bytes / store.max_bytes)}% of max_memory`,
    store.evictions && plural(store.evictions, "eviction"),
  ].filter(Boolean);
}

function alertsOf({ draining, store, config }) {
  return [
    draining && "The gateway is stopping. It takes no new requests, and is waiting for those in progress.",
    store.outage && `Redis does not answer. Each limit under Traffic says what it does meanwhile. The cause: ${store.trouble}`,
    !store.outage && store.trouble && `The store has just failed: ${store.trouble}`,
    config.rejected && describeRejection(config.rejected),
    config.need_restart && `The change to ${list(config.need_restart)} takes effect at the next restart.`,
  ].filter(Boolean);
}

function describeRejection({ at, problems }) {
  const lines = [`The config was not reloaded at ${time(at)}, so the earlier one still runs.`, ...problems.slice(0, MAX_PROBLEMS)];
  if (problems.length > MAX_PROBLEMS) {
    lines.push("The log has the other problems.");
  }
  return lines.join("\n");
}

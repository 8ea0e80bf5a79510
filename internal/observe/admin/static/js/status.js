// Polls the gateway's status, and keeps the last one.

import { get, Loader } from "./api.js";

const INTERVAL_MS = 1000;

// A frozen gateway accepts a connection and never answers.
const TIMEOUT_MS = 3000;

const loader = new Loader();
let listener;
let timer;
let lastStatus;
let lastHeard;

export const currentStatus = () => lastStatus;

export const limitNamed = (name) => lastStatus.limits.find((limit) => limit.name === name);

// watchStatus calls onStatus(status), or onFailure(error, lastHeard), about once a second.
export function watchStatus(callbacks) {
  listener = callbacks;
  pollNow();
}

export function pollNow() {
  clearTimeout(timer);
  loader.load((signal) => get("status", { signal, timeout: TIMEOUT_MS }), receive, fail);
}

function receive(status) {
  timer = setTimeout(pollNow, INTERVAL_MS);
  lastStatus = status;
  lastHeard = new Date();
  listener.onStatus(status);
}

function fail(error) {
  timer = setTimeout(pollNow, INTERVAL_MS);
  listener.onFailure(error, lastHeard);
}

// A browser slows the timers of a hidden tab.
document.addEventListener("visibilitychange", pollNow);

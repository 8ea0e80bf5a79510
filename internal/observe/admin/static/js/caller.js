// The view of one caller under every limit.

import { Loader, post } from "./api.js";
import { callerSummary } from "./caller-summary.js";
import { byId, element, fill, setText } from "./dom.js";
import { isRefusing, keyCard } from "./key-card.js";
import { showKeyForm } from "./key-form.js";
import { currentQuery } from "./search.js";

const summary = byId("caller");
const outcome = byId("outcome");
const loader = new Loader();

export function openCaller() {
  setText(outcome, "");
  if (!currentQuery()) {
    showMessage("Search for a caller above. Looking spends nothing.", "soft");
    return;
  }
  byId("search-text").value = currentQuery().text ?? "";
  if (!byId("search").contains(document.activeElement)) {
    summary.focus({ preventScroll: true }); // what was clicked is gone
  }
  load(currentQuery());
}

export function closeCaller() {
  loader.cancel();
  byId("search-text").value = ""; // it may hold a secret
}

// load first takes the earlier keys away, so that nothing can be done to them by mistake.
function load(query) {
  showMessage("Searching…", "soft");
  loader.load(
    (signal) => post("search", query, { signal }),
    (answer) => show(query, answer),
    (error) => showMessage(error.message, "bad"),
  );
}

function showMessage(text, className) {
  fill(summary, element("p", { className }, text));
  fill(byId("keys"));
  showKeyForm([]);
}

function show(query, answer) {
  // Naming the keys keeps one on the page once a reset has left it unused.
  const keys = answer.keys.map(({ name, ref }) => ({ limit: name, ref }));
  const page = {
    report(text) {
      setText(outcome, text);
      outcome.focus();
      load({ text: query.text, keys });
    },
    refresh() {
      setText(outcome, "");
      summary.focus();
      load({ text: query.text, keys });
    },
    choosePlan(ref, plan) {
      summary.focus();
      load({ text: query.text, keys: keys.map((key) => (key.ref === ref ? { ...key, plan } : key)) });
    },
  };
  const sorted = answer.keys.toSorted((a, b) => interestOf(b) - interestOf(a));
  fill(summary, callerSummary(answer, page));
  fill(byId("keys"), sorted.map((key) => keyCard(key, page)));
  showKeyForm(answer.unsearched, answer);
}

// interestOf puts first what refuses the caller, and then what it pays for.
function interestOf(key) {
  if (isRefusing(key)) {
    return 2;
  }
  return key.periods ? 1 : 0;
}

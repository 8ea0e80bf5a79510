// The form that looks up one limit's key, with a field for each of its parts.

import { byId, element, fill, onSubmit, setOptions, setText } from "./dom.js";
import { list } from "./format.js";
import { search } from "./search.js";
import { currentStatus, limitNamed } from "./status.js";

const select = byId("lookup-limit");
const fields = byId("lookup-parts");

// What a search has found, by the part that it fills.
let known = {};

// showKeyForm leaves what was typed alone, unless there are limits that a search could
// not cover. It then offers the first of them.
export function showKeyForm(unsearched, answer) {
  const chosen = select.value;
  setOptions(select, currentStatus().limits.map((limit) => limit.name));
  setText(byId("unsearched"), describe(unsearched));
  if (answer) {
    known = partsOf(answer);
  }
  if (unsearched.length > 0 && !unsearched.includes(select.value)) {
    select.value = unsearched[0];
  }
  if (select.value !== chosen || unsearched.length > 0 || !fieldsFitLimit()) {
    showFields();
  }
}

function describe(unsearched) {
  if (unsearched.length === 0) {
    return "Give a limit, and a value for each part of its key.";
  }
  return `The search does not give the whole key of ${list(unsearched)}, so only top keys were searched there.`;
}

function partsOf({ caller = {}, address }) {
  const claims = Object.entries(caller.claims ?? {}).map(([name, value]) => [`claim:${name}`, value]);
  return { ...Object.fromEntries(claims), client: caller.client, group: caller.group ?? caller.client, user: caller.user, ip: address };
}

const partsOfChoice = () => limitNamed(select.value)?.parts ?? [];
const inputs = () => [...fields.querySelectorAll("input")];
const fieldsFitLimit = () => inputs().map((input) => input.name).join() === partsOfChoice().join();

function showFields() {
  fill(fields, partsOfChoice().map((part) => {
    const input = element("input", { name: part, value: known[part] ?? "", autocomplete: "off", autocapitalize: "none", spellcheck: false });
    return element("label", { className: "wide", hidden: part === "global" }, part, input);
  }));
}

select.onchange = showFields;

onSubmit(byId("lookup"), () => {
  search({ keys: [{ limit: select.value, parts: inputs().map((input) => input.value) }] });
});

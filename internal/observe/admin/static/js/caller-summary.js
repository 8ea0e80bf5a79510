// Who a search has found, what holds them back, and the buttons to block and unblock.

import { block, describeTarget, describeUntil, nounOf, unblock } from "./block-actions.js";
import { element } from "./dom.js";
import { clock, list, plural } from "./format.js";
import { isRefusing } from "./key-card.js";
import { badge, button } from "./widgets.js";

export function callerSummary(answer, page) {
  const isBlocked = (target) => answer.blocks.some(({ kind, value }) => kind === target.kind && value === target.value);
  const blockButtons = answer.targets
    .filter((target) => !isBlocked(target))
    .map((target) => button(`Block ${nounOf(target.kind)}`, () => block(target, page.report), "danger"));
  const asOf = element("span", { className: "soft aside" }, `As of ${clock(new Date())}`);
  return [
    element("div", { className: "heading" }, heading(answer), asOf),
    verdict(answer),
    answer.trouble && element("p", { className: "note trouble" }, `Some keys may be missing, because ${answer.trouble}`),
    answer.blocks.map((found) => blockNote(found, page)),
    answer.unknown_key_blocks > 0 && unknownKeysNote(answer.unknown_key_blocks),
    element("div", { className: "actions" }, button("Refresh", page.refresh), blockButtons),
  ];
}

function heading({ caller = {}, address, keys, blocks }) {
  const names = [
    ["client", caller.client],
    ["user", caller.user],
    ["group", caller.group],
    ...Object.entries(caller.claims ?? {}),
    ["address", address],
  ].filter(([, name]) => name);
  if (names.length === 0) {
    return element("h2", {}, keys.length + blocks.length > 0 ? "Search results" : "Nothing found");
  }
  const [[kind, name], ...others] = names;
  return [
    element("h2", { className: "name" }, name),
    badge(kind),
    caller.plan && badge(`plan ${caller.plan}`),
    others.map((other) => badge(other.join(" "))),
  ];
}

function verdict({ keys, blocks, targets, trouble }) {
  const refusing = [...new Set(keys.filter(isRefusing).map((key) => key.name))];
  const say = (text, tone) => element("p", { className: `verdict ${tone}` }, text);
  if (refusing.length > 0) {
    return say(`Refused under ${list(refusing)}.`, "bad");
  }
  if (blocks.length > 0 || trouble) {
    return null; // their notes say more
  }
  if (keys.length > 0) {
    return say("None of the limits below is refusing.", keys.some((key) => key.plan_unknown) ? "" : "good");
  }
  if (targets.length > 0) {
    return say("No limit has a count for it.", "");
  }
  return element("p", { className: "soft" }, "No gateway knows such a caller, and the search has found no count under such a key. Check the spelling and the letter case.");
}

function blockNote(found, page) {
  const text = element("p", {}, element("strong", {}, "Blocked: "), `${describeTarget(found)} gets 403 ${describeUntil(found)}.`);
  return element("div", { className: "note trouble blocked" }, text, button("Unblock", () => unblock(found, page.report)));
}

function unknownKeysNote(count) {
  const text = `This gateway does not know the owner of ${plural(count, "blocked key")}. To check the caller's API key or token, search for it.`;
  return element("p", { className: "soft" }, text);
}

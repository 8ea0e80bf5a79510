// How one key stands under one limit, with what can be done about it.

import { element, onSubmit } from "./dom.js";
import { amountsOf, time } from "./format.js";
import { grant, reset } from "./key-actions.js";
import { periodsTable } from "./periods.js";
import { limitNamed } from "./status.js";
import { badge, button, figure, meter } from "./widgets.js";

// Without the key's plan, there is no telling whether it has room.
const isSurelyExhausted = (key) => Boolean(key.exhausted && !key.plan_unknown);

export const isRefusing = (key) => !key.dry_run && Boolean(key.banned || isSurelyExhausted(key));

const hasFigures = (key) => key.limit !== undefined;

export function keyCard(key, page) {
  const limit = limitNamed(key.name);
  const heading = element("div", { className: "heading" }, element("h2", {}, key.name), key.dry_run && badge("dry run"), stateBadge(key));
  const who = element("p", { className: "who" }, element("span", { className: "key" }, key.key || "(none)"), key.plan && ` on plan ${key.plan}`);
  return element("section", { className: key.dry_run ? "card dry" : "card", ariaLabel: key.name },
    element("div", {}, heading, who),
    hasFigures(key) && figures(key),
    key.error && element("p", { className: "note trouble" }, `There are no figures, because ${key.error}`),
    element("ul", { className: "soft rules" }, notes(key, limit).map((note) => element("li", {}, note))),
    key.plan_unknown && limit && planChoice(key, limit.plans, page),
    key.periods && element("details", {}, element("summary", {}, "Use by period"), periodsTable(key.periods, key.kind)),
    hasFigures(key) && actions(key, limit, page),
  );
}

function stateBadge(key) {
  const state = (text, tone) => badge(text, `aside ${tone}`);
  if (key.error) {
    return state("Unknown", "warn");
  }
  if (key.banned) {
    return key.dry_run ? state("Would be banned", "warn") : state("Banned", "bad");
  }
  if (key.plan_unknown) {
    return state("Plan not known", "warn");
  }
  if (key.unlimited) {
    return state("Unlimited", "good");
  }
  if (key.exhausted) {
    return key.dry_run ? state("Would refuse", "warn") : state("Refusing", "bad");
  }
  return key.overage && key.remaining === 0 ? state("In overage", "warn") : state("Has room", "good");
}

function figures(key) {
  const amount = amountsOf(key.kind, key.currency);
  const used = key.kind === "concurrency" ? "In progress" : "Used";
  if (key.plan_unknown) {
    return element("dl", { className: "figures" }, figure(used, amount(key.used)));
  }
  return [
    element("dl", { className: "figures" },
      figure(used, `${amount(key.used)} of ${amount(key.limit)}`),
      figure("Left", amount(key.remaining)),
      key.granted > 0 && figure("Granted", amount(key.granted)),
      key.overage && figure("Overage", amount(key.overage.used)),
    ),
    meter(key.used, key.limit),
    renewal(key),
  ];
}

function renewal({ kind, reset: second, used, banned }) {
  const hasPeriods = kind === "quota" || kind === "bandwidth";
  if (!second || !(hasPeriods || used || banned)) {
    return null;
  }
  return element("p", {}, `${hasPeriods && !banned ? "Renews" : "Fully resets"} ${time(1000 * second)}`);
}

function notes(key, limit) {
  const coverage = limit?.scope.filter((line) => /^(Applies|Except) /.test(line)) ?? [];
  return [
    ...coverage.map((line) => `${line}.`),
    key.overage && describeOverage(key),
    key.by_address && "This counts the address's requests that lacked a part of the key.",
    key.local && "This is one gateway's count. Each has its own.",
    key.dry_run && "The limit is a dry run, and refuses nothing.",
    key.plan_unknown && "Its plan is not known, and so neither is what it has left.",
  ].filter(Boolean);
}

function describeOverage({ overage, kind, currency }) {
  if (overage.remaining === undefined) {
    return "It may go on beyond its limit, as overage.";
  }
  return `It may use ${amountsOf(kind, currency)(overage.remaining)} more as overage.`;
}

// Any plan that a limit does not name gets the limit's own numbers.
const OTHER_PLAN = "(other)";

function planChoice(key, plans, page) {
  const select = element("select", {}, [...plans, OTHER_PLAN].map((plan) => new Option(plan)));
  const form = element("form", {}, element("label", {}, "Plan", select), element("button", {}, "Show its numbers"));
  onSubmit(form, () => page.choosePlan(key.ref, select.value));
  return form;
}

function actions(key, limit, page) {
  return element("div", { className: "actions" },
    limit?.grantable && !key.plan_unknown && button("Grant", () => grant(key, page.report)),
    button("Reset", () => reset(key, page.report), "danger"),
  );
}

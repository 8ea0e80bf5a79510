// Resetting a key, and granting it more. Each names the key by its ref, so it acts on
// exactly the one that is shown.

import { post } from "./api.js";
import { confirmAction } from "./confirm.js";
import { amountsOf } from "./format.js";
import { limitNamed } from "./status.js";

const MAX_NAME_LENGTH = 80;

function nameOf({ key, name }) {
  const short = key.length > MAX_NAME_LENGTH ? `${key.slice(0, MAX_NAME_LENGTH)}…` : key;
  return `${short || "(none)"} under ${name}`;
}

const caveats = (key) => [
  key.local && "This holds on this gateway only; the others keep their own counts.",
  key.dry_run && "The limit is a dry run, so this changes nothing for the caller.",
];

function describeOutcome(headline, answer) {
  const stillRefused = answer.exhausted && !answer.dry_run && !answer.plan_unknown && "The limit still refuses it.";
  return [headline, stillRefused, ...caveats(answer)].filter(Boolean).join(" ");
}

export function reset(key, report) {
  confirmAction({
    title: `Reset ${nameOf(key)}?`,
    lines: [
      "It gets its whole allowance back, and any ban is lifted.",
      limitNamed(key.name)?.reported && "What it has used stays in the report, where the reset shows as granted.",
      ...caveats(key),
    ],
    verb: "Reset",
    isDangerous: true,
    async act() {
      const answer = await post("reset", { limit: key.name, ref: key.ref });
      const headline = answer.changed ? `Reset ${nameOf(key)}.` : `Nothing to reset: ${nameOf(key)} had no count and no ban.`;
      return describeOutcome(headline, answer);
    },
    report,
  });
}

export function grant(key, report) {
  const id = newGrantId(); // one for the dialog, so that trying again cannot grant twice
  confirmAction({
    title: `Grant more to ${nameOf(key)}?`,
    lines: ["The amount is added to its allowance for this period only.", ...caveats(key)],
    field: { label: `Amount, such as ${exampleAmount(key)}`, input: { required: true } },
    verb: "Grant",
    async act(amount) {
      const answer = await post("grant", { limit: key.name, ref: key.ref, amount, id });
      const total = amountsOf(answer.kind, answer.currency)(answer.limit);
      const headline = answer.changed ? `Granted ${amount} to ${nameOf(key)}.` : "The earlier try had gone through, so nothing more was added.";
      return describeOutcome(`${headline} Its allowance is now ${total}.`, answer);
    },
    report,
  });
}

function exampleAmount({ kind, currency }) {
  if (currency) {
    return `${currency}20`;
  }
  return kind === "bandwidth" ? "10GB" : "5000";
}

// crypto.randomUUID is missing on a page that is served over plain HTTP.
function newGrantId() {
  return `dashboard-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
}

// Blocking and unblocking, and the words for a block.

import { post } from "./api.js";
import { confirmAction } from "./confirm.js";
import { time } from "./format.js";
import { currentStatus } from "./status.js";

const nouns = { ip: "address", client: "client", user: "user", key: "key" };

export const nounOf = (kind) => nouns[kind];

// shownValue cuts a key's digest to the length that the access log has.
export function shownValue({ kind, value }) {
  if (kind !== "key") {
    return value;
  }
  return value.match(/^sha256:[0-9a-f]{8}/)?.[0] ?? "that you have given";
}

export const describeTarget = (target) => `${nounOf(target.kind)} ${shownValue(target)}`;

export const describeUntil = ({ until }) => (until ? `until ${time(until)}` : "until it is unblocked");

function describeOutcome(headline, answer) {
  const isShared = currentStatus().store.kind === "redis";
  return [headline, isShared && "Other gateways follow within two seconds.", answer.note].filter(Boolean).join(" ");
}

export function block({ kind, value }, report) {
  confirmAction({
    title: `Block the ${describeTarget({ kind, value })}?`,
    lines: ["Every request of it will get 403."],
    field: { label: "For how long, such as 24h. Leave it empty for no end", input: {} },
    verb: "Block",
    isDangerous: true,
    async act(length) {
      const answer = await post("block", { kind, value, for: length });
      return describeOutcome(`Blocked the ${describeTarget(answer)} ${describeUntil(answer)}.`, answer);
    },
    report,
  });
}

export function unblock({ kind, value }, report) {
  confirmAction({
    title: `Unblock the ${describeTarget({ kind, value })}?`,
    lines: ["Its requests will be decided by the limits again."],
    verb: "Unblock",
    async act() {
      const answer = await post("unblock", { kind, value });
      return describeOutcome(`Unblocked the ${describeTarget(answer)}.`, answer);
    },
    report,
  });
}

// The view that lists the blocks.

import { get, Loader } from "./api.js";
import { block, nounOf, shownValue, unblock } from "./block-actions.js";
import { byId, element, fill, onSubmit, setText } from "./dom.js";
import { time } from "./format.js";
import { moveByArrows } from "./roving.js";
import { button, table } from "./widgets.js";

const rows = byId("block-rows");
const outcome = byId("block-outcome");
const loader = new Loader();

export function openBlocks() {
  setText(outcome, "");
  load();
}

function load() {
  showMessage("Loading…", "soft");
  loader.load((signal) => get("blocks", { signal }), show, (error) => showMessage(error.message, "bad"));
}

const showMessage = (text, className) => fill(rows, element("p", { className }, text));

function show(blocks) {
  if (blocks.length === 0) {
    showMessage("Nothing is blocked.", "soft");
    return;
  }
  const list = table(["Blocked", "Kind", "Until", "Action"], blocks.map(cellsOf));
  moveByArrows(list);
  fill(rows, list);
}

function cellsOf(found) {
  return [
    element("span", { className: "key" }, shownValue(found)),
    nounOf(found.kind),
    found.until ? time(found.until) : "no end",
    button("Unblock", () => unblock(found, report), "small"),
  ];
}

function report(text) {
  setText(outcome, text);
  outcome.focus();
  load();
}

onSubmit(byId("new-block"), () => {
  const field = byId("block-value");
  block({ kind: byId("block-kind").value, value: field.value.trim() }, (text) => {
    field.value = "";
    report(text);
  });
});

// A limit's busiest keys. Each key keeps its row, so the focus follows it as the order changes.

import { arrange, element, setText } from "./dom.js";
import { number } from "./format.js";
import { keepOneTabStop, moveByArrows } from "./roving.js";
import { search } from "./search.js";
import { button, columnHeading } from "./widgets.js";

const idOf = (top) => top.ref ?? top.key;

export class TopKeys {
  #limitName;
  #refusedHeading = columnHeading("");
  #body = element("tbody");
  #rows = new Map();

  constructor(limitName) {
    this.#limitName = limitName;
    const headings = element("tr", {}, columnHeading("Top keys"), columnHeading("Requests"), this.#refusedHeading);
    this.node = element("table", {}, element("thead", {}, headings), this.#body);
    moveByArrows(this.node);
  }

  draw({ top, dry_run }) {
    const hadFocus = this.node.contains(document.activeElement);
    this.node.hidden = top.length === 0;
    setText(this.#refusedHeading, dry_run ? "Would refuse" : "Refused");
    this.#rows = new Map(top.map((key) => [idOf(key), this.#drawRow(key)]));
    arrange(this.#body, [...this.#rows.values()]);
    if (hadFocus && !this.node.contains(document.activeElement)) {
      this.node.querySelector("button")?.focus({ preventScroll: true }); // its key has left the list
    }
    keepOneTabStop(this.node);
  }

  #drawRow(top) {
    const row = this.#rows.get(idOf(top)) ?? this.#newRow(top);
    const [, requests, refused] = row.cells;
    setText(requests, number(top.requests));
    setText(refused, number(top.refused));
    refused.classList.toggle("bad", top.refused > 0);
    return row;
  }

  #newRow({ key, ref, keyless }) {
    const query = keyless ? { text: key } : { keys: [{ limit: this.#limitName, ref }] };
    const open = button(key || "(none)", () => search(query), "key");
    const remark = keyless && element("span", { className: "soft" }, " without a key");
    return element("tr", {}, element("td", {}, open, remark), element("td"), element("td"));
  }
}

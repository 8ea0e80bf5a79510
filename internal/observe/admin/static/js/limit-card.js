// One limit's card in the view of traffic. It is kept and updated, so that it keeps the focus.

import { Activity, seriesOfLimit } from "./activity.js";
import { element, setLines, setText } from "./dom.js";
import { addressOf } from "./router.js";
import { TopKeys } from "./top-keys.js";
import { badge } from "./widgets.js";

export class LimitCard {
  #dryRun = badge("dry run");
  #customers = element("a", { className: "aside" }, "Customers");
  #rules = element("ul", { className: "soft rules" });
  #outage = element("p", { className: "note trouble" });
  #activity = new Activity();
  #topKeys;

  constructor(name) {
    this.#topKeys = new TopKeys(name);
    this.#customers.href = addressOf("customers", name);
    const heading = element("div", { className: "heading" }, element("h2", {}, name), this.#dryRun, this.#customers);
    const description = element("div", {}, heading, this.#rules, this.#outage);
    this.node = element("section", { className: "card", ariaLabel: name }, description, this.#activity.summary, this.#activity.chart, this.#topKeys.node);
  }

  draw(limit, isOutage) {
    this.node.classList.toggle("dry", limit.dry_run);
    this.#dryRun.hidden = !limit.dry_run;
    this.#customers.hidden = !limit.reported;
    setLines(this.#rules, [limit.allows, ...limit.scope], "li");
    setText(this.#outage, isOutage ? `While Redis fails, ${limit.in_outage}.` : "");
    this.#activity.draw(limit, seriesOfLimit(limit));
    this.#topKeys.draw(limit);
  }
}

// One backend's capacity in the view of traffic: the number found, the queue, and who is shed.

import { Activity, seriesOfCapacity } from "./activity.js";
import { element, fill, setLines, setText } from "./dom.js";
import { number } from "./format.js";
import { badge, columnHeading, figure } from "./widgets.js";

const milliseconds = (ms) => `${ms.toLocaleString("en", { maximumSignificantDigits: 2 })} ms`;

export class CapacityCard {
  #dryRun = badge("dry run");
  #finding = element("p", { className: "verdict" });
  #rules = element("ul", { className: "soft rules" });
  #now = element("dl", { className: "figures" });
  #activity = new Activity();
  #callers = element("table");

  constructor(backend) {
    const heading = element("div", { className: "heading" }, element("h2", {}, "Capacity"), this.#dryRun, element("span", { className: "soft backend" }, backend));
    const description = element("div", {}, heading, this.#finding, this.#rules);
    const figures = element("div", { className: "beside" }, this.#activity.summary, this.#now);
    this.node = element("section", { className: "card", ariaLabel: `Capacity of ${backend}` }, description, figures, this.#activity.chart, this.#callers);
  }

  draw(capacity) {
    this.node.classList.toggle("dry", capacity.dry_run);
    this.#dryRun.hidden = !capacity.dry_run;
    setText(this.#finding, findingOf(capacity));
    setLines(this.#rules, capacity.rules.slice(1), "li");
    fill(this.#now,
      figure("Slots", number(capacity.limit)),
      figure("In flight", number(capacity.in_flight)),
      figure(capacity.dry_run ? "Would be in the queue" : "In the queue", number(capacity.queued)),
      capacity.latency_ms > 0 && figure("Latency", milliseconds(capacity.latency_ms)),
    );
    this.#activity.draw({ history: capacity.history, refusals: {} }, seriesOfCapacity(capacity));
    this.#drawCallers(capacity);
  }

  #drawCallers({ waiting, dry_run }) {
    const headings = dry_run ? ["Callers", "Would wait", "Would be shed"] : ["Callers", "Waited", "Shed"];
    const rows = waiting.map(({ key, waited, shed }) => element("tr", {},
      element("td", {}, element("span", { className: "key" }, key)),
      element("td", {}, number(waited)),
      element("td", { className: shed > 0 ? "bad" : "" }, number(shed)),
    ));
    this.#callers.hidden = rows.length === 0;
    fill(this.#callers, element("thead", {}, element("tr", {}, headings.map(columnHeading))), element("tbody", {}, rows));
  }
}

function findingOf({ auto, found, baseline_ms, rules }) {
  if (!auto) {
    return `${rules[0]}.`;
  }
  if (found === 0) {
    return "No overload so far, so the backend's capacity is not known yet.";
  }
  return `About ${number(found)} requests at once keep the backend busy. Without load, one takes ${milliseconds(baseline_ms)}.`;
}

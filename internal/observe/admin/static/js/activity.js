// The figures and the chart of the last two minutes.

import { element, fill, setText } from "./dom.js";
import { number } from "./format.js";
import { figure } from "./widgets.js";

const SECONDS = 120;
const SVG = "http://www.w3.org/2000/svg";

// The order of the counts in each second of a history.
const [PASSED, DELAYED, REFUSED, WOULD_DELAY, WOULD_REFUSE] = [0, 1, 2, 3, 4];

// A series adds up some of the results.
const passed = { label: "Passed", className: "passed", results: [PASSED] };
const delayed = { label: "Delayed", className: "delayed", results: [DELAYED] };
const refused = { label: "Refused", className: "refused", results: [REFUSED] };
const wouldDelay = { label: "Would delay", className: "delayed rehearsed", results: [WOULD_DELAY] };
const wouldRefuse = { label: "Would refuse", className: "refused rehearsed", results: [WOULD_REFUSE] };

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
const countIn = (second, series) => sum(series.results.map((result) => second[result]));
const totalOf = (history, series) => sum(history.map((second) => countIn(second, series)));

export const refusedIn = (history) => totalOf(history, refused);
export const wouldRefuseIn = (history) => totalOf(history, wouldRefuse);

// A request that a dry run would have held back has passed all the same.
export const seriesOfAll = [{ ...passed, results: [PASSED, WOULD_DELAY, WOULD_REFUSE] }, delayed, refused];

// seriesOfLimit adds those of the other mode while the history has any, as it does
// after a reload has begun or ended a dry run.
export function seriesOfLimit({ dry_run, history }) {
  const usual = dry_run ? [passed, wouldDelay, wouldRefuse] : [passed, delayed, refused];
  const all = [passed, delayed, refused, wouldDelay, wouldRefuse];
  return all.filter((series) => usual.includes(series) || totalOf(history, series) > 0);
}

const inWordsOfCapacity = new Map([
  [passed, "Passed at once"],
  [delayed, "Waited"],
  [refused, "Shed"],
  [wouldDelay, "Would wait"],
  [wouldRefuse, "Would be shed"],
]);

export const seriesOfCapacity = (capacity) => seriesOfLimit(capacity).map((series) => ({ ...series, label: inWordsOfCapacity.get(series) }));

const causes = {
  over_limit: "over a limit",
  shed: "shed for lack of capacity (503)",
  missing_key: "without a key (401)",
  blocked: "blocked (403)",
  unmetered: "with spending that cannot be seen (403)",
  bad_request: "malformed or too large",
  store_unavailable: "while the store failed (503)",
  identity_unavailable: "while credentials could not be checked (503)",
};

// describeRefusals says nothing if all have the usual cause.
function describeRefusals(refusals) {
  const found = Object.keys(causes).filter((cause) => refusals[cause]);
  if (found.every((cause) => cause === "over_limit")) {
    return "";
  }
  return `Refused: ${found.map((cause) => `${number(refusals[cause])} ${causes[cause]}`).join(", ")}.`;
}

export class Activity {
  #figures = element("dl", { className: "figures" });
  #causes = element("p", { className: "soft causes" });
  summary = element("div", {}, this.#figures, this.#causes);
  chart = document.createElementNS(SVG, "svg");

  constructor() {
    this.chart.setAttribute("class", "chart");
    this.chart.setAttribute("role", "img");
    this.chart.setAttribute("viewBox", `0 0 ${SECONDS} 1`);
    this.chart.setAttribute("preserveAspectRatio", "none");
  }

  // draw returns the most requests in any second.
  draw({ history, refusals }, allSeries) {
    const stacks = history.map((second) => allSeries.map((series) => countIn(second, series)));
    const peak = Math.max(0, ...stacks.map(sum));
    fill(this.#figures, allSeries.map((series) => figure(series.label, number(totalOf(history, series)), series.className)));
    setText(this.#causes, describeRefusals(refusals));
    this.chart.setAttribute("aria-label", `Requests a second, at most ${peak}`);
    fill(this.chart, allSeries.map((series, layer) => bars(stacks, layer, peak, series.className)));
    return peak;
  }
}

// bars draws one layer of the stacks, with the newest second at the right edge.
function bars(stacks, layer, peak, className) {
  const outlines = stacks.map((stack, second) => {
    if (stack[layer] === 0) {
      return "";
    }
    const left = SECONDS - stacks.length + second;
    const bottom = 1 - sum(stack.slice(0, layer)) / peak;
    const height = stack[layer] / peak;
    return `M${left} ${bottom}v${-height}h.8v${height}z`;
  });
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("class", className);
  path.setAttribute("d", outlines.join(""));
  return path;
}

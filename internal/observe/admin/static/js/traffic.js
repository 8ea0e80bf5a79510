// The view of this gateway's traffic: all requests, and a card for each capacity and each limit.

import { Activity, refusedIn, seriesOfAll, wouldRefuseIn } from "./activity.js";
import { CapacityCard } from "./capacity-card.js";
import { arrange, byId, element, setText } from "./dom.js";
import { clock, number } from "./format.js";
import { LimitCard } from "./limit-card.js";
import { currentStatus } from "./status.js";

const view = byId("traffic-view");
const filter = byId("filter");

const all = new Activity();
const axis = { start: element("span"), peak: element("span"), end: element("span") };
all.summary.classList.add("large");
all.chart.classList.add("tall");
byId("all").append(all.summary, element("div", { className: "stack" }, all.chart, element("div", { className: "axis" }, Object.values(axis))));

let cards = new Map(); // by the limit's name
let capacityCards = new Map(); // by the backend's

export function drawTraffic() {
  if (view.hidden) {
    return;
  }
  const peak = all.draw(currentStatus().requests, seriesOfAll);
  setText(axis.peak, `peak: ${number(peak)} a second`);
  drawCapacities();
  drawLimits();
}

export function markTrafficLive() {
  view.classList.remove("stale");
  labelTime("in the last two minutes", "2 minutes ago", "now");
}

export function markTrafficStale(lastHeard) {
  if (lastHeard) {
    view.classList.add("stale");
    labelTime(`in the two minutes before ${clock(lastHeard)}`, "2 minutes earlier", clock(lastHeard));
  }
}

function labelTime(span, start, end) {
  setText(byId("span"), `on this gateway, ${span}`);
  setText(axis.start, start);
  setText(axis.end, end);
}

function drawCapacities() {
  const capacities = currentStatus().capacity;
  capacityCards = new Map(capacities.map(({ backend }) => [backend, capacityCards.get(backend) ?? new CapacityCard(backend)]));
  for (const capacity of capacities) {
    capacityCards.get(capacity.backend).draw(capacity);
  }
  arrange(byId("capacities"), [...capacityCards.values()].map((card) => card.node));
}

function drawLimits() {
  const { limits, store } = currentStatus();
  const shown = limits.filter(matchesFilter).sort((a, b) => urgencyOf(b) - urgencyOf(a));
  cards = new Map(shown.map(({ name }) => [name, cards.get(name) ?? new LimitCard(name)]));
  for (const limit of shown) {
    cards.get(limit.name).draw(limit, store.outage);
  }
  arrange(byId("limits"), [...cards.values()].map((card) => card.node));
  setText(byId("limit-count"), filter.value ? `${shown.length} of ${limits.length}` : "those that refuse come first");
}

function matchesFilter(limit) {
  const text = [limit.name, limit.allows, ...limit.scope].join(" ").toLowerCase();
  return filter.value.toLowerCase().split(" ").every((word) => text.includes(word));
}

// urgencyOf has few levels, so that the cards do not keep changing places.
function urgencyOf({ history }) {
  if (refusedIn(history) > 0) {
    return 2;
  }
  return wouldRefuseIn(history) > 0 ? 1 : 0;
}

filter.oninput = drawLimits;

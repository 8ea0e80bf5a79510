// Rows of usage as tables: one key's periods, or one period's keys.

import { element } from "./dom.js";
import { amountsOf, time } from "./format.js";
import { meter, table } from "./widgets.js";

// A column is a heading and the content of its cell in a row.
function tableOf(lines, columns) {
  const shown = columns.filter(Boolean);
  return table(shown.map(([heading]) => heading), lines.map((line) => shown.map(([, content]) => content(line))));
}

// amountColumns leaves out those that would hold only zeros.
function amountColumns(lines, kind) {
  const amount = amountsOf(kind, lines[0].currency);
  const ifAny = (heading, field) => lines.some((line) => line[field] > 0) && [heading, (line) => amount(line[field])];
  return [
    ["Used", (line) => amount(line.used)],
    ["Limit", (line) => (line.limit === null ? "unlimited" : amount(line.limit))],
    ifAny("Granted", "granted"),
    ifAny("Overage", "overage"),
    ifAny("Unsettled", "unsettled"),
  ];
}

const planColumn = (lines) => lines.some((line) => line.plan) && ["Plan", (line) => line.plan || "–"];

export function periodsTable(lines, kind) {
  const from = (line) => (line.start ? time(line.start) : "All time");
  return tableOf(lines, [["From", from], planColumn(lines), ...amountColumns(lines, kind)]);
}

// customersTable takes the function that makes the first cell of a line.
export function customersTable(lines, kind, nameOf) {
  const until = (line) => (line.end ? time(line.end) : "no end");
  return tableOf(lines, [["Customer", nameOf], planColumn(lines), ...amountColumns(lines, kind), ["Full", fullness], ["Until", until]]);
}

function fullness(line) {
  if (line.limit === null) {
    return "–";
  }
  const spent = line.used + line.unsettled;
  const allowance = line.limit + line.granted;
  const percent = allowance > 0 ? `${Math.floor(100 * spent / allowance)}%` : "–";
  return element("div", { className: "fullness" }, meter(spent, allowance), element("span", {}, percent));
}

// Small parts that several views share.

import { element } from "./dom.js";

export function button(text, onclick, className = "") {
  return element("button", { type: "button", onclick, className }, text);
}

export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

export function figure(label, value, className = "") {
  return element("div", {}, element("dt", { className }, label), element("dd", {}, value));
}

// meter draws how much of an allowance is used.
export function meter(used, allowance) {
  const share = allowance > 0 ? used / allowance : 1;
  const bar = element("span");
  bar.style.width = `${100 * Math.min(1, share)}%`;
  return element("div", { className: `meter ${toneOf(share)}` }, bar);
}

function toneOf(share) {
  if (share >= 1) {
    return "refused";
  }
  return share >= 0.8 ? "delayed" : "passed";
}

export const columnHeading = (text) => element("th", { scope: "col" }, text);

// table takes a list of cells for each row. Each cell is labelled with its heading, for
// a phone's width, where rows are stacked.
export function table(headings, rows) {
  const head = element("tr", {}, headings.map(columnHeading));
  const body = rows.map((cells) => element("tr", {}, cells.map((content, i) => cell(headings[i], content))));
  return element("table", { className: "stacking" }, element("thead", {}, head), element("tbody", {}, body));
}

function cell(heading, content) {
  const node = element("td", {}, content);
  node.dataset.label = heading;
  return node;
}

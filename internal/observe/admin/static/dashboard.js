"use strict";
// Keys are callers' text. Everything here goes in by textContent, never as markup.

const SECONDS = 120, SHOWN_KEYS = 5;
const [PASSED, DELAYED, REFUSED, WOULD_DELAY, WOULD_REFUSE] = [0, 1, 2, 3, 4];
const $ = (selector, within = document) => within.querySelector(selector);
const number = (n) => n.toLocaleString("en");
const money = (sign, millionths) => sign + (millionths / 1e6).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Leaves an unchanged text alone, so that screen readers do not repeat it.
function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

async function api(path, body) {
  // fetch takes a header as one character for each byte, and throws at any other.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""));
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// A series is a label, a class, and the results that add up to it.
const enforced = [["Passed", "passed", [PASSED, WOULD_DELAY, WOULD_REFUSE]], ["Delayed", "delayed", [DELAYED]], ["Refused", "refused", [REFUSED]]];
const rehearsed = [["Passed", "passed", [PASSED]], ["Would delay", "delayed", [WOULD_DELAY]], ["Would refuse", "refused", [WOULD_REFUSE]]];

function drawActivity(card, history, series) {
  const stacks = history.map((counts) => series.map(([, , results]) => results.reduce((sum, i) => sum + counts[i], 0)));
  const peak = Math.max(0, ...stacks.map((stack) => stack[0] + stack[1] + stack[2]));
  const totals = series.map((_, i) => stacks.reduce((sum, stack) => sum + stack[i], 0));

  $(".figures", card).replaceChildren(...series.map(([label, className], i) => {
    const figure = element("div");
    figure.append(element("dt", label, className), element("dd", number(totals[i])));
    return figure;
  }));
  const chart = $(".chart", card);
  chart.setAttribute("aria-label", `Requests a second, at most ${peak}`);
  chart.replaceChildren(...series.map(([, className], i) => {
    const path = document.createElementNS(chart.namespaceURI, "path");
    path.setAttribute("class", className);
    path.setAttribute("d", stacks.map((stack, second) => {
      const below = stack.slice(0, i).reduce((sum, n) => sum + n, 0);
      return stack[i] ? `M${SECONDS - stacks.length + second} ${1 - below / peak}v${-stack[i] / peak}h.8v${stack[i] / peak}z` : "";
    }).join(""));
    return path;
  }));
  return peak;
}

function drawTopKeys(card, limit) {
  const body = $("tbody", card);
  if (body.contains(document.activeElement)) return; // rows must not move under the keyboard
  $("table", card).hidden = limit.top.length === 0;
  body.replaceChildren(...limit.top.slice(0, SHOWN_KEYS).map((top) => {
    const row = element("tr"), cell = element("td"), button = element("button", top.key, "key");
    button.onclick = () => {
      $("#limit").value = limit.name;
      $("#key").value = top.key;
      $("#key").focus();
      ask("api/usage", { limit: limit.name, key: top.key });
    };
    cell.append(button);
    row.append(cell, element("td", number(top.requests)), element("td", number(top.refused), top.refused ? "bad" : ""));
    return row;
  }));
}

function drawLimits(limits) {
  const list = $("#limits"), select = $("#limit");
  if (limits.length !== select.length || limits.some((limit, i) => limit.name !== select[i].value)) {
    list.replaceChildren(...limits.map(() => $("#limit-card").content.firstElementChild.cloneNode(true)));
    select.replaceChildren(...limits.map((limit) => new Option(limit.name, limit.name)));
  }
  limits.forEach((limit, i) => {
    const card = list.children[i];
    card.classList.toggle("dry", limit.dry_run);
    $(".badge", card).hidden = !limit.dry_run;
    say($("h2", card), limit.name);
    say($(".allows", card), limit.allows);
    say($(".refusals", card), limit.dry_run ? "Would refuse" : "Refused");
    drawActivity(card, limit.history, limit.dry_run ? rehearsed : enforced);
    drawTopKeys(card, limit);
  });
}

function drawHealth(text, good) {
  say($("#health"), text);
  $("#health").className = good ? "good" : "bad";
}

function drawStore(store) {
  const name = { memory: "Memory", sqlite: "State file", redis: "Redis" }[store.kind];
  drawHealth(`${name} ${store.trouble ? "is failing" : "is healthy"}`, !store.trouble);
  const facts = [plural(store.keys, "counter"), `${Math.round(100 * store.bytes / store.max_bytes)}% of max_memory`];
  if (store.kind === "redis") facts.unshift(plural(store.nodes, "gateway"));
  if (store.evictions) facts.push(plural(store.evictions, "eviction"));
  say($("#store"), `· ${facts.join(" · ")}`);
  $("#trouble").hidden = !store.trouble;
  say($("#trouble"), store.trouble ?? "");
}

function describe(standing) {
  const who = standing.key + (standing.plan ? ` (plan ${standing.plan})` : "");
  if (standing.unlimited) return `${who} is unlimited under ${standing.name}.`;
  const amount = standing.currency ? (n) => money(standing.currency, n) : number;
  let text = `${who} has used ${amount(standing.used)} of ${amount(standing.limit)} under ${standing.name}, and has ${amount(standing.remaining)} left.`;
  if (standing.banned) text += " It is banned.";
  if (standing.reset && (standing.used || standing.banned)) text += ` Whole again: ${new Date(1000 * standing.reset).toLocaleString()}.`;
  return text;
}

let shown; // the key that the reset button is for
async function ask(path, key) {
  const line = $("#standing");
  try {
    const standing = await api(path, key);
    say(line, (path.endsWith("reset") ? "Reset. " : "") + describe(standing));
    [shown, line.className] = [key, ""];
  } catch (error) {
    say(line, error.message);
    [shown, line.className] = [undefined, "bad"];
  }
  $("#reset").hidden = !shown;
}

async function refresh() {
  try {
    const status = await api("api/status");
    [$("main").hidden, $("#login").hidden] = [false, true];
    drawStore(status.store);
    say($(".peak"), `peak: ${number(drawActivity($("#all"), status.requests.history, enforced))} a second`);
    drawLimits(status.limits);
  } catch (error) {
    const locked = error.status === 401;
    if (locked && $("#login").hidden) {
      [$("main").hidden, $("#login").hidden] = [true, false];
      $("#token").focus();
    }
    say($("#store"), "");
    drawHealth(!locked ? "The gateway does not answer" : sessionStorage.getItem("token") ? "That token is wrong" : "Signed out", false);
  }
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token").value.trim());
  refresh();
};
$("#lookup").onsubmit = (event) => {
  event.preventDefault();
  ask("api/usage", { limit: $("#limit").value, key: $("#key").value });
};
$("#lookup").oninput = () => { $("#reset").hidden = true; };
$("#reset").onclick = () => ask("api/reset", shown);

(async function poll() {
  await refresh();
  setTimeout(poll, 1000);
})();

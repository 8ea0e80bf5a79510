// The address names the view, as in #customers/monthly. What was searched for is never
// in it, since that may be a secret.

import { byId } from "./dom.js";

let views;
let current;

// startRouter takes, by name, each view's open(argument) and optional close(). Only its
// first call does anything.
export function startRouter(viewsByName) {
  if (views) {
    return;
  }
  views = viewsByName;
  addEventListener("hashchange", route);
  route();
}

export const addressOf = (view, argument) => `#${view}/${encodeURIComponent(argument)}`;

// navigate opens a view at once, even if it is open already.
export function navigate(address) {
  if (location.hash !== address) {
    history.pushState(null, "", address);
  }
  route();
}

function route() {
  const [asked, argument = ""] = location.hash.slice(1).split("/");
  current?.close?.();
  const name = Object.hasOwn(views, asked) ? asked : "traffic";
  current = views[name];
  for (const other of Object.keys(views)) {
    byId(`${other}-view`).hidden = other !== name;
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  current.open(decode(argument));
}

function decode(argument) {
  try {
    return decodeURIComponent(argument);
  } catch {
    return ""; // the address was mistyped
  }
}

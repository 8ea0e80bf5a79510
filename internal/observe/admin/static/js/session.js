// Signing in and out.

import { token } from "./api.js";
import { byId, onSubmit } from "./dom.js";
import { showHeadline } from "./health.js";
import { pollNow } from "./status.js";

const login = byId("login");
const field = byId("token");
const main = document.querySelector("main");

function showPage(isSignedIn) {
  login.hidden = isSignedIn;
  main.hidden = !isSignedIn;
  document.querySelector("nav").hidden = !isSignedIn;
  byId("sign-out").hidden = !isSignedIn || !token.get();
}

export function showSignedIn() {
  const wasAsking = !login.hidden;
  showPage(true);
  if (wasAsking) {
    byId("search-text").focus();
  }
}

// showSignedOut is for a token that the gateway refuses, which is then forgotten.
export function showSignedOut() {
  const wasSignedIn = !main.hidden;
  const wasAsking = !login.hidden;
  if (token.get()) {
    showHeadline(wasSignedIn ? "The token has changed" : "That token is wrong", "bad");
  } else if (!wasAsking) {
    showHeadline("Signed out", "");
  }
  token.forget();
  if (!wasAsking) {
    document.querySelector("dialog")?.close();
    showPage(false);
    field.focus();
  }
}

onSubmit(login, () => {
  token.set(field.value.trim());
  field.value = "";
  pollNow();
});

byId("sign-out").onclick = () => {
  token.forget();
  location.reload(); // which also drops what the page has shown of callers
};

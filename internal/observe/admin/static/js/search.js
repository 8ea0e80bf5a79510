// The search box, and the query that the view of a caller shows.

import { byId, onSubmit } from "./dom.js";
import { navigate } from "./router.js";

const field = byId("search-text");
let query;

export const currentQuery = () => query;

// search takes a request for /api/search.
export function search(request) {
  query = request;
  navigate("#caller");
  scrollTo(0, 0);
}

onSubmit(byId("search"), () => search({ text: field.value }));

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, select, dialog")) {
    event.preventDefault();
    field.focus();
    field.select();
  }
});

// The view of one quota's customers. A report reads every row in the store, so it is
// made only when it is asked for, and only its first rows are sent.

import { getReport, getReportFile, Loader } from "./api.js";
import { byId, element, fill, onSubmit, setOptions, setText } from "./dom.js";
import { clock, number, plural } from "./format.js";
import { customersTable } from "./periods.js";
import { addressOf, navigate } from "./router.js";
import { moveByArrows } from "./roving.js";
import { search } from "./search.js";
import { currentStatus, limitNamed } from "./status.js";
import { button } from "./widgets.js";

const SHOWN_ROWS = 100;

const quota = byId("report-limit");
const period = byId("report-period");
const date = byId("report-date");
const download = byId("download");
const loader = new Loader();

export function openCustomers(name) {
  const names = currentStatus().limits.filter((limit) => limit.reported).map((limit) => limit.name);
  byId("no-quotas").hidden = names.length > 0;
  byId("customers").hidden = names.length === 0;
  setOptions(quota, names);
  if (names.includes(name)) {
    quota.value = name;
  }
  if (names.length > 0) {
    load();
  }
}

export const closeCustomers = () => loader.cancel();

function queryOfForm() {
  return {
    limit: quota.value,
    period: date.required ? date.value.trim() : period.value,
    containing: byId("report-containing").value.trim(),
  };
}

function say(text, className = "soft") {
  setText(byId("report-summary"), text);
  byId("report-summary").className = className;
}

const fail = (error) => say(error.message, "bad");

function load() {
  loader.cancel();
  fill(byId("report-rows"));
  if (!date.checkValidity()) {
    say("Give a month or a date.");
    return;
  }
  say("Loading…");
  const query = queryOfForm();
  loader.load((signal) => getReport({ ...query, fullest: SHOWN_ROWS }, signal), (report) => show(query, report), fail);
}

function show({ limit, containing }, { lines, total }) {
  if (total === 0) {
    say(containing ? "No customer with such a name has used it in this period." : "Nobody has used it in this period.");
    return;
  }
  const count = lines.length < total ? `The fullest ${lines.length} of ${number(total)} rows; the CSV has them all` : plural(total, "row");
  say(`${count}. As of ${clock(new Date())}.`);
  const nameOf = ({ key }) => button(key, () => search({ keys: [{ limit, key }] }), "key");
  const rows = customersTable(lines, limitNamed(limit)?.kind, nameOf);
  moveByArrows(rows);
  fill(byId("report-rows"), rows);
}

// saveFile fetches the report itself, since a link could not send the token.
async function saveFile() {
  const query = queryOfForm();
  const href = URL.createObjectURL(await getReportFile(query));
  element("a", { href, download: `${query.limit}-${query.period || "running"}.csv` }).click();
  URL.revokeObjectURL(href);
}

download.onclick = async () => {
  if (download.ariaBusy || !date.reportValidity()) {
    return;
  }
  download.ariaBusy = "true";
  await saveFile().catch(fail);
  download.ariaBusy = null;
};

quota.onchange = () => navigate(addressOf("customers", quota.value));

period.onchange = () => {
  date.required = period.value === "date";
  byId("report-date-label").hidden = !date.required;
  load();
};

onSubmit(byId("report"), load);

// Numbers, amounts and times as text.

export const number = (n) => n.toLocaleString("en");

export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const list = (names) => new Intl.ListFormat("en-GB").format(names);

// amountsOf returns the function that writes a limit's amounts in their unit.
export function amountsOf(kind, currency) {
  if (currency) {
    return (millionths) => money(currency, millionths);
  }
  return kind === "bandwidth" ? size : number;
}

function money(sign, millionths) {
  return sign + (millionths / 1e6).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
}

const sizeUnits = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "KB"]];

function size(bytes) {
  for (const [unit, name] of sizeUnits) {
    if (bytes >= unit) {
      return `${(bytes / unit).toLocaleString("en", { maximumFractionDigits: 2 })} ${name}`;
    }
  }
  return plural(bytes, "byte");
}

// Times are in the browser's zone, and always name it.
const toTheMinute = { hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
const toTheSecond = { ...toTheMinute, second: "2-digit" };
const day = { day: "numeric", month: "short", year: "numeric" };

const clockFormat = new Intl.DateTimeFormat("en-GB", toTheSecond);
const minuteFormat = new Intl.DateTimeFormat("en-GB", { ...day, ...toTheMinute });
const secondFormat = new Intl.DateTimeFormat("en-GB", { ...day, ...toTheSecond });

export const clock = (date) => clockFormat.format(date);

// time takes what a Date does.
export function time(value) {
  const date = new Date(value);
  return (date.getSeconds() ? secondFormat : minuteFormat).format(date);
}

export const DAY = 86_400_000;

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
export const day = format({ day: "numeric", month: "short", year: "numeric" });
export const clock = format({ hour: "numeric", minute: "2-digit" });
export const stamp = format({ dateStyle: "medium", timeStyle: "short" });

const words = new Intl.RelativeTimeFormat("en");
const UNITS = [["year", 365 * DAY], ["month", 30.4 * DAY], ["day", DAY], ["hour", DAY / 24], ["minute", 60_000]];

export function relative(milliseconds) {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(milliseconds) >= 2 * size) ?? UNITS.at(-1);
  return words.format(Math.round(milliseconds / size), unit);
}

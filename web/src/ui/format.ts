// Counts, sizes and times in words. Values from tables never pass through here.

export const count = (number: number) => number.toLocaleString("en");

export const counted = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const short = (id: string) => id.slice(0, 8);

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** Only none is 0%, and only all is 100%. */
export function percent(part: number, whole: number): string {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && share < 100 ? ">99.9%" : `${Number(share.toFixed(1))}%`;
}

export function ago(time: string, now: number): string {
  const minutes = Math.floor((now - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440
    ? `${Math.floor(minutes / 60)} h ago`
    : `${counted(Math.floor(minutes / 1440), "day")} ago`;
}

export const moment = (time: string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** A table's name as a query writes it. A Foundry path or resource identifier is one name. */
export function inSql(table: string): string {
  const dot = /^\/|^ri(\.[^.]*){4}/.test(table) ? -1 : table.indexOf(".");
  const quote = (name: string, bare: RegExp) => (bare.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
  if (dot < 0) return quote(table, /^$/);
  return `${quote(table.slice(0, dot), UNRESERVED)}.${quote(table.slice(dot + 1), /^[a-z_]\w*$/i)}`;
}

/** After a dot DuckDB takes any word. Before it, these are the reserved ones that might name a folder. */
const UNRESERVED =
  /^(?!(all|analy[sz]e|any|array|at|both|by|case|cast|check|column|create|cross|default|desc|describe|do|end|fetch|foreign|from|full|group|in|inner|join|left|limit|natural|offset|only|order|outer|pivot|primary|references|right|select|show|summarize|table|to|union|unique|unpivot|window|with)$)[a-z_]\w*$/i;

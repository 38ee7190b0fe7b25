// The address holds all that a view shows, so any view can be shared, bookmarked and gone back to.

import { signal } from "@preact/signals";
import { type Parameters, path, withQuery } from "./api/client";

const address = signal(new URL(location.href));

export function go(href: string, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  address.value = new URL(location.href);
}

export function segments(): string[] {
  try {
    return address.value.pathname.split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return [address.value.pathname];
  }
}

export function parameter(name: string): string | null {
  return address.value.searchParams.get(name);
}

/** The present address, with some parameters changed. */
export function here(changes: Parameters): string {
  return withQuery(address.value.pathname, { ...Object.fromEntries(address.value.searchParams), ...changes });
}

export const links = {
  step: (step: string, more: Parameters = {}) => withQuery("/", { step, ...more }),
  table: (table: string, more: Parameters = {}) => withQuery(path`/tables/${table}`, more),
  run: (run: string, more: Parameters = {}) => withQuery(path`/runs/${run}`, more),
  sql: (q: string, at?: string | null) => withQuery("/sql", { q, at }),
};

addEventListener("popstate", () => {
  address.value = new URL(location.href);
});

addEventListener("click", (event) => {
  const link = (event.target as Element).closest("a");
  const isPlain = !(
    event.ctrlKey ||
    event.metaKey ||
    event.shiftKey ||
    event.altKey ||
    event.defaultPrevented
  );
  if (!link || !isPlain || link.origin !== location.origin || link.target || link.download) return;
  event.preventDefault();
  go(link.href, { replace: link.href === location.href });
});

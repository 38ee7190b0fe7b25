// Calls to the HTTP API, and the token that they carry.

import { signal } from "@preact/signals";
import type { Problem } from "./types";

/** Kept by the browser, so that a shared link opens signed in and yet holds no token. */
export const token = signal(localStorage.getItem("token"));
export const isRefused = signal(false);

export function signIn(given: string) {
  localStorage.setItem("token", given);
  isRefused.value = false;
  token.value = given;
}

function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(given);
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
addEventListener("storage", (event) => event.key === "token" && event.newValue && signIn(event.newValue));

export class ApiError extends Error {
  constructor(readonly problems: Problem[]) {
    super(problems[0]?.message);
  }
}

export function problemsOf(error: unknown): Problem[] {
  if (error instanceof ApiError) return error.problems;
  return [{ kind: "system", message: "the server does not answer", hint: "start it with `tablemill serve`" }];
}

export type Parameters = Record<string, string | number | boolean | string[] | null | undefined>;

/** A path whose values are escaped, since a table's name may hold any character. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** Parameters that are empty, false or missing are left out. */
export function withQuery(base: string, parameters: Parameters): string {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value].flat().flatMap((item) => (item ? [[name, String(item)]] : [])),
  );
  return pairs.length ? `${base}?${new URLSearchParams(pairs)}` : base;
}

type Options = { method?: string; body?: object; signal?: AbortSignal };

export async function request(route: string, { method, body, signal }: Options = {}): Promise<Response> {
  const sent = token.peek();
  const response = await fetch(`/api${route}`, {
    method: method ?? (body ? "POST" : "GET"),
    headers: { Authorization: `Bearer ${sent?.replace(/[^!-~]/g, "")}` },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  if (response.status === 401 && sent === token.peek()) isRefused.value = true;
  const answer = await response.json().catch(() => ({}));
  throw new ApiError(answer.errors ?? [{ kind: "system", message: response.statusText }]);
}

export async function call<T>(route: string, options?: Options): Promise<T> {
  return (await request(route, options)).json();
}

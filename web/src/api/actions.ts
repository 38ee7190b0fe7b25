// What the page can make the server do.

import { toast } from "../ui/toasts";
import { call, path, problemsOf } from "./client";
import { changed } from "./live";

/** Gives the answer, or shows what went wrong. */
export async function attempt<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    problemsOf(error).forEach(toast);
  }
}

export async function startRun(wanted: { tables?: string[]; force?: boolean; only?: boolean }) {
  const answer = await attempt(call<{ run: string }>("/runs", { body: wanted }));
  changed.runs.value++;
  if (answer) toast({ message: "Run requested", link: { text: "View", href: path`/runs/${answer.run}` } });
}

export async function cancelRun(run: string) {
  await attempt(call(path`/runs/${run}/cancel`, { method: "POST" }));
  changed.runs.value++;
}

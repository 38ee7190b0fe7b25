// What the page can make the server do.

import { computed, effect, untracked } from "@preact/signals";
import { counted } from "../ui/format";
import { toast } from "../ui/toasts";
import { call, path, problemsOf } from "./client";
import { changed, ended } from "./live";
import type { Run } from "./types";

/** Gives the answer, or shows what went wrong. */
export async function attempt<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    problemsOf(error).forEach(toast);
  }
}

type Wanted = {
  tables?: readonly string[];
  force?: boolean;
  only?: boolean;
  on_rewrite?: "replace" | "append" | "skip";
};

export async function startRun(wanted: Wanted) {
  const answer = await attempt(call<{ run: string }>("/runs", { body: wanted }));
  changed.runs.value++;
  if (!answer) return;
  // A quick run may be over before its id arrives.
  const report = computed(() => ended.value.find(({ run }) => run === answer.run));
  effect(function (this: { dispose: () => void }) {
    const over = report.value;
    if (!over) return;
    this.dispose();
    untracked(() => tell(over));
  });
}

function tell({ run, status, steps = [], errors = [] }: Run) {
  const link = { text: "View", href: path`/runs/${run}` };
  const worked = steps.filter((step) => step.reasons.length).length;
  if (status === "succeeded") {
    toast({ message: worked ? `Ran ${counted(worked, "step")}` : "Nothing was stale", link });
  } else if (status !== "interrupted") {
    toast({ kind: status, message: "The run failed", hint: errors[0]?.message, link });
  }
}

export async function cancelRun(run: string) {
  await attempt(call(path`/runs/${run}/cancel`, { method: "POST" }));
  changed.runs.value++;
}

// An answer of the API that is asked for again whenever it may have changed.

import { batch, effect, type ReadonlySignal, signal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import { call, problemsOf } from "./client";
import type { Problem } from "./types";

/** The least time between two loads. A slow answer is given as long again, so the server keeps time for runs. */
const PAUSE_MS = 150;

export class Resource<T> {
  readonly data = signal<T | undefined>(undefined);
  readonly problems = signal<Problem[] | undefined>(undefined);

  constructor(private readonly load: (signal: AbortSignal) => Promise<T>) {}

  /** Loads now, and after each change of `causes`, one load at a time. Gives the function that stops it. */
  follow(causes: ReadonlySignal<unknown>[]): () => void {
    const abort = new AbortController();
    let [isDue, isBusy] = [false, false];
    const work = async () => {
      isBusy = true;
      while (isDue && !abort.signal.aborted) {
        isDue = false;
        const started = performance.now();
        await this.loadOnce(abort.signal);
        await new Promise((resume) => setTimeout(resume, Math.max(PAUSE_MS, performance.now() - started)));
      }
      isBusy = false;
    };
    const dispose = effect(() => {
      for (const cause of causes) cause.value;
      isDue = true;
      if (!isBusy) work();
    });
    return () => {
      dispose();
      abort.abort();
    };
  }

  private async loadOnce(signal: AbortSignal) {
    try {
      const data = await this.load(signal);
      batch(() => {
        this.problems.value = undefined;
        this.data.value = data;
      });
    } catch (error) {
      if (!signal.aborted) this.problems.value = problemsOf(error);
    }
  }
}

export type Loaded<T> = { data: T | undefined; problems: Problem[] | undefined };

/** What `load` gives, for as long as `key` stays the same. A null key loads nothing. */
export function useLoaded<T>(
  key: string | null,
  load: (signal: AbortSignal) => Promise<T>,
  ...causes: ReadonlySignal<unknown>[]
): Loaded<T> {
  const resource = useMemo(() => new Resource(load), [key]);
  useEffect(() => (key === null ? undefined : resource.follow(causes)), [resource]);
  return { data: resource.data.value, problems: resource.problems.value };
}

export function useApi<T>(route: string | null, ...causes: ReadonlySignal<unknown>[]): Loaded<T> {
  return useLoaded(route, (signal) => call<T>(route ?? "", { signal }), ...causes);
}

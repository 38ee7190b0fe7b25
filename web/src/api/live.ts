// The project as it is now. Events only say what to read again, so one that is lost costs nothing but time.

import { computed, signal } from "@preact/signals";
import { call, request } from "./client";
import { Resource } from "./resource";
import type { Graph, Health, Progress, Run, ServerEvent } from "./types";

const RECONNECT_MS = 1000;

/** Counters of what has happened, for resources to follow. */
export const changed = {
  project: signal(0),
  tables: signal(0),
  runs: signal(0),
  steps: signal(0),
  log: signal(0),
};

const EFFECTS: Record<string, (keyof typeof changed)[]> = {
  files_changed: ["project"],
  problems: ["project"],
  commit: ["project", "tables", "runs"],
  run_started: ["runs", "steps"],
  step_started: ["steps"],
  step_finished: ["steps"],
  log: ["log"],
  run_finished: ["project", "runs", "steps"],
  ready: ["project", "tables", "runs", "steps"],
  lagged: ["project", "tables", "runs", "steps"],
};

export const isConnected = signal(true);
export const health = new Resource((signal) => call<Health>("/health", { signal }));
export const progress = new Resource((signal) => call<Progress>("/progress", { signal }));

/** `absorbed` is the latest run that was over when the graph was read. */
export const graph = new Resource(async (signal) => {
  const before = await call<Progress>("/progress", { signal });
  return { ...(await call<Graph>("/graph", { signal })), absorbed: before.is_over ? before.run : null };
});

/** The run whose steps the graph does not know of yet. */
export const recent = computed(() =>
  progress.data.value?.run === graph.data.value?.absorbed ? undefined : progress.data.value,
);

export const running = computed(() =>
  progress.data.value?.is_over === false ? progress.data.value : undefined,
);

/** The last few runs that were heard to end. */
export const ended = signal<Run[]>([]);

function hear(event: ServerEvent) {
  for (const topic of EFFECTS[event.type] ?? []) changed[topic].value++;
  if (event.type === "run_finished" && event.run && event.report) {
    ended.value = [{ ...event.report, run: event.run }, ...ended.value.slice(0, 9)];
  }
}

/** `EventSource` cannot send the token. */
async function listen(signal: AbortSignal) {
  while (!signal.aborted) {
    try {
      const reader = (await request("/events", { signal })).body
        ?.pipeThrough(new TextDecoderStream())
        .getReader();
      isConnected.value = true;
      let rest = "";
      for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) if (line.startsWith("data:")) hear(JSON.parse(line.slice(5)));
      }
    } catch {
      isConnected.value = signal.aborted;
    }
    await new Promise((resume) => setTimeout(resume, RECONNECT_MS));
  }
}

/** Gives the function that stops it. */
export function followProject(): () => void {
  const stops = [
    graph.follow([changed.project]),
    health.follow([changed.runs]),
    progress.follow([changed.steps]),
  ];
  // A browser has six connections to a server, so hidden tabs must not hold one each.
  let stream = new AbortController();
  const attend = () => {
    stream.abort();
    stream = new AbortController();
    if (!document.hidden) listen(stream.signal);
  };
  attend();
  document.addEventListener("visibilitychange", attend);
  return () => {
    document.removeEventListener("visibilitychange", attend);
    stream.abort();
    for (const stop of stops) stop();
  };
}

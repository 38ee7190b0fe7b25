// The steps as a graph, and how each stands just now.

import { computed } from "@preact/signals";
import { graph, recent } from "../api/live";
import type { Step } from "../api/types";
import { counted } from "../ui/format";

export type Node = { step: Step; upstream: string[]; downstream: string[] };
export type Direction = "upstream" | "downstream";
export type State = "fresh" | "stale" | "new" | "running" | "failed" | "broken" | "retired";
export type Standing = { state: State; why: string[]; rows: number | null };

/** Those that most need a look come first. */
export const STATES: State[] = ["running", "failed", "broken", "stale", "new", "fresh"];

/** By each table that they build, in lower case, as names are compared. */
const producers = computed(() => {
  const steps = graph.data.value?.steps ?? [];
  return new Map(steps.flatMap((step) => step.outputs.map((table) => [table.toLowerCase(), step])));
});

export const producerOf = (table: string | null) => producers.value.get(table?.toLowerCase() ?? "");

/** By step, each after those that it needs. */
export const nodes = computed(() => {
  const all = new Map<string, Node>();
  for (const step of graph.data.value?.steps ?? []) {
    const needed = new Set(step.needs.flatMap((table) => producerOf(table)?.name ?? []));
    needed.delete(step.name);
    all.set(step.name, { step, upstream: [...needed], downstream: [] });
  }
  for (const [name, node] of all) for (const other of node.upstream) all.get(other)?.downstream.push(name);
  return all;
});

/** The step, and all that can be reached from it. */
export function lineage(start: string, direction: Direction): Set<string> {
  const found = new Set([start]);
  for (const name of found) for (const next of nodes.value.get(name)?.[direction] ?? []) found.add(next);
  return found;
}

/** What the latest run has done is laid over what the graph says. */
export const standings = computed(() => {
  const all = new Map<string, Standing>();
  for (const { name, state, reasons, rows, failure } of graph.data.value?.steps ?? []) {
    const why = state === "new" ? [] : reasons;
    all.set(name, failure ? { state: "failed", why: [failure.message], rows } : { state, why, rows });
  }
  for (const { name, status, error, rows } of recent.value?.steps ?? []) {
    if (error) all.set(name, { state: "failed", why: [error.message], rows: null });
    else if (status !== "blocked") all.set(name, { state: "fresh", why: [], rows });
  }
  for (const { name } of recent.value?.running ?? [])
    all.set(name, { state: "running", why: [], rows: null });
  return all;
});

export function standingOf(step: Step): Standing {
  return standings.value.get(step.name) ?? { state: step.state, why: step.reasons, rows: step.rows };
}

export function holdings(step: Step, rows: number | null): string {
  const other = { files: "Files", object: "An object", nothing: "No output", table: null }[
    step.shape ?? "table"
  ];
  return other ?? (rows === null ? "" : counted(rows, "row"));
}

/** A Foundry path is grouped by its folder. */
export function groupOf(step: Step): { group: string; label: string } {
  const slash = step.collection === null ? step.name.lastIndexOf("/") : -1;
  if (slash > 0) return { group: step.name.slice(0, slash), label: step.name.slice(slash + 1) };
  if (step.collection === null) return { group: "no collection", label: step.name };
  return { group: step.collection, label: step.name.slice(step.collection.length + 1) };
}

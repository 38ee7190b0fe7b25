// The part of the graph that the address asks for.

import { parameter } from "../router";
import { type Direction, groupOf, lineage, nodes, producerOf } from "./model";

/** `parameter` is the one that sets it. */
export type Focus = { parameter: string; label: string; steps: string[] };

function along(direction: Direction, word: string): Focus[] {
  const name = producerOf(parameter(direction))?.name;
  return name
    ? [{ parameter: direction, label: `${word} of ${name}`, steps: [...lineage(name, direction)] }]
    : [];
}

function within(collection: string | null): Focus[] {
  const steps = [...nodes.value]
    .filter(([, { step }]) => groupOf(step).group === collection)
    .map(([name]) => name);
  return steps.length ? [{ parameter: "collection", label: `In ${collection}`, steps }] : [];
}

/** A step is shown if any of these has it, or if there are none. */
export function focuses(): Focus[] {
  return [
    ...along("upstream", "Upstream"),
    ...along("downstream", "Downstream"),
    ...within(parameter("collection")),
  ];
}

// Boxes and the links between them, from left to right, by dagre.

import { Graph, layout } from "@dagrejs/dagre";
import type { Box, Point, Size } from "./geometry";

/** dagre adds a node for each rank that an edge crosses. Past so many, the longest edges are kept from it. */
const CROSSINGS = 600;

export type Gaps = { ranksep: number; nodesep: number };
export type Link = [string, string];
export type Arranged = Size & { boxes: Map<string, Box>; bends: Map<string, Point[]> };

export const keyOf = (link: Link) => JSON.stringify(link);

/** How many ranks each link passes over, if every item is as late as it can be. A link that closes a cycle has none. */
function crossings(links: Link[]): number[] {
  const next = new Map<string, string[]>();
  for (const [from, to] of links) next.set(from, [...(next.get(from) ?? []), to]);
  const heights = new Map<string, number>();
  const height = (name: string): number => {
    if (!heights.has(name)) {
      heights.set(name, 0);
      heights.set(name, Math.max(-1, ...(next.get(name) ?? []).map(height)) + 1);
    }
    return heights.get(name) ?? 0;
  };
  // From the end, so that a long chain does not recurse deeply.
  for (const [from] of links.toReversed()) height(from);
  return links.map(([from, to]) => Math.abs(height(from) - height(to)) - 1);
}

export function arrange(sizes: Map<string, Size>, links: Link[], gaps: Gaps): Arranged {
  const graph = new Graph();
  const crossed = crossings(links);
  const isLarge = links.length > CROSSINGS / 2 || crossed.reduce((sum, ranks) => sum + ranks, 0) > CROSSINGS;
  graph.setGraph({
    rankdir: "LR",
    edgesep: 12,
    ranker: isLarge ? "longest-path" : "network-simplex",
    ...gaps,
  });
  for (const name of links.flat()) graph.setNode(name, { ...sizes.get(name) });
  for (const [at, link] of links.entries()) if (!isLarge || !crossed[at]) graph.setEdge(...link, {});
  if (links.length) layout(graph, { useDynamic: false });

  const { width = 0, height = 0 } = graph.graph();
  const arranged: Arranged = { width, height, boxes: new Map(), bends: new Map() };
  for (const name of graph.nodes()) {
    const { x, y, width, height } = graph.node(name);
    arranged.boxes.set(name, { x: x - width / 2, y: y - height / 2, width, height });
  }
  for (const { v, w } of graph.edges()) {
    // dagre gives a point in each gap and each rank. An edge is to run straight past a rank, and bend in the gaps.
    const points: Point[] = graph.edge(v, w).points;
    const past = points.flatMap(({ y }, at) => {
      const [before, after] = [points[at - 1], points[at + 1]];
      if (at % 2 || !before || !after) return [];
      return [
        { x: before.x + gaps.ranksep / 2, y },
        { x: after.x - gaps.ranksep / 2, y },
      ];
    });
    arranged.bends.set(keyOf([v, w]), past);
  }
  shelve(
    arranged,
    [...sizes].filter(([name]) => !graph.hasNode(name)),
    gaps.nodesep,
  );
  return arranged;
}

/** Puts items that have no links in rows below the rest, where dagre would make one endless column. */
function shelve(arranged: Arranged, items: [string, Size][], gap: number) {
  const area = items.reduce((sum, [, size]) => sum + (size.width + gap) * (size.height + gap), 0);
  const limit = Math.max(arranged.width, items.length > 16 ? Math.sqrt(area) : 0);
  let [x, y] = [Number.POSITIVE_INFINITY, 0];
  for (const [name, size] of items) {
    if (x + size.width > limit) [x, y] = [0, arranged.height && arranged.height + gap];
    arranged.boxes.set(name, { x, y, ...size });
    arranged.width = Math.max(arranged.width, x + size.width);
    arranged.height = Math.max(arranged.height, y + size.height);
    x += size.width + gap;
  }
}

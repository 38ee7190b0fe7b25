// Boxes and the links between them, from left to right, by dagre.

import { Graph, layout } from "@dagrejs/dagre";
import type { Box, Point, Size } from "./geometry";

/** dagre adds a node for each rank that an edge crosses. Past so many, the longest edges are kept from it. */
const CROSSINGS = 600;
/** A deep graph wraps like text, so many ranks to a line. dagre recurses once for each rank. */
const BAND = 40;

export type Gaps = { ranksep: number; nodesep: number };
export type Link = [string, string];
export type Arranged = Size & { boxes: Map<string, Box>; bends: Map<string, Point[]> };

export const keyOf = (link: Link) => JSON.stringify(link);

/** How many ranks are after each item, if every item is as late as it can be. */
function heightsOf(links: Link[]): (name: string) => number {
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
  return height;
}

export function arrange(sizes: Map<string, Size>, links: Link[], gaps: Gaps): Arranged {
  const height = heightsOf(links);
  const depth = Math.max(0, ...[...sizes.keys()].map(height));
  if (depth < 2 * BAND) return arrangeBand(sizes, links, gaps);
  const all: Arranged = { width: 0, height: 0, boxes: new Map(), bends: new Map() };
  for (let band = 0; band * BAND <= depth; band++) {
    const isOwn = (name: string) => Math.floor((depth - height(name)) / BAND) === band;
    const own = arrangeBand(
      new Map([...sizes].filter(([name]) => isOwn(name))),
      links.filter((link) => link.every(isOwn)),
      gaps,
    );
    const top = all.height && all.height + 2 * gaps.ranksep;
    for (const [name, box] of own.boxes) all.boxes.set(name, { ...box, y: box.y + top });
    for (const [key, points] of own.bends)
      all.bends.set(
        key,
        points.map(({ x, y }) => ({ x, y: y + top })),
      );
    [all.width, all.height] = [Math.max(all.width, own.width), top + own.height];
  }
  return all;
}

function arrangeBand(sizes: Map<string, Size>, links: Link[], gaps: Gaps): Arranged {
  const graph = new Graph();
  const heightOf = heightsOf(links);
  const crossed = links.map(([from, to]) => Math.abs(heightOf(from) - heightOf(to)) - 1);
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

// Lays the graph out with dagre, off the page's thread: each collection by itself, and then the collections.
// That is many times quicker than one nested layout, and keeps collections compact.
//
// All of it works from left to right. A graph that flows down is laid out on its side, and then turned.

import { type Arranged, arrange, type Gaps, keyOf, type Link } from "./arrange";
import {
  ARROW,
  around,
  type Box,
  type Flow,
  type Layout,
  type LayoutRequest,
  NODE,
  type Outline,
  type Point,
  type Size,
} from "./geometry";

const PADDING = 16;
const TITLE = 24;
/** Up to so many steps, both flows are tried. */
const FEW = 60;
/** In a larger collection, lanes for all edges that come and go would take more room than the steps. */
const WITH_LANES = 30;
/** Where edges enter and leave a collection. No step has such a name, since each starts with a colon. */
const [ENTRY, EXIT] = ["entry", "exit"];

/** One collection, with a free lane for each edge that would otherwise pass behind a step on its way in or out. */
function arrangeWithLanes(sizes: Map<string, Size>, links: Link[], gaps: Gaps): Arranged {
  const own = links.filter((link) => link.every((name) => sizes.has(name)));
  if (sizes.size > WITH_LANES || !own.length) return arrange(sizes, own, gaps);
  const isEnd = (name: string, side: number) =>
    !own.some((link) => link[side] === name) ||
    links.some((link) => link[side] === name && !own.includes(link));
  const names = [...sizes.keys()];
  const lanes = [
    ...names.filter((name) => isEnd(name, 1)).map((name): Link => [ENTRY, name]),
    ...names.filter((name) => isEnd(name, 0)).map((name): Link => [name, EXIT]),
  ];
  const point = { width: 1, height: 1 };
  const all = arrange(new Map([...sizes, [ENTRY, point], [EXIT, point]]), [...own, ...lanes], gaps);
  const margin = gaps.ranksep + point.width;
  for (const end of [ENTRY, EXIT]) all.boxes.delete(end);
  for (const place of [...all.boxes.values(), ...[...all.bends.values()].flat()]) place.x -= margin;
  return { ...all, width: all.width - 2 * margin };
}

function curveThrough(points: Point[]): Point[] {
  return points.flatMap((to, at) => {
    const from = points[at - 1];
    if (!from) return [to];
    const pull = to.x >= from.x ? (to.x - from.x) / 2 : 120;
    return [{ x: from.x + pull, y: from.y }, { x: to.x - pull, y: to.y }, to];
  });
}

function layOut(outline: Outline, flow: Flow): Layout {
  const isTurned = flow === "down";
  const turnPoint = ({ x, y }: Point) => (isTurned ? { x: y, y: x } : { x, y });
  const turnSize = ({ width, height }: Size) =>
    isTurned ? { width: height, height: width } : { width, height };
  const turn = (box: Box) => ({ ...turnPoint(box), ...turnSize(box) });
  const inset = turnPoint({ x: PADDING, y: PADDING + TITLE });
  // dagre keeps names in plain objects, where one such as `constructor` is taken already.
  const groupOf = new Map(outline.map(({ name, group }) => [`:${name}`, `:${group}`]));
  const links = outline.flatMap(({ name, upstream }) =>
    upstream.map((from): Link => [`:${from}`, `:${name}`]),
  );
  const between = (link: Link) => link.map((name) => groupOf.get(name)) as Link;

  const inner = new Map<string, Arranged>();
  for (const group of new Set(groupOf.values())) {
    const sizes = [...groupOf]
      .filter(([, own]) => own === group)
      .map(([name]) => [name, turnSize(NODE)] as const);
    const own = links.filter((link) => link.some((name) => groupOf.get(name) === group));
    inner.set(group, arrangeWithLanes(new Map(sizes), own, { ranksep: isTurned ? 38 : 64, nodesep: 18 }));
  }
  const framed = ({ width, height }: Size) => ({
    width: width + inset.x + PADDING,
    height: height + inset.y + PADDING,
  });
  const crossing = links.map(between).filter(([from, to]) => from !== to);
  const outer = arrange(
    new Map([...inner].map(([group, arranged]) => [group, framed(arranged)])),
    [...new Map(crossing.map((link) => [keyOf(link), link])).values()],
    { ranksep: (isTurned ? 24 : 48) + Math.min(crossing.length, 160), nodesep: 36 },
  );

  const [boxes, bends] = [new Map<string, Box>(), new Map<string, Point[]>()];
  const groups = [...outer.boxes].map(([group, frame]) => {
    const own = inner.get(group);
    const move = <T extends Point>(at: T) => ({
      ...at,
      x: at.x + frame.x + inset.x,
      y: at.y + frame.y + inset.y,
    });
    for (const [name, box] of own?.boxes ?? []) boxes.set(name, move(box));
    for (const [key, points] of own?.bends ?? []) bends.set(key, points.map(move));
    return { ...turn(frame), name: group.slice(1) };
  });
  const edges = links.flatMap((link) => {
    const [from, to] = link.map((name) => boxes.get(name));
    if (!from || !to) return [];
    const way = [
      bends.get(keyOf([link[0], EXIT])),
      outer.bends.get(keyOf(between(link))),
      bends.get(keyOf([ENTRY, link[1]])),
    ];
    const via = bends.get(keyOf(link)) ?? way.flatMap((points) => points ?? []);
    const [start, end] = [
      { x: from.x + from.width, y: from.y + from.height / 2 },
      { x: to.x - ARROW, y: to.y + to.height / 2 },
    ];
    const curve = curveThrough([start, ...(start.x < end.x ? via : []), end]).map(turnPoint);
    return [{ from: link[0].slice(1), to: link[1].slice(1), curve, box: around(curve) }];
  });
  const nodes = new Map(
    outline.flatMap(({ name }) => [boxes.get(`:${name}`) ?? []].flat().map((box) => [name, turn(box)])),
  );
  return { ...turnSize(outer), flow, nodes, groups, edges };
}

addEventListener("message", ({ data: { outline, flow, room } }: MessageEvent<LayoutRequest>) => {
  const first = layOut(outline, flow ?? "right");
  const second = flow === null && outline.length <= FEW ? layOut(outline, "down") : first;
  const scale = ({ width, height }: Size) => Math.min(room.width / width, room.height / height, 1);
  postMessage(scale(second) > scale(first) ? second : first);
});

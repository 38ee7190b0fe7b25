// What the page and its layout worker tell each other.

export const NODE = { width: 232, height: 66 };
/** An edge stops this far short of its step. */
export const ARROW = 7;

export type Flow = "right" | "down";
export type Point = { x: number; y: number };
export type Size = { width: number; height: number };
export type Box = Point & Size;

export type Outline = { name: string; group: string; upstream: string[] }[];

export type Layout = Size & {
  flow: Flow;
  nodes: Map<string, Box>;
  groups: (Box & { name: string })[];
  /** `curve` is a start, and then three points for each Bézier segment. */
  edges: { from: string; to: string; curve: Point[]; box: Box }[];
};

/** With no `flow`, the one that best fills `room` is chosen. */
export type LayoutRequest = { outline: Outline; flow: Flow | null; room: Size };

export function overlap(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

export function around(points: Point[]): Box {
  const [xs, ys] = [points.map((point) => point.x), points.map((point) => point.y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}

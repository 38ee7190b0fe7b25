// The graph, panned and zoomed. Only the nodes near the view are in the page.

import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { ArrowDown, ArrowRight, Maximize, Minus, Plus } from "lucide-preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { go, here } from "../router";
import { theme } from "../shell/theme";
import { IconButton } from "../ui/basics";
import { useKeys } from "../ui/hooks";
import { paint } from "./edges";
import { type Box, type Layout, overlap, type Point } from "./geometry";
import { nodes, standingOf } from "./model";
import { type Detail, placed, StepNode } from "./StepNode";

const MARGIN = 28;
const READABLE = 0.5;

type Props = {
  layout: Layout;
  selected: string | undefined;
  /** The steps that a search has found, while there is one. */
  found: Set<string> | undefined;
};

const detailAt = (scale: number): Detail => (scale >= READABLE ? "full" : scale >= 0.22 ? "name" : "colour");

const contains = (outer: Box, inner: Box) =>
  outer.x <= inner.x &&
  outer.y <= inner.y &&
  outer.x + outer.width >= inner.x + inner.width &&
  outer.y + outer.height >= inner.y + inner.height;

export function Canvas({ layout, selected, found }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const world = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const behaviour = useMemo(
    () => zoom<HTMLDivElement, unknown>().scaleExtent([0.002, 2]).clickDistance(4),
    [],
  );
  const [shown, show] = useState<{ area: Box; detail: Detail; scale: number }>();
  const element = () => frame.current as HTMLDivElement;
  const wasMoved = useRef(false);

  const seenIn = (view: ZoomTransform): Box => {
    const [x, y] = view.invert([0, 0]);
    return { x, y, width: element().clientWidth / view.k, height: element().clientHeight / view.k };
  };
  const draw = useRef(() => {});
  draw.current = () => {
    if (!frame.current || !world.current || !canvas.current) return;
    const view = zoomTransform(element());
    const [seen, detail] = [seenIn(view), detailAt(view.k)];
    world.current.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.k})`;
    paint(canvas.current, layout, view, seen, { selected, isDimmed: !!found });
    const isAlike = shown?.detail === detail && Math.abs(Math.log(view.k / shown.scale)) < 0.3;
    if (isAlike && contains(shown.area, seen)) return;
    const { x, y, width, height } = seen;
    show({
      area: { x: x - width / 2, y: y - height / 2, width: 2 * width, height: 2 * height },
      detail,
      scale: view.k,
    });
  };

  const centre = ({ x, y, width, height }: Box, scale: number) => {
    const middle = zoomIdentity.translate(element().clientWidth / 2, element().clientHeight / 2);
    behaviour.transform(select(element()), middle.scale(scale).translate(-x - width / 2, -y - height / 2));
  };
  const fit = () => {
    const { clientWidth, clientHeight } = element();
    const [across, down] = [
      (clientWidth - 2 * MARGIN) / layout.width,
      (clientHeight - 2 * MARGIN) / layout.height,
    ];
    centre(
      { x: 0, y: 0, width: layout.width, height: layout.height },
      Math.max(0.002, Math.min(across, down, 1)),
    );
    wasMoved.current = false;
  };
  const reveal = () => {
    const [box, view] = [layout.nodes.get(selected ?? ""), zoomTransform(element())];
    if (!box || (view.k >= READABLE && contains(seenIn(view), box))) return;
    centre(box, view.k >= READABLE ? view.k : 0.85);
    wasMoved.current = true;
  };
  const adjust = useRef(() => {});
  adjust.current = () => {
    if (!wasMoved.current) fit();
    reveal();
    draw.current();
  };
  const scaleBy = (factor: number) => {
    wasMoved.current = true;
    behaviour.scaleBy(select(element()), factor);
  };

  useLayoutEffect(() => {
    let due = 0;
    behaviour.on("zoom", (event) => {
      wasMoved.current ||= !!event.sourceEvent;
      cancelAnimationFrame(due);
      due = requestAnimationFrame(() => draw.current());
    });
    select(element()).call(behaviour).on("dblclick.zoom", null);
    const observer = new ResizeObserver(() => adjust.current());
    observer.observe(element());
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    wasMoved.current = false;
    adjust.current();
  }, [layout]);
  useLayoutEffect(() => adjust.current(), [selected]);
  useEffect(() => draw.current(), [found, theme.value]);

  const move = (x: number, y: number) => () => {
    const step = nearest(layout, selected, { x, y });
    if (step) go(here({ step, run: null }), { replace: !!selected });
  };
  useKeys({
    "+": () => scaleBy(1.4),
    "=": () => scaleBy(1.4),
    "-": () => scaleBy(1 / 1.4),
    f: fit,
    ArrowLeft: move(-1, 0),
    ArrowRight: move(1, 0),
    ArrowUp: move(0, -1),
    ArrowDown: move(0, 1),
  });

  const isNear = (box: Box) => !!shown && overlap(box, shown.area);
  const link = here({ step: null, run: null });
  const turned = layout.flow === "right" ? "down" : "right";
  return (
    <div class="canvas">
      <div class="frame" ref={frame}>
        <canvas ref={canvas} />
        <div class={`world ${shown?.detail}`} ref={world}>
          {layout.groups.filter(isNear).map((group) => (
            <section
              key={group.name}
              class="group"
              style={{ ...placed(group), fontSize: `${12 / (shown?.scale ?? 1)}px` }}
              aria-label={group.name}
            >
              <h2>{group.name}</h2>
            </section>
          ))}
          {[...layout.nodes].map(([name, box]) => {
            const step = isNear(box) && nodes.value.get(name)?.step;
            if (!step || !shown) return null;
            const { state, why, rows } = standingOf(step);
            return (
              <StepNode
                key={name}
                {...{ step, box, state, rows }}
                why={why.join("; ").replaceAll("`", "")}
                href={`${link}${link.includes("?") ? "&" : "?"}step=${encodeURIComponent(name)}`}
                detail={shown.detail}
                isSelected={name === selected}
                isDimmed={!!found && !found.has(name)}
              />
            );
          })}
        </div>
      </div>
      <div class="controls">
        <IconButton icon={Plus} label="Zoom in (+)" onClick={() => scaleBy(1.4)} />
        <IconButton icon={Minus} label="Zoom out (-)" onClick={() => scaleBy(1 / 1.4)} />
        <IconButton icon={Maximize} label="Fit to the window (F)" onClick={fit} />
        <IconButton
          icon={turned === "down" ? ArrowDown : ArrowRight}
          label={turned === "down" ? "Lay out from the top down" : "Lay out from left to right"}
          onClick={() => go(here({ flow: turned }))}
        />
      </div>
    </div>
  );
}

/** The step that an arrow key leads to: along an edge if one goes that way, and otherwise the nearest. */
function nearest(layout: Layout, selected: string | undefined, way: Point): string | undefined {
  const [from, node] = [layout.nodes.get(selected ?? ""), nodes.value.get(selected ?? "")];
  if (!from || !node) return layout.nodes.keys().next().value;
  const isAlong = (layout.flow === "right") === (way.x !== 0);
  const linked = isAlong ? [...node.upstream, ...node.downstream] : [];
  const ahead = [...layout.nodes].flatMap(([name, box]) => {
    const [x, y] = [box.x - from.x, box.y - from.y];
    const [forward, aside] = [x * way.x + y * way.y, Math.abs(x * way.y + y * way.x)];
    return forward > 1 ? [{ name, cost: forward + 3 * aside + (linked.includes(name) ? 0 : 1e7) }] : [];
  });
  return ahead.sort((a, b) => a.cost - b.cost)[0]?.name;
}

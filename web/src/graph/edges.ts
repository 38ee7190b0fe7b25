// The edges are painted on a canvas the size of the view, so thousands of them cost no layout.

import type { ZoomTransform } from "d3-zoom";
import { ARROW, type Box, type Layout, overlap } from "./geometry";

export type Emphasis = { selected: string | undefined; isDimmed: boolean };

export function paint(
  canvas: HTMLCanvasElement,
  layout: Layout,
  view: ZoomTransform,
  seen: Box,
  emphasis: Emphasis,
) {
  const ratio = devicePixelRatio;
  [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
  const pen = canvas.getContext("2d");
  if (!pen) return;
  // The style sheet gives the two colours, since only it knows the theme.
  const { color, outlineColor } = getComputedStyle(canvas);
  pen.setTransform(view.k * ratio, 0, 0, view.k * ratio, view.x * ratio, view.y * ratio);
  const visible = layout.edges.filter((edge) => overlap(edge.box, seen));
  const own = visible.filter((edge) => edge.from === emphasis.selected || edge.to === emphasis.selected);
  const [along, across] = layout.flow === "right" ? [1, 0] : [0, 1];
  const draw = (edges: Layout["edges"], colour: string, width: number) => {
    [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [colour, colour, width];
    for (const { curve } of edges) {
      pen.beginPath();
      for (let at = 0; at < curve.length; at += 3) {
        const [a, b, end] = [curve[at - 2], curve[at - 1], curve[at]];
        if (a && b && end) pen.bezierCurveTo(a.x, a.y, b.x, b.y, end.x, end.y);
        else if (end) pen.moveTo(end.x, end.y);
      }
      pen.stroke();
      const tip = curve.at(-1);
      if (!tip || view.k < 0.3) continue;
      pen.beginPath();
      pen.moveTo(tip.x + ARROW * along, tip.y + ARROW * across);
      for (const side of [-0.65, 0.65]) {
        pen.lineTo(tip.x + ARROW * side * across, tip.y + ARROW * side * along);
      }
      pen.fill();
    }
  };
  const isCrowded = visible.length > 150;
  pen.globalAlpha = emphasis.isDimmed ? 0.25 : isCrowded ? 0.45 : 1;
  // Lines of one pixel are drawn far more quickly than wider ones.
  draw(visible, color, isCrowded ? 0.99 / view.k / ratio : Math.max(1.5, 1 / view.k));
  pen.globalAlpha = 1;
  draw(own, outlineColor, Math.max(2, 1.5 / view.k));
}
